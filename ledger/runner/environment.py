"""The environment that a study starts with."""

import os
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

from ledger.credentials import PLACEHOLDER, Secrets
from ledger.runner.command import shell_variables
from ledger.text import storable
from ledger.wire.config import describes_machine

if TYPE_CHECKING:
    from ledger.evidence.journal import Journal


def study_environment(hash_seed: str, recorded: dict[str, str | None], *, replay: bool) -> dict[str, str]:
    """Today's environment, with the variables that the revision read from it set as they were recorded.

    Every process inherits them in the usual way, so a value that the study sets for a child always wins.
    In a replay each secret is a placeholder. Variables that describe the machine keep today's values.
    """
    environment = {**os.environ, "PYTHONHASHSEED": hash_seed}
    for name, value in recorded.items():
        secret = value is not None and PLACEHOLDER in value
        if describes_machine(name) or (secret and not replay) or not re.fullmatch("[^=\0]+", name):
            continue
        if value is None:
            environment.pop(name, None)
        else:
            environment[name] = value
    return environment


def record_shell_variables(journal: "Journal", command: Sequence[str], secrets: Secrets) -> None:
    from ledger.state.records import Variable

    for name in shell_variables(command):
        if not describes_machine(name):
            value = storable(secrets.variable(name, os.environ[name])) if name in os.environ else None
            journal.record(Variable(name=name, value=value))
