"""Running a revision's command against its record. This is the one place that reads what the session saw."""

import os
import re
from collections.abc import Mapping
from importlib import import_module
from typing import TYPE_CHECKING

from msgspec import Struct, structs

from ledger.chain.store import Store
from ledger.engine.differences import rests_on_a_failure
from ledger.runner.gateway.launch import Gateway
from ledger.state import records as r
from ledger.state.entities import Call
from ledger.state.revision import Revision
from ledger.wire import messages as wire
from ledger.wire.config import Config
from replay.guard.untapped import refuse_untapped
from replay.launch import Launch
from replay.receipt import unchecked
from seals.findings import Finding

if TYPE_CHECKING:
    from ledger.runner.programs.launches import Programs

_LAST_WORDS_BYTES = 2000
_LAST_LINES = 6
_NOISE = r'(?m)^  File ".*/(replay/guard|ledger/tap)/.*\n(    .*\n)*|^ +[~^]+\n'
"""In a traceback: the frames of sealtrail's own patches, and the lines that underline code."""


class Execution(Struct, kw_only=True):
    findings: list[Finding]
    """Where the study left its record, and how it ended if the run didn't end so."""
    derailed: bool
    """The study failed or was stopped at a divergence, so its files and printed text can't be expected to match."""
    counts: Mapping[str, int]
    skipped_gets: list[Call]
    seen: list[tuple[int | None, r.Record | wire.Remark]]
    """What the study printed and tried, and what the taps remarked, each with its task."""
    miscounted: list[Finding]
    programs: "Programs | None"
    downloads: list[str]
    """The URLs of the downloads that the study asked for, and that the ledger doesn't hold."""

    def remarks(self, topic: str) -> list[str]:
        return [each.text for _, each in self.seen if isinstance(each, wire.Remark) and each.topic == topic]


def recorded_exit(revision: Revision) -> int | None:
    """The code with which the study last exited. None if it didn't end by itself."""
    last = (entry.record for entry in reversed(revision.entries) if entry.seq > revision.last_start)
    codes = (each.exit_code for each in last if isinstance(each, r.Stop | r.Close))
    return next((code for code in codes if code is not None and code >= 0), None)


def execute(store: Store, revision: Revision, launch: Launch, *, own_variables: bool) -> Execution:
    config = Config(
        root=launch.root,
        project=revision.registration.project,
        seed=revision.registration.seed,
        rules=revision.rules,
        history=True,
        replay=True,
        guard="replay.guard.start:start",
        network_open=launch.network_open,
        sign_ins=launch.layout.sign_ins,
        mirror=launch.world.prefix or None,
        environment=launch.variables,
        own_variables=own_variables,
    )
    if config.network_open:
        refuse_untapped(revision, program=launch.program)
    gateway = Gateway.open(config.seed, launch.listen) if revision.rules >= 2 else None
    with launch.study() as study:
        study.begin(config, gateway)
        # These load while the study's interpreter boots.
        from ledger.runner.session import Session
        from replay.accounting import Recount

        import_module("replay.judge")
        session = Session(revision, store, study, lambda text: None)
        recount = Recount(store, revision)
        code: int | None = study.serve(session, on_idle=recount.advance)
        code = None if study.killed else code
    engine, stopping = session.engine, session.engine.stopping
    reason = stopping.reason if stopping else None
    by_others = (structs.replace(each, text=_as_recorded(each.text, launch)) for each in launch.relay.printed())
    seen = [*session.seen, *((None, each) for each in by_others)]
    failures = []
    if reason == "interrupted":
        raise KeyboardInterrupt
    downloads = session.downloads.found
    if lacking := [url for url, path in downloads.items() if path is None]:
        why = (
            "This download is too large for the ledger, which has only its digest, and no file that the run wrote holds"
            " it now. Download it to where the run saved it, and replay again."
        )
        failures += [unchecked(url, why) for url in lacking]
    elif stopping is not None and reason == "error":
        failures.append(Finding("study_failed", stopping.message))
    elif (seq := engine.unchecked_from) is not None:
        why = (
            f"{rests_on_a_failure(seq)} The study didn't repeat it, and nothing after it was checked. Record again with"
            f" --reuse {revision.name}."
        )
        failures.append(unchecked(" ".join(revision.registration.command), why, seq))
    elif engine.ended_early or (revision.close and not stopping and recorded_exit(revision) not in (None, code)):
        failures.append(_failure(code, launch, "".join(each.text for _, each in seen if isinstance(each, r.Printed))))
    elif engine.unreached:
        why = (
            f"The study failed as it did in the run, but before its other lanes had taken {engine.unreached:,} of their"
            " recorded steps. Mend the failure, and record again."
        )
        failures.append(unchecked(" ".join(revision.registration.command), why))
    derailed = bool(failures) or reason == "diverged" or engine.has_diverged(revision.root)
    return Execution(
        findings=[*session.findings, *failures],
        derailed=derailed,
        counts=engine.counts,
        skipped_gets=[] if derailed else engine.skipped_gets,
        seen=seen,
        miscounted=recount.finish(),
        programs=session.programs,
        downloads=list(downloads),
    )


def _as_recorded(text: str, launch: Launch) -> str:
    """With no mounts, a program that prints its folder, as `make -C` does, names the mirror."""
    return os.fsdecode(launch.as_recorded(os.fsencode(text)))


def _failure(code: int | None, launch: Launch, printed: str) -> Finding:
    """A test runner reports its failures on standard output, so the end of that is shown too."""
    errors = launch.errors
    errors.seek(max(0, errors.seek(0, os.SEEK_END) - _LAST_WORDS_BYTES))
    last_words = errors.read().decode(errors="replace").replace(f"{launch.root}/", "")
    last_words = re.sub(_NOISE, "", last_words)
    lines = printed[-_LAST_WORDS_BYTES:].strip().splitlines()[-_LAST_LINES // 2 :]
    tail = "\n".join([*lines, *last_words.strip().splitlines()[-_LAST_LINES:]])
    how = "hung where the record ends" if code is None else f"exited with code {code}"
    return Finding("study_failed", f"The study {how}, unlike the recorded run.\n{tail}")
