"""Running a revision's command in a scratch folder, under the guard."""

import os

from msgspec import Struct

from ledger.chain.store import Store
from ledger.runner.session import Session
from ledger.state.revision import Revision
from ledger.state.workspace import Workspace
from ledger.wire import messages as wire
from ledger.wire.config import Config
from replay.accounting import recount
from replay.guard.overlay import Overlay
from replay.launch import Launch
from seals.findings import Finding
from seals.paths import safe_name

_LAST_WORDS_BYTES = 2000


class Execution(Struct):
    """`code` is None if the study had to be ended. `last_words` are the end of its standard error."""

    session: Session
    code: int | None
    last_words: str
    miscounted: list[Finding]

    def remarks(self, topic: str) -> list[str]:
        return [each.text for _, each in self.session.seen if isinstance(each, wire.Remark) and each.topic == topic]


def execute(store: Store, revision: Revision, launch: Launch) -> Execution:
    registered, space, home, scratch = revision.registration, Workspace(revision), launch.home, launch.scratch
    overlay = Overlay(registered.project, str(scratch), str(home))
    for write in space.writes.values():
        if not write.existed and safe_name(write.path):
            overlay.hide(f"{registered.project}/{write.path}")
    config = Config(
        root=str(scratch),
        project=registered.project,
        seed=registered.seed,
        rules=revision.rules,
        history=True,
        replay=True,
        guard="replay.guard.start:start",
        home=str(home),
        environment=launch.variables,
    )
    study = launch.study.begin(config)
    session = Session(revision, store, lambda text: None)
    miscounted = recount(store, revision)  # while the study's imports run
    code = study.serve(session)
    with open(launch.errors, "rb") as errors:
        errors.seek(max(0, errors.seek(0, os.SEEK_END) - _LAST_WORDS_BYTES))
        last_words = errors.read().decode(errors="replace").replace(f"{scratch}/", "")
    if session.desk.stopping is not None and session.desk.stopping.reason == "interrupted":
        raise KeyboardInterrupt
    return Execution(session, None if study.killed else code, last_words, miscounted)
