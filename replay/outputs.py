"""Comparing what a replay wrote and printed with what was recorded."""

import os
import re
import time
from collections.abc import Callable

from ledger.chain.store import Store
from ledger.credentials import Secrets
from ledger.files.project import is_secret
from ledger.files.tracking import measure
from ledger.state import records as r
from ledger.state.revision import Revision
from ledger.state.workspace import Workspace
from ledger.views.changes import changed_words
from ledger.views.diff.likeness import concurrent, packaging_excuse, text_excuse
from replay.scratch import Scratch
from replay.timestamps import same_but_for_stamps
from seals.findings import Finding
from seals.paths import safe_name

_CELL_TIMINGS = rb"(?:CPU times: user|Wall time:) [^\\\"]*"  # what `%%time` prints
_DATED = (b"PK\3\4", b"\x1f\x8b", b"%PDF", b"\x89HDF", b"SQLite format")  # formats that embed when they were made
_VOLATILE = "If it can't be the same twice, list it under `volatile` in ledger.toml."


class Comparison:
    def __init__(self, store: Store, revision: Revision, scratch: Scratch) -> None:
        self._store, self._revision, self._scratch, self._tree = store, revision, scratch.folder, scratch.tree
        self._workspace = Workspace(revision)
        self._secrets = Secrets(os.environ)
        self._concurrent = concurrent(revision)
        began, ended = store.event(revision.first_seq).time / 1e6 - 1, revision.entries[-1].time / 1e6 + 1
        # Skipped waits move a library's clock on, by at most the length of the run.
        self._spans = [(began, ended), (scratch.ready_ns / 1e9 - 1, time.time() + ended - began)]
        self.findings: list[Finding] = []
        self.notes: list[str] = []
        self.compared = 0

    def _excuse(self, was: bytes, now: bytes) -> str | None:
        """Why two texts that differ still count as the same."""
        now = now.replace(os.fsencode(self._scratch), self._revision.registration.project.encode())
        now = now.replace(os.fsencode(self._tree), b"")
        return text_excuse(was, now, any_order=self._concurrent and b"\0" not in was)

    def files(self, written: set[str], volatile: Callable[[str], bool]) -> None:
        space = self._workspace
        for name in sorted(filter(safe_name, {*space.writes, *written})):
            if is_secret(name):
                self.notes.append(f"{name} is named like a key file, so it was neither stored nor compared.")
            elif volatile(name):
                self.notes.append(f"{name} is volatile, and wasn't compared.")
            else:
                self._file(name, space.outputs.get(name))

    def unseen(self, names: list[str], volatile: Callable[[str], bool]) -> None:
        """The files that C code or another program wrote in the replay, of which the ledger has only digests."""
        for name in names:
            was, (now, data) = self._workspace.unseen.get(name), measure(self._scratch, name)
            if was is not None and was.blake3 == now.blake3:
                self.compared += 1
            elif was is None or volatile(name) or self._is_log(name, None, data) or (data or b"").startswith(_DATED):
                self.notes.append(f"{name} was written by C code or another program, and wasn't compared.")
            else:
                self.compared += 1
                message = f"It differs. C code or another program wrote it. {_VOLATILE}"
                seq = self._workspace.seqs["output", name]
                self.findings.append(Finding("output_differs", message, seq, path=name))

    def _is_log(self, name: str, was: r.File | None, data: bytes | None) -> bool:
        """A `*.log` file with no time of day in it may well hold results."""
        if name in self._workspace.writes and self._workspace.writes[name].log:
            return True
        if not name.endswith(".log"):
            return False
        text = self._store.event(was.stored).payload if was is not None and was.stored else data
        return not text or re.search(rb"\d:\d\d", text) is not None

    def _file(self, name: str, was: r.File | None) -> None:
        seq = self._workspace.seqs.get(("output", name))
        now, data = measure(self._scratch, name) if (self._scratch / name).is_file() else (None, None)
        if was is None and now is None:
            return
        if was is not None and now is not None and was.blake3 == now.blake3:
            self.compared += 1
        elif self._is_log(name, was, data):
            self.notes.append(f"{name} differs, and is a log.")
        elif was is None or now is None:
            what = "The replay wrote it, and the run didn't" if now else "The run wrote it, and the replay didn't"
            self.findings.append(Finding("output_extra" if now else "output_missing", f"{what}.", seq, path=name))
        else:
            self.compared += 1
            change = self._change(name, was, data)
            if change is not None:
                self.findings.append(Finding("output_differs", f"It differs{change}. {_VOLATILE}", seq, path=name))

    def _change(self, name: str, file: r.File, data: bytes | None) -> str | None:
        """None if the difference is only a note."""
        if file.stored is None or data is None:
            return ""
        was, now = self._store.event(file.stored).payload, self._secrets.scrub_file(data)
        excuse = "a credential" if was == now else self._excuse(was, now) or packaging_excuse(name, was, now)
        if excuse is None and name.endswith(".ipynb"):
            excuse = packaging_excuse(name, re.sub(_CELL_TIMINGS, b"", was), re.sub(_CELL_TIMINGS, b"", now))
        if excuse is None and same_but_for_stamps(was, now, self._spans):
            excuse = "the times at which its rows were written"
        if excuse is not None:
            self.notes.append(f"{name} differs only in {excuse}.")
            return None
        return "" if b"\0" in was[:4096] else f" at {_first_change(was, now)}"

    def printed(self, replayed: list[tuple[int | None, r.Printed]]) -> None:
        revision = self._revision
        entries = [e for e in revision.entries if isinstance(e.record, r.Printed) and e.seq > revision.last_start]
        was = _by_lane([(entry.task, entry.record) for entry in entries])  # type: ignore[misc]
        now = _by_lane(replayed)
        differing = [lane for lane in {**was, **now} if was.get(lane) != now.get(lane)]
        excuses = {lane: self._excuse(was.get(lane, b""), now.get(lane, b"")) for lane in differing}
        tasks = dict.fromkeys(task for (task, _), excuse in excuses.items() if excuse is None)
        reasons = set(filter(None, excuses.values()))
        for task in tasks:  # threads that share a queue may print each other's lines
            old, new = (b"".join(text for (of, _), text in each.items() if of == task) for each in (was, now))
            if excuse := self._excuse(old, new):
                reasons.add(excuse)
                continue
            seq = next((entry.seq for entry in entries if entry.task == task), None)
            message = f"The printed text differs at {_first_change(old, new)}"
            self.findings.append(Finding("print_differs", message, seq, revision.tasks[task].name))
            if len(self.findings) > 50:
                break
        self.notes += [f"The printed text differs only in {reason}." for reason in sorted(reasons)]


def _by_lane(prints: list[tuple[int | None, r.Printed]]) -> dict[tuple[int | None, str], bytes]:
    parts: dict[tuple[int | None, str], list[str]] = {}
    for task, printed in prints:
        parts.setdefault((task, printed.lane), []).append(printed.text)
    return {lane: "".join(texts).encode() for lane, texts in parts.items()}


def _first_change(was: bytes, now: bytes) -> str:
    old, new = was.splitlines(keepends=True), now.splitlines(keepends=True)
    at = next((at for at, pair in enumerate(zip(old, new, strict=False)) if pair[0] != pair[1]), None)
    at = min(len(old), len(new)) if at is None else at
    before, after = (b"".join(lines[at : at + 1]).decode(errors="backslashreplace") for lines in (old, new))
    if before.rstrip("\n") != after.rstrip("\n"):
        before, after = before.rstrip("\n"), after.rstrip("\n")
    return f"line {at + 1}: {changed_words(before, after)}"
