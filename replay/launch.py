"""Starting a replay's interpreter, so that it boots while the ledger is verified.

This reads events that aren't checked yet. The process runs no code but ours until `begin`, which comes after.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from msgspec import Struct

from ledger.chain.store import Store
from ledger.runner.command import is_program
from ledger.runner.environment import study_environment
from ledger.runner.server import Study
from ledger.state import records as r
from replay.guard.overlay import TREE
from seals.errors import Unusable
from seals.paths import safe_name

_PRIVATE_FOLDERS = ("TMPDIR", "MPLCONFIGDIR", "IPYTHONDIR", "JUPYTER_RUNTIME_DIR", "NUMBA_CACHE_DIR")


class Launch(Struct):
    """`scratch` lies under `home` where the project lies on the disk, so that the guard can tell where `..` leads."""

    study: Study
    home: Path
    scratch: Path
    variables: dict[str, str | None]

    @property
    def errors(self) -> Path:
        return self.home / "stderr"


@contextmanager
def launch(store: Store, seq: int, project: Path) -> Iterator[Launch]:
    """For the revision registered at `seq`. Raises ValueError if its events are malformed."""
    event = store.event(seq)
    registered = r.read(r.Registration, event.data or b"")
    first = "".join(registered.command[:1])
    program = is_program(registered.command, [file.path for file in registered.sources])
    if (
        not program and first != "-m" and (first.startswith("-") or not safe_name(first.removeprefix("./")))
    ):  # -S would skip the guard
        raise Unusable(f"{event.revision}'s command names no script of the project, so sealtrail didn't record it.")
    variables: dict[str, str | None] = {}
    for each in store.select("seq > ? AND kind = 'environment' AND revision = ?", seq, event.revision):
        variable = r.read(r.Variable, each.data or b"")
        variables.setdefault(variable.name, variable.value)
    with TemporaryDirectory(prefix="sealtrail-replay-", ignore_cleanup_errors=True) as made:
        home, name = Path(made).resolve(), os.path.basename(registered.project)
        scratch = home.joinpath(TREE, *project.parent.parts[1:], name if safe_name(name) else "project")
        scratch.mkdir(parents=True)
        environment = _environment(registered, variables, home, scratch)
        with open(home / "stderr", "wb") as errors:
            study = Study(registered.command, str(scratch), environment, errors.fileno(), program=program)
        with study:
            yield Launch(study, home, scratch, variables)


def _environment(
    registered: r.Registration, variables: dict[str, str | None], home: Path, scratch: Path
) -> dict[str, str]:
    environment = study_environment(registered.hash_seed, variables, replay=True)
    for name in _PRIVATE_FOLDERS:
        environment[name] = str(home / name.lower())
        os.mkdir(environment[name])
    own_paths = [str(scratch / name) for name in registered.python_path if name == "." or safe_name(name)]
    environment["PYTHONPATH"] = os.pathsep.join(filter(None, [*own_paths, environment.get("PYTHONPATH")]))
    return environment | {"PWD": str(scratch), **({"TZ": registered.timezone} if registered.timezone else {})}
