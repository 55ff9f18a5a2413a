"""Comparing the files that a replay wrote with those that the run wrote."""

import os
import re
import time
from collections.abc import Callable
from pathlib import Path

from ledger.chain.store import Store
from ledger.credentials.contents import LEFT_OUT, comparable
from ledger.files.places import OUTSIDE, Places, name_outside
from ledger.files.project import is_secret, secrets_at_hand
from ledger.files.tracking import measure
from ledger.state import records as r
from ledger.state.revision import Revision
from ledger.state.workspace import outside
from ledger.views import formats
from ledger.views.formats.addresses import look_alikes, without_addresses
from ledger.views.formats.databases import with_log
from ledger.views.formats.making import Making
from ledger.watch.databases import SIDE_FILES
from ledger.watch.sieve import within
from replay.causes import ambient_value
from replay.execution import recorded_exit
from replay.launch import Launch
from replay.order import Writers, reordered
from replay.receipt import excuse, unchecked
from replay.screen import without_redraws
from replay.world import paths
from seals.digests import digest_bytes
from seals.findings import Finding
from seals.paths import secret, skipped

_TIME_OF_DAY = rb"(?<![\d.])([01]\d|2[0-3]):[0-5]\d(?!\d)|\d:[0-5]\d:[0-5]\d"
_START_BYTES = 1 << 16


