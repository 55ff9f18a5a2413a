"""Making a world look as the disk did when a revision began."""

import os
from collections.abc import Collection, Iterable
from functools import cached_property
from pathlib import Path

from ledger.chain.store import Store
from ledger.credentials import stand_ins
from ledger.evidence.pipeline import read_pipeline
from ledger.files import originals, snapshot
from ledger.files.places import in_home
from ledger.files.project import MAX_STORED_BYTES, is_secret
from ledger.files.tracking import changed, measure
from ledger.state import records as r
from ledger.state.pipeline import Pipeline
from ledger.state.revision import Revision
from ledger.state.workspace import Workspace, outside
from ledger.watch.databases import SIDE_FILES
from replay.world import paths
from replay.world.base import World
from replay.world.beside import named_beside
from replay.world.listing import Listing
from replay.world.placing import place
from seals.digests import blake3_file
from seals.paths import safe_name, skipped

_USUAL_FOLDERS = (".cache", ".config", ".local/share", ".local/state")
_MAKEFILES = ("Makefile", "makefile", "GNUmakefile", "Snakefile")


class Layout:
    """`today` is the project's folder on today's disk. `project` and `home` are names in the world."""

    def __init__(self, world: World, store: Store, revision: Revision, today: Path) -> None:
        self.world, self._store, self._revision, self.today = world, store, revision, today
        self.space = Workspace(revision)
        self.project, self.home = place(world, revision.registration, self.space, str(today))
        self.sign_ins = [entry.record for entry in revision.entries if isinstance(entry.record, r.SignIn)]
        self._listing = Listing(store.event(revision.first_seq).payload)
        self._done: set[str] = set()
        self.unrestored: list[str] = []
        """Overwritten files whose earlier content is nowhere to be had. The replay begins with them empty."""
        self._emptied: dict[str, Path] = {}

    def name(self, path: str) -> str:
        """The world's name for a path of the ledger. Links are followed, as the study followed them."""
        return self.world.resolve(os.path.join(self.project, path))

    def listed(self, path: str) -> bool:
        """Was this file in the project when the revision began?"""
        return path in self._listing

    def lay_out(self, stored: Iterable[r.File], today: Collection[str], *, any_change: bool) -> None:
        """`stored` files are taken from the ledger, and `today` from the disk, whatever the revision had.

        `any_change`: a file that the study may have read unseen is today's too.
        """
        space = self.space
        self._done.update(today)
        self._as_listed({*today, *space.sources, *(space.inputs.keys() - space.effects.keys())})
        for path in today:
            self._from_today(path)
        for path, write in sorted(space.writes.items()):
            self._before_write(path, write)
        for path in space.temporary:  # the study will be given the same names again
            self.world.remove(self.name(path))
        for file in stored:
            self.put_back(file)
        read = [*space.sources.values(), *(each.file for each in space.inputs.values() if each.file)]
        timed = any(os.path.basename(file.path) in _MAKEFILES for file in read)
        for file in read:
            if file.path not in space.effects:
                self._as_read(file, timed)
        self._as_in_snapshot(any_change)
        self._home()
        needed = [*today, *space.unseen, *(file.path for file in read)]
        self.world.spread(self.project, [self.name(path) for path in needed if not outside(path)])
        if beside := named_beside(self._store, self._revision, space):
            self.world.spread(self.project, [self.name(path) for path in beside])

    def _as_listed(self, known: set[str]) -> None:
        """Hides what was added to the project since, and puts an empty file or folder where one is gone."""
        known |= {folder for path in known for folder in paths.ancestors(path)}
        for folder, entries in self._listing.entries(self._changed_folders()).items():
            real, prefix = str(self.today / folder), f"{folder}/" if folder else ""
            present = set(paths.children(real))
            for entry in entries.difference(present):
                if entry.removesuffix("/") not in present and safe_name(prefix + entry.removesuffix("/")):
                    self._stand_for(prefix + entry)
            for child in present.difference(entries) if self._listing.whole else ():
                if f"{child}/" not in entries and prefix + child not in known and not skipped(real, child):
                    self.world.remove(f"{self.name(folder)}/{child}")

    def _changed_folders(self) -> list[str]:
        """Where the project is still in its place, a folder's time shows whether its entries can have changed."""
        folders = [folder for folder in self._listing.folders() if not folder or safe_name(folder)]
        if str(self.today) != self._revision.registration.project:
            return folders
        began_ns = self._revision.first_time * 1000
        places = ((folder, self.today / folder) for folder in folders)
        return [folder for folder, real in places if not real.is_dir() or real.stat().st_ctime_ns > began_ns]

    def _stand_for(self, path: str) -> None:
        """For an entry that is gone. The study may have seen its name, even if it never read it."""
        if path.endswith("/"):
            self.world.make_folder(self.name(path))
        elif is_secret(path):
            self.world.put(self.name(path), stand_ins.key_file(path, self.sign_ins))
        elif path not in self.space.sources and path not in self.space.inputs:
            self.world.put(self.name(path), b"")

    def _from_today(self, path: str) -> None:
        """A file right beside a moved project is in no grafted folder."""
        name, real = self.name(path), os.path.normpath(self.today / path)
        if outside(path) and self.world.today(name) != os.path.realpath(real) and os.path.isfile(real):
            self.world.link(name, real)

    def _before_write(self, path: str, write: r.Write) -> None:
        world, parent = self.world, path.rpartition("/")[0]
        if write.folder:
            world.make_folder(self.name(path))
        elif write.original is not None:
            self.put_back(write.original)
        elif not any(self._was_made(folder) for folder in paths.ancestors(path)) and path not in self._done:
            world.make_folder(self.name(parent if parent or not outside(path) else "/"))
            world.remove(world.resolve(os.path.join(self.project, path), follow=False))
        self._remove_sides(path, self.name(path), self.space.writes)
        self._done.add(path)

    def _was_made(self, path: str) -> bool:
        return path in self.space.writes and not self.space.writes[path].existed

    def _remove_sides(self, path: str, name: str, recorded: Collection[str]) -> None:
        """SQLite's log of a database holds later rows than the content that was put back."""
        for suffix in SIDE_FILES:
            if path + suffix not in recorded and path + suffix not in self.space.inputs:
                self.world.remove(name + suffix)

    def content(self, file: r.File) -> bytes | Path | None:
        """This version's bytes, or a file that begins with them. None if they are nowhere to be had."""
        if (exact := originals.exact_content(self._store, file)) is not None:
            return exact
        seq = self.space.seqs.get(("write", file.path))
        for copy in (self.today / file.path, *([] if seq is None else [originals.kept(self._store, seq)])):
            if originals.begins_with(copy, file):
                return copy
        return stand_ins.usable(self._store.event(file.stored).payload) if file.stored else None

    def put_back(self, file: r.File) -> None:
        """Shows this version of a file, unless another was chosen already."""
        if file.path in self._done:
            return
        self._done.add(file.path)
        real, content = self.today / file.path, self.content(file)
        if content is None and file.size:
            self.unrestored.append(file.path)
        mode = file.mode if file.mode is not None or not real.is_file() else real.stat().st_mode
        copy = self.world.put(self.name(file.path), content or b"", None if mode is None else mode | 0o200)
        if isinstance(content, Path):  # it may have been appended to
            os.truncate(copy, file.size)
        if file.modified is not None:
            os.utime(copy, ns=(file.modified, file.modified))

    def _as_read(self, file: r.File, timed: bool) -> None:
        """A checkout has the right content with another time or mode. `timed`: a build tool looks at times."""
        real = self.today / file.path
        if file.path in self._done or not real.is_file():
            return
        self._done.add(file.path)
        status = real.stat()
        same = file.modified in (None, status.st_mtime_ns) and file.mode in (None, status.st_mode & 0o777)
        if same or (file.size > MAX_STORED_BYTES and not timed) or changed(self.today, [file]):
            self._from_today(file.path)
        else:
            self.world.put(self.name(file.path), real, file.mode, file.modified)

    def _as_in_snapshot(self, any_change: bool) -> None:
        """With no watch, any file may have been read. So one that has changed since is shown empty."""
        for path, found in snapshot.read(self._store, self.space).items():
            if path in self._done or path in self.space.effects or not safe_name(path):
                continue
            try:
                status = os.stat(real := f"{self.today}/{path}")
                if status.st_size == found.size and status.st_mtime_ns == found.modified:
                    continue
                same = status.st_size == found.size and found.blake3 in ("", measure(self.today, path)[0].blake3)
            except OSError:
                same = False
            if not same and path in self.space.unseen and (original := self._overwritten(path, found)) is not None:
                self.world.put(self.name(path), original, found.mode | 0o200, found.modified)
            elif not same and (not any_change or path in self.space.unseen):
                if found.size and path in self.space.unseen:
                    self.unrestored.append(path)
                copy = self.world.put(self.name(path), b"", found.mode | 0o200, found.modified)
                os.utime(copy, ns=(0, found.modified))
                self._emptied[path] = copy
            elif same and found.size <= MAX_STORED_BYTES:
                self.world.put(self.name(path), Path(real), found.mode, found.modified)

    def _overwritten(self, path: str, found: snapshot.Found) -> bytes | Path | None:
        """What a file held before the run changed it unseen: a copy that was kept, or an earlier revision's output."""
        if (copy := originals.kept_version(found.blake3)).is_file() and blake3_file(copy) == found.blake3:
            return copy
        earlier = self._earlier.output(path)
        return originals.exact_content(self._store, earlier) if earlier and earlier.blake3 == found.blake3 else None

    @cached_property
    def _earlier(self) -> Pipeline:
        return read_pipeline(self._store, self._revision.first_seq)

    def emptied_and_read(self) -> list[str]:
        """After the replay: the emptied files that it read, which shows in their time of last access."""
        return [
            path
            for path, copy in self._emptied.items()
            if path not in self.space.unseen and copy.is_file() and copy.stat().st_atime_ns
        ]

    def _home(self) -> None:
        """Puts the caches and databases that the run changed back as it found them, or else hides them."""
        world, changes = self.world, self.space.home_changes
        if not self.home.strip("/"):
            return
        for folder in _USUAL_FOLDERS:
            if os.path.isdir(f"{self.home}/{folder}"):
                world.make_folder(world.resolve(f"{self.home}/{folder}"))
        world.make_folder(self.home)
        for path, cache in sorted(changes.items()):
            if any(folder in changes and not changes[folder].existed for folder in paths.ancestors(path)):
                continue
            name = world.resolve(in_home(self.home, path), follow=cache.existed)
            kept = originals.kept(self._store, self.space.seqs["cache", path])
            world.make_folder(name if cache.existed and cache.folder else paths.parent(name))
            if cache.existed and kept.is_file():
                world.put(name, kept)
            elif not (cache.existed and (cache.folder or is_secret(path))):
                world.remove(name)
            self._remove_sides(path, name, changes)
