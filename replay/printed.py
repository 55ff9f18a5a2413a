"""Comparing what a replay printed to standard output with what the run printed."""

import os
from collections import defaultdict
from collections.abc import Container, Iterable

from ledger.credentials import Secrets
from ledger.state import records as r
from ledger.state.revision import Revision
from ledger.views.formats import first_changed_line
from ledger.views.formats.addresses import look_alikes, without_addresses
from ledger.wire.stdout import OTHER_PROGRAMS
from replay.execution import recorded_exit
from replay.order import Writers, reordered, same_by_lane, within
from replay.programs import in_service
from replay.receipt import STDOUT, excuse, unchecked
from replay.screen import as_shown, without_colours
from seals.findings import Finding

MAX_FINDINGS = 50
_Prints = Iterable[tuple[int | None, r.Printed]]
_Lanes = dict[str, bytes]


def compare_printed(
    revision: Revision, replayed: list[tuple[int | None, r.Printed]], writers: Writers
) -> list[Finding]:
    """A resumed study prints everything again, so only its last attempt counts."""
    entries = [entry for entry in revision.entries if entry.seq > revision.last_start]
    by_service = in_service(revision)
    prints = [(entry, entry.record) for entry in entries if isinstance(entry.record, r.Printed)]
    prints = [(entry, record) for entry, record in prints if not by_service(entry.task, record.lane)]
    kept = look_alikes("".join(each.text for _, each in replayed).encode(), writers.in_memory)
    was = _by_task_and_lane(((entry.task, record) for entry, record in prints), kept)
    now = _by_task_and_lane(replayed, kept)
    if OTHER_PROGRAMS in was[None] and OTHER_PROGRAMS in now[None]:  # no tap has removed their credentials
        now[None][OTHER_PROGRAMS] = Secrets(os.environ).scrub_like(now[None][OTHER_PROGRAMS], was[None][OTHER_PROGRAMS])
    seqs = {entry.task: entry.seq for entry, _ in reversed(prints)}
    findings: list[Finding] = []
    for task in dict.fromkeys([*was, *now]):
        if was[task] != now[task] and len(findings) < MAX_FINDINGS:
            certain, message = _compare_task(revision, was[task], now[task], writers)
            if certain:
                message = f"{message} {excuse(STDOUT)}"
                findings.append(Finding("print_differs", message, seqs.get(task), revision.tasks[task].name))
            elif message and not any(each.inconclusive for each in findings):
                findings.append(unchecked(STDOUT, f"{message} {excuse(STDOUT)}", seqs.get(task)))
    return findings


def _compare_task(revision: Revision, was: _Lanes, now: _Lanes, writers: Writers) -> tuple[bool, str]:
    """Whether they differ for certain, and how. The message is empty if they are the same."""
    certain, message = _compare_text(revision, was, now, writers)
    if message and (plain := _compare_text(revision, _plain(was), _plain(now), writers))[1]:
        return plain
    why = " Only its colours differ. They may show a result, or follow this machine's settings."
    return False, message + why * certain


def _plain(lanes: _Lanes) -> _Lanes:
    return {lane: without_colours(text.decode(errors="replace")).encode() for lane, text in lanes.items()}


def _compare_text(revision: Revision, was: _Lanes, now: _Lanes, writers: Writers) -> tuple[bool, str]:
    lanes = [lane for lane in {**was, **now} if was.get(lane) != now.get(lane)]
    if recorded_exit(revision) is None:  # the record ends where the run was stopped
        lanes = [lane for lane in lanes if not now.get(lane, b"").startswith(was.get(lane, b""))]
    if not lanes or same_by_lane(was, now):
        return False, ""
    old, new = was.get(lanes[0], b""), now.get(lanes[0], b"")
    change = f"The printed text differs at {first_changed_line(old, new)}."
    if revision.rules < 2:  # only what the study's own code printed was recorded, also where it went to a pipe
        piped = writers.lanes(None)
        if all(within(was.get(lane, b""), now.get(lane, b"")) or was[lane] in piped for lane in lanes):
            added = any(now.get(lane) for lane in lanes)
            return False, f"{change} What libraries and other programs print wasn't recorded then." * added
    if lanes == [OTHER_PROGRAMS] and (same := reordered(old, new, writers.lanes(None))) is not False:
        return False, "" if same else "Other programs printed the same lines in another order, perhaps side by side."
    if recorded_exit(revision) is None and all(was.get(lane, b"").startswith(now.get(lane, b"")) for lane in lanes):
        return False, "The run was stopped before its end, and had printed more than the replay did by then."
    return True, change


def _by_task_and_lane(prints: _Prints, kept: Container[bytes]) -> defaultdict[int | None, _Lanes]:
    parts: dict[tuple[int | None, str], list[str]] = {}
    for task, printed in prints:
        parts.setdefault((task, printed.lane), []).append(printed.text)
    texts: defaultdict[int | None, _Lanes] = defaultdict(dict)
    for (task, lane), pieces in parts.items():
        if text := as_shown("".join(pieces)):
            texts[task][lane] = without_addresses(text.encode(), kept)
    return texts
