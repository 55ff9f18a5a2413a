"""Where there is no watch: finding out afterwards what C code and other programs changed."""

import heapq
import os
from collections.abc import Container
from contextlib import suppress
from pathlib import Path

from ledger.files import originals, snapshot
from ledger.files.measuring import changed, measure
from ledger.files.project import MAX_STORED_BYTES, is_secret
from ledger.files.sealing import FileSealer
from ledger.state import records as r
from ledger.watch.databases import holds_no_data, is_empty_log
from seals.digests import digest_bytes

MAX_HELD_BYTES = 64 << 20
"""How much of the project is held in memory, smallest files first, in case an action overwrites some of it."""
MAX_RECENT = 1000
"""So many of the newest files are held from the start. Those are the ones that a shell's commands change in place."""


class Unwatched:
    def __init__(self, files: FileSealer) -> None:
        self._files, self._root, self._space, self._store = files, files.root, files.workspace, files.store
        self._named: set[str] = set()
        """The files whose names went to C code or another program."""
        self._named_by_action: dict[str, int] = {}
        self._held: dict[str, tuple[r.File, bytes | None]] | None = None
        self._recent: dict[str, bytes] = {}

    def take_snapshot(self) -> None:
        if self._space.snapshot is None:
            statuses = snapshot.statuses(self._root, self._store.path)
            self._files.record(r.Snapshot(), snapshot.take(self._root, self._store, statuses))
            self._store.commit()
            self._hold_recent(statuses)

    def _hold_recent(self, statuses: snapshot.Statuses) -> None:
        left = MAX_HELD_BYTES // 2
        for name in heapq.nlargest(MAX_RECENT, statuses, key=lambda name: statuses[name].st_mtime_ns):
            if statuses[name].st_size <= min(left, MAX_STORED_BYTES):
                left -= statuses[name].st_size
                with suppress(OSError):
                    self._recent[name] = (self._root / name).read_bytes()

    def named(self, name: str, action: int | None) -> None:
        if action is not None:
            self._named_by_action[name] = action
        elif name not in self._named:
            self._named.add(name)
            if (copy := self._spare_copy(name)) is not None:
                originals.keep(str(self._root / name), copy)

    def _spare_copy(self, name: str) -> Path | None:
        """Where a small input from outside is kept until it is known whether C code changed it."""
        read = self._space.inputs.get(name)
        if read is None or read.file is None or read.file.stored or read.file.size > MAX_STORED_BYTES:
            return None
        return originals.kept_version(read.file.blake3).with_suffix(".spare")

    def check_named(self, name: str) -> None:
        """A named file that has changed was written by whoever got its name."""
        space = self._space
        if name not in self._named or name in space.writes or name in space.effects or is_secret(name):
            return
        was = self._as_read(name)
        if changed(self._root, [was]) if was else os.path.isfile(self._root / name):
            seq = self._files.record(r.Write(path=name, existed=was is not None, original=was))
            if (copy := self._spare_copy(name)) is not None and copy.exists():
                copy.rename(originals.kept(self._store, seq))

    def _as_read(self, name: str) -> r.File | None:
        space = self._space
        return space.sources.get(name) or (space.inputs[name].file if name in space.inputs else None)

    def before_program(self) -> snapshot.Statuses:
        """The project as an action finds it."""
        statuses = snapshot.statuses(self._root, self._store.path)
        if self._held is None:
            self._held, left = {}, MAX_HELD_BYTES
            for name, status in sorted(statuses.items(), key=lambda item: item[1].st_size):
                if (left := left - status.st_size) >= 0 and name not in self._space.writes:
                    with suppress(OSError):
                        self._held[name] = measure(self._root, name)
        return statuses

    def after_program(self, before: snapshot.Statuses, streams: Container[int]) -> dict[str, bool]:
        """Records as writes what has changed since, and says of each file whether it was there before."""
        now, found = snapshot.statuses(self._root, self._store.path), {}
        for name in sorted(before.keys() | now.keys()):
            was, status = before.get(name), now.get(name)
            if (was and was.st_ctime_ns) == (status and status.st_ctime_ns) or (status and status.st_ino in streams):
                continue
            original = self._as_read(name) or (
                self._files.stored(*held) if (held := (self._held or {}).get(name)) else None
            )
            if name not in self._space.writes and (was is None or original is not None):
                self._files.record(r.Write(path=name, existed=was is not None, original=was and original))
            found[name] = was is not None
        return found

    def find_writes(self) -> None:
        for name in sorted(self._named):
            self.check_named(name)
            if (copy := self._spare_copy(name)) is not None:
                copy.unlink(missing_ok=True)

    def _is_new_result(self, name: str) -> bool:
        """For a file that is named like a key file, and so is in no snapshot."""
        key_named, began_ns = self._files.key_named, self._store.event(self._space.snapshot or 1).time * 1000
        if name in key_named.changed or os.stat(self._root / name).st_mtime_ns < began_ns:
            return False
        return key_named.is_new_or_output(name) and key_named.is_result(name)

    def seal_changes(self, crashed_ns: int | None) -> None:
        """Seals what differs from the snapshot and has no known writer. It may be the study's, or anybody's."""
        space = self._space
        names = snapshot.changes(self._root, self._store.path, snapshot.read(self._store, space))
        logs = snapshot.written_by_tee(self._root) if set(names).difference(space.writes) else set()
        for name in (name for name in names if name not in logs):
            if is_secret(name) and (crashed_ns is not None or not self._is_new_result(name)):
                continue
            if name in self._named_by_action and not is_secret(name):
                self._files.effect(name, self._named_by_action[name])
            known = name in space.writes or name in space.effects or name in space.sources
            if not known and not holds_no_data(self._root, name):
                file = self._files.seal(name, store=crashed_ns is None)
                later = crashed_ns is not None and (file is None or (file.modified or 0) > crashed_ns)
                if not later and not (file and is_empty_log(name, file.size)):
                    self._files.record(r.Output(path=name, file=file))
                    if original := self._recent.get(name):  # a replay has to begin with it
                        originals.keep_content(original, originals.kept_version(digest_bytes(original).blake3))
