"""The environment that a study's process starts with."""

import os

from ledger.credentials import PLACEHOLDER, sdk_setting


def study_environment(hash_seed: str, recorded: dict[str, str | None], *, replay: bool) -> dict[str, str]:
    """The SDKs' settings are set as recorded, and in a replay each secret is a placeholder.

    The tap feeds back the study's other variables itself, so that they don't steer the interpreter.
    """
    environment = {**os.environ, "PYTHONHASHSEED": hash_seed}
    for name, value in recorded.items():
        secret = value is not None and PLACEHOLDER in value
        if not name or "=" in name or not (replay if secret else sdk_setting(name)):
            continue
        if value is None:
            environment.pop(name, None)
        elif not name.startswith(("LD_", "DYLD_", "PYTHON")):
            environment[name] = value
    return environment
