"""Sealing project files as the study reaches them: sources, inputs, and what it writes."""

import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from stat import S_ISREG

from ledger.credentials import Secrets
from ledger.evidence.journal import Journal
from ledger.files.project import MAX_STORED_BYTES, is_secret, list_project
from ledger.state import records as r
from ledger.state.workspace import Workspace, well_named
from seals.digests import digest_bytes, digest_file
from seals.errors import Unusable
from seals.paths import safe_name, skipped


def measure(root: Path, name: str) -> tuple[r.File, bytes | None]:
    """A file's digests, and its content if that is small enough to store."""
    path = os.path.join(root, name)
    with open(path, "rb") as file:
        status = os.fstat(file.fileno())
        size, mode, modified = status.st_size, status.st_mode & 0o777, status.st_mtime_ns
        data = file.read() if size <= MAX_STORED_BYTES else None
    digest = digest_file(Path(path)) if data is None else digest_bytes(data)
    size = size if data is None else len(data)
    return r.File(path=name, sha256=digest.sha256, blake3=digest.blake3, size=size, mode=mode, modified=modified), data


def changed(root: Path, files: Iterable[r.File]) -> list[r.File]:
    """Those that the project no longer holds as they were sealed."""
    found = []
    for file in files:
        path = os.path.join(root, file.path)
        sound = well_named(file.path) and os.path.isfile(path) and os.path.getsize(path) == file.size
        if not sound or measure(root, file.path)[0].blake3 != file.blake3:
            found.append(file)
    return found


class Files:
    """`stored` maps the BLAKE3 of each content that the ledger already has to its `file` event."""

    def __init__(
        self,
        root: Path,
        journal: Journal,
        secrets: Secrets,
        stored: dict[str, int],
        warn: Callable[[str], None],
    ) -> None:
        self._root, self._journal, self._secrets, self._stored, self._warn = (
            root,
            journal,
            secrets,
            stored,
            warn,
        )
        self.workspace = Workspace(journal.revision)
        self._stored.update({file.blake3: file.stored for file in self.workspace.files() if file.stored})
        self._ledger = os.path.relpath(journal.writer.path.resolve(), root)
        self._skipped: dict[str, bool] = {"": False}

    def tracked(self, name: str) -> bool:
        own = name == self._ledger or name.startswith(f"{self._ledger}-")
        return safe_name(name) and not own and not self._is_skipped(name)

    def _is_skipped(self, name: str) -> bool:
        if name not in self._skipped:
            folder, _, last = name.rpartition("/")
            self._skipped[name] = self._is_skipped(folder) or skipped(os.path.join(self._root, folder), last)
        return self._skipped[name]

    def _record(self, record: r.Record) -> None:
        self.workspace.add(self._journal.record(record).seq, record)

    def _seal(self, name: str) -> r.File | None:
        """None for what is no regular file, or can't be read."""
        if not os.path.isfile(os.path.join(self._root, name)):
            return None
        try:
            file, data = measure(self._root, name)
        except OSError:
            return None
        if data is not None and file.blake3 not in self._stored:
            content = self._secrets.scrub_file(data)
            self._stored[file.blake3] = self._journal.record(r.Content(), payload=content).seq
        file.stored = self._stored.get(file.blake3)
        return file

    def load(self, name: str) -> bytes | None:
        """The sealed bytes of a source that the study is about to run. None if it is no registered source."""
        file = self.workspace.sources.get(name)
        if file is None or name in self.workspace.writes:
            self.read(name)
            return None
        if name not in self.workspace.loaded:
            self._record(r.Loaded(path=name))
        if os.path.isfile(os.path.join(self._root, name)):
            today, data = measure(self._root, name)  # unlike the stored copy, it keeps its credentials
            if today.blake3 == file.blake3:
                return data
        if file.stored is None:
            raise Unusable(f"{name} changed after it was registered. Put it back, and run the command again.")
        return self._journal.writer.event(file.stored).payload

    def read(self, name: str) -> None:
        space = self.workspace
        if name in space.writes or name in space.inputs or name in space.loaded or not self.tracked(name):
            return
        if name in space.sources:
            if changed(self._root, [space.sources[name]]):
                raise Unusable(f"{name} changed after it was registered. Put it back, and run the command again.")
            self._record(r.Loaded(path=name))
        elif is_secret(name):
            if os.path.isfile(path := os.path.join(self._root, name)):
                self._learn_keys(path)
                self._record(r.Input(path=name, secret=True))
        elif file := self._seal(name):
            self._record(r.Input(path=name, file=file))
            self._warn_if_output(file, "reads")

    def _learn_keys(self, path: str) -> None:
        """So that a key which the study copies into another file is removed from the stored copy."""
        try:
            with open(path, encoding="utf-8-sig", errors="replace") as file:
                lines = file.read(1 << 16).splitlines()
        except OSError:
            return
        for line in lines:
            name, equals, value = line.removeprefix("export ").partition("=")
            self._secrets.variable(name.strip() if equals else "LINE", (value or line).strip(" \"'"))

    def write(self, name: str, *, log: bool) -> bool:
        """Records what the path holds before its first change. True if that has to be committed."""
        if name in self.workspace.writes or not self.tracked(name) or is_secret(name):
            return False
        path = os.path.join(self._root, name)
        existed, folder = os.path.lexists(path), os.path.isdir(path)
        original = self._seal(name)
        if existed and not folder and original is None:  # a pipe or a device
            return False
        self._record(r.Write(path=name, existed=existed, folder=folder, log=log, original=original))
        return True

    def _warn_if_output(self, file: r.File, verb: str) -> None:
        if maker := self._earlier_outputs.get((file.path, file.blake3)):
            self._warn(
                f"The study {verb} {file.path}, an output of {maker}. If it should start afresh, move that away."
            )

    @cached_property
    def _earlier_outputs(self) -> dict[tuple[str, str], str | None]:
        events = self._journal.writer.select("kind = 'output' AND revision IS NOT NULL")
        files = ((event.revision, r.read(r.Output, event.data or b"").file) for event in events)
        return {(file.path, file.blake3): revision for revision, file in files if file is not None}

    def seal_outputs(self) -> None:
        """Of a file that changed with no write seen, only the digests are kept: it may be anybody's."""
        for name, write in list(self.workspace.writes.items()):
            file = self._seal(name)
            if file is not None or write.original is not None:
                self._record(r.Output(path=name, file=file))
        began_ns = self._journal.revision.first_time * 1000
        for name in list_project(self._root, self._journal.writer.path):
            if name not in self.workspace.writes and name not in self.workspace.sources and not is_secret(name):
                with suppress(OSError):
                    status = os.lstat(os.path.join(self._root, name))
                    if S_ISREG(status.st_mode) and status.st_ctime_ns > began_ns:
                        self._record(r.Output(path=name, file=measure(self._root, name)[0]))
