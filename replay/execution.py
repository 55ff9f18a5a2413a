"""Running a revision's command in a scratch folder, under the guard."""

import os
from pathlib import Path

from msgspec import Struct

from ledger import wire
from ledger.chain.store import Store
from ledger.runner.environment import study_environment
from ledger.runner.server import Study
from ledger.runner.session import Session
from ledger.state.revision import Revision
from ledger.state.workspace import Workspace
from replay.accounting import recount
from replay.guard.overlay import Overlay
from seals.errors import Unusable
from seals.findings import Finding
from seals.paths import safe_name

_PRIVATE_FOLDERS = ("TMPDIR", "MPLCONFIGDIR", "IPYTHONDIR", "JUPYTER_RUNTIME_DIR", "NUMBA_CACHE_DIR")
_LAST_WORDS_BYTES = 2000


class Execution(Struct):
    """`code` is None if the study had to be ended. `last_words` are the end of its standard error."""

    session: Session
    code: int | None
    last_words: str
    miscounted: list[Finding]

    def remarks(self, topic: str) -> list[str]:
        return [each.text for _, each in self.session.seen if isinstance(each, wire.Remark) and each.topic == topic]


def execute(store: Store, revision: Revision, home: Path, scratch: Path) -> Execution:
    registered, space = revision.registration, Workspace(revision)
    first = "".join(registered.command[:1])
    if first != "-m" and (first.startswith("-") or not safe_name(first.removeprefix("./"))):  # -S would skip the guard
        raise Unusable(f"{revision.name}'s command names no script of the project, so sealtrail didn't record it.")
    overlay = Overlay(registered.project, str(scratch), str(home))
    for write in space.writes.values():
        if not write.existed and safe_name(write.path):
            overlay.hide(f"{registered.project}/{write.path}")
    config = wire.Config(
        root=str(scratch),
        project=registered.project,
        seed=registered.seed,
        history=True,
        replay=True,
        guard="replay.guard.start:start",
        home=str(home),
        environment=space.variables,
    )
    environment = _environment(revision, space, home, scratch)
    with (
        open(home / "stderr", "w+b") as errors,
        Study(registered.command, config.root, environment, errors.fileno()).begin(config) as study,
    ):
        session = Session(revision, store, lambda text: None)
        miscounted = recount(store, revision)  # while the interpreter starts
        code = study.serve(session)
        errors.seek(max(0, errors.seek(0, os.SEEK_END) - _LAST_WORDS_BYTES))
        last_words = errors.read().decode(errors="replace").replace(f"{scratch}/", "")
    if session.desk.stopping is not None and session.desk.stopping.reason == "interrupted":
        raise KeyboardInterrupt
    return Execution(session, None if study.killed else code, last_words, miscounted)


def _environment(revision: Revision, space: Workspace, home: Path, scratch: Path) -> dict[str, str]:
    registered = revision.registration
    environment = study_environment(registered.hash_seed, space.variables, replay=True)
    for name in _PRIVATE_FOLDERS:
        environment[name] = str(home / name.lower())
        os.mkdir(environment[name])
    own_paths = [str(scratch / name) for name in registered.python_path if name == "." or safe_name(name)]
    environment["PYTHONPATH"] = os.pathsep.join(filter(None, [*own_paths, environment.get("PYTHONPATH")]))
    return environment | {"PWD": str(scratch), **({"TZ": registered.timezone} if registered.timezone else {})}