class Outputs:
    """`changes` are the world's names for the files that the replay changed."""

    def __init__(self, store: Store, revision: Revision, launch: Launch, changes: list[str]) -> None:
        self._store, self._revision, self._launch = store, revision, launch
        self._world, self._layout, self._space = launch.world, launch.layout, launch.layout.space
        self._changes = set(changes)
        self._secrets = secrets_at_hand(self._layout.today, self._space.key_files())
        self._places = Places(self._layout.today, store.path)
        self._software: dict[str, bool] = {}
        self._cut_short = recorded_exit(revision) is None
        self.writers = Writers(launch.shared, self._name_of, launch.as_recorded)
        self.compared = 0
        self.excused: list[str] = []

    def _name_of(self, path: str) -> str:
        return self._world.resolve(path.removeprefix(self._world.prefix))

    def compare(self, volatile: Callable[[str], bool]) -> list[Finding]:
        space, findings = self._space, []
        recorded = {path: self._layout.name(path) for path in (*space.writes, *space.unseen)}
        others = self._changes.difference(recorded.values(), map(self._layout.name, space.effects))
        files = {path: name for name in others if (path := self._ledger_path(name)) is not None} | recorded
        for path, name in sorted(files.items()):
            side_file = path.endswith(SIDE_FILES) and os.path.isfile(self._world.place(name.rpartition("-")[0]))
            if side_file or secret(path) or self._is_software(name):
                continue
            if volatile(path):
                self.excused.append(path)
            elif finding := (self._named_like_key if self._is_key(path) else self._file)(path, name):
                findings.append(finding)
        return findings

    def _ledger_path(self, name: str) -> str | None:
        """For a file that only the replay changed. None for a cache, a temporary file and the like."""
        project = self._layout.project
        if paths.under(name, project):
            return name[len(project) + 1 :]
        if name.startswith(f"{self._launch.temporary}/"):
            entry = name.split("/")[: self._launch.temporary.count("/") + 2]
            if not paths.exists(self._world.today("/".join(entry))):
                return None
        found = self._places.find(self._world.today(name))
        if found is None or found[0] != OUTSIDE or within(path := name_outside(project, name), self._space.temporary):
            return None
        return path

    def _is_software(self, name: str) -> bool:
        """Is it in a tool's cache or a virtual environment, which the study may have made itself?"""
        if not name or paths.under(self._layout.project, name):
            return False
        if name not in self._software:
            folder, _, last = name.rpartition("/")
            self._software[name] = self._is_software(folder) or skipped(self._world.place(folder), last)
        return self._software[name]

    def _is_key(self, path: str) -> bool:
        return is_secret(path) and path not in self._space.outputs and path not in self._space.unseen

    def _named_like_key(self, path: str, name: str) -> Finding | None:
        """It may be a result, but the ledger has not even its digest. So it is compared with today's file."""
        place, today = Path(self._world.place(name)), Path(self._world.today(name))
        if name not in self._changes or not place.is_file():
            return None
        if path in self._space.inputs:  # an edit to today's file may have been copied into the replay's
            why = "The study both reads and writes it"
        elif not (today.is_file() and os.access(today, os.R_OK)):
            why = "There is no copy here to compare the replay's with"
        elif measure(today.parent, today.name)[0].blake3 != measure(place.parent, place.name)[0].blake3:
            why = "The copy here isn't what the replay wrote"
        else:
            self.compared += 1
            return None
        advice = f"If it is a result, rename it. {excuse(path)}"
        return unchecked(path, f"{why}, and it wasn't sealed, being taken for a key file. {advice}")

    def _file(self, path: str, name: str) -> Finding | None:
        space, place = self._space, Path(self._world.place(name))
        was, seq = self._left(path), space.seqs.get(("output", path))
        now, data = measure(place.parent, place.name) if place.is_file() else (None, None)
        written = name in self._changes
        if was is None and (now is None or (not written and path not in space.unseen)):
            return self._deleted(path, name) if written else None
        if path.endswith(".log") and self._is_diagnostic(was, place):
            return None
        if path in space.unseen and not written:
            why = (
                "It changed during the run, which had no watch to tell who changed it, and the replay didn't write it."
            )
            return unchecked(path, f"{why} {excuse(path)}", seq)
        if was is None:
            return self._extra(path, name, now)
        if now is None or (not written and f"{name}-wal" not in self._changes and self._was_rewritten(was)):
            return self._finding("output_missing", path, "The run wrote it, and the replay didn't.")
        self.compared += 1
        logs = self._database_logs(path, place)
        if was.blake3 == now.blake3 and not any(logs):
            return None
        difference = self._difference(was, name, place, data, logs)
        if difference is None:
            return None
        advice = f"{f'A library writes it, at {line}. ' if (line := self.writers.library(name)) else ''}{excuse(path)}"
        logged = path in space.writes and space.writes[path].log
        if self._revision.rules < 2 and (logged or ambient_value(difference.where)):
            difference = formats.Difference(
                f"{difference.where}. Libraries' clocks and ids weren't recorded then", False
            )
        if difference.certain and not (path in space.unseen and path in self._layout.unrestored):
            return self._finding("output_differs", path, f"It differs{difference.where}. {advice}")
        self.compared -= 1
        return unchecked(
            path, f"It differs{difference.where or ', and its content cannot be read'}. {excuse(path)}", seq
        )

    def _finding(self, code: str, path: str, message: str) -> Finding:
        seq = self._space.seqs.get(("output", path))
        if self._cut_short:
            why = "The run was stopped before its end, perhaps while it wrote this."
            return unchecked(path, f"{why} {message if code == 'output_differs' else excuse(path)}", seq)
        return Finding(code, message, seq, path=path)

    def _was_rewritten(self, was: r.File) -> bool:
        """To open a database counts as a write, even if the study only reads it. Then its time stays the same."""
        write = self._space.writes.get(was.path)
        return write is not None and write.original is not None and write.original.modified != was.modified

    def _deleted(self, path: str, name: str) -> Finding | None:
        if path in self._space.writes or path in self._space.unseen or not self._layout.listed(path):
            return None
        return self._finding("output_extra", path, "The replay deleted it, and the run didn't.")

    def _extra(self, path: str, name: str, now: r.File | None) -> Finding | None:
        space, today = self._space, Path(self._world.today(name))
        if path not in space.writes and self._layout.listed(path) and today.is_file():  # noqa: SIM102
            if now is not None and now.blake3 == measure(today.parent, today.name)[0].blake3:
                return None  # only its mode or its time was set
        if outside(path) and path not in space.writes and not space.watched:
            return unchecked(path, f"The replay wrote it, and no watch saw whether the run did. {excuse(path)}")
        if self._revision.rules < 2 and recorded_exit(self._revision) != 0:
            return unchecked(path, f"The run's version of it wasn't recorded. {excuse(path)}")
        return self._finding("output_extra", path, "The replay wrote it, and the run didn't.")

    def _is_diagnostic(self, was: r.File | None, place: Path) -> bool:
        """A `*.log` file with no time of day in it may well hold results."""
        text = self._store.event(was.stored).payload if was is not None and was.stored else b""
        if not text and place.is_file():
            with place.open("rb") as file:
                text = file.read(_START_BYTES)
        return not (text or (was and was.size)) or re.search(_TIME_OF_DAY, text) is not None

    def _database_logs(self, path: str, place: Path) -> tuple[bytes, bytes]:
        """The `-wal` files that the run and the replay left beside a database."""
        recorded, log = self._left(f"{path}-wal"), Path(f"{place}-wal")
        was = self._recorded_content(recorded) if recorded else None
        return was or b"", log.read_bytes() if os.path.isfile(log) else b""

    def _left(self, path: str) -> r.File | None:
        return self._space.outputs.get(path) or self._space.unseen.get(path)

    def _difference(
        self, file: r.File, name: str, place: Path, data: bytes | None, logs: tuple[bytes, bytes]
    ) -> formats.Difference | None:
        was = self._recorded_content(file)
        if was is None or data is None:
            return self._by_digest(file, name, place, data)
        if LEFT_OUT in (was, logs[0]):
            return formats.Difference(", and held a credential, so the ledger has no copy to compare", certain=False)
        was, now = comparable(self._secrets, was, data if b"\0" in data else self._launch.as_recorded(data))
        if any(logs):
            was, now = with_log(was, logs[0]), with_log(now, logs[1])
        if b"\r" in was and b"\0" not in was:  # standard error may have been sent here too
            was, now = (os.fsencode(without_redraws(os.fsdecode(each))) for each in (was, now))
        in_memory, period = self.writers.in_memory, (self._launch.began, time.time())
        making = Making(in_memory=in_memory, period=period, unordered=self.writers.unordered_tables(name))
        difference = formats.difference(file.path, was, now, making)
        if difference is None or not difference.certain:
            return difference
        if self._world.prefix and os.fsencode(self._world.prefix) in now:
            return formats.Difference(f"{difference.where}, and holds a path that only mounts reproduce", certain=False)
        kept = look_alikes(now, in_memory)
        was, now = without_addresses(was, kept), without_addresses(now, kept)
        same = len(was) == len(now) and reordered(was, now, self.writers.lanes(name))
        if same is None and self._side_by_side():
            return formats.Difference(" in the order of its lines, and nothing shows who wrote which", certain=False)
        return None if same else difference

    def _recorded_content(self, file: r.File) -> bytes | None:
        """Of a file outside the project the ledger has only the digests, but the run's own copy may still be there."""
        if file.stored is not None:
            return self._store.event(file.stored).payload
        today = Path(self._world.today(self._layout.name(file.path)))
        found, data = measure(today.parent, today.name) if today.is_file() else (None, None)
        return data if found is not None and found.blake3 == file.blake3 else None

    def _by_digest(self, file: r.File, name: str, place: Path, data: bytes | None) -> formats.Difference | None:
        if data is not None and digest_bytes(self._launch.as_recorded(data)).blake3 == file.blake3:
            return None
        with place.open("rb") as stream:
            doubt = formats.embeds_time(file.path, stream.read(_START_BYTES))
        doubt |= place.stat().st_size == file.size and len(self.writers.lanes(name)) > 1
        return formats.Difference(", and the ledger has only its digest", certain=not doubt)

    def _side_by_side(self) -> bool:
        """Might several threads or programs have been writing at once?"""
        return self._launch.program or any(getattr(entry.record, "lane", "") for entry in self._revision.entries)
