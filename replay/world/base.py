"""The disk as a replay's study sees it: today's files, under a private layer that takes every change.

The layer is the folder `tree`, in which the path `/a/b` is at `TREE/a/b`. It begins with what has to differ from
today's disk, such as the earlier content of an output. `MountedWorld` and `MirroredWorld` are the two ways to show it.

A *name* is an absolute path as the study knows it. `resolve` gives the one spelling that the other methods take.
"""

import os
import shutil
import stat
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from pathlib import Path

from replay.world import paths

_Stamp = tuple[int, int, int, int]


class World(ABC):
    def __init__(self, folder: str) -> None:
        self.folder = folder
        self.tree = f"{folder}/tree"
        self.prefix = ""
        """What the study sees in front of each name."""
        self.grafts: dict[str, str] = {}
        """For each folder that is shown under another name than it has today: that name, and today's path."""
        self._began: dict[str, _Stamp] = {}
        os.makedirs(self.tree)

    @abstractmethod
    def _link_target(self, name: str) -> str | None: ...

    @abstractmethod
    def _own_folder(self, name: str) -> None:
        """Makes `name` a real folder of the tree, with the entries that it has today. Its parent is one already."""

    @abstractmethod
    def remove(self, name: str) -> None:
        """Hides a file, or a folder with all that is in it."""

    @abstractmethod
    def link(self, name: str, real: str) -> None:
        """Shows the large file at `real` under `name`, without copying it."""

    @abstractmethod
    def place(self, name: str) -> str:
        """Where this process finds what the study sees under `name`, once the world is open."""

    def graft(self, name: str, today: str) -> None:
        """Shows today's folder under `name`. Graft the outer folders first, and all before any other change."""
        self.grafts[name] = today

    def today(self, name: str) -> str:
        """Where today's disk has the file that is shown under `name`."""
        graft = max((each for each in self.grafts if paths.under(name, each)), key=len, default=None)
        return name if graft is None else self.grafts[graft] + name[len(graft) :]

    def resolve(self, path: str, follow: bool = True) -> str:
        return paths.resolved(path, follow, self._link_target)

    def make_folder(self, name: str) -> None:
        """Makes each folder on the way a real one, so that nothing that is put there leaves the tree by a link."""
        for each in (*paths.ancestors(name), name):
            if not paths.is_folder(self.tree + each):
                self._own_folder(each)

    def vacate(self, name: str) -> str:
        """Clears the tree's place for `name`, and returns it."""
        self.make_folder(paths.parent(name))
        place = self.tree + name
        if paths.is_folder(place):
            shutil.rmtree(place)
        elif paths.exists(place):
            os.unlink(place)
        return place

    def put(self, name: str, content: bytes | Path, mode: int | None = None, modified: int | None = None) -> Path:
        """Gives `name` these bytes, or a copy of this file. Returns its place in the tree."""
        place = Path(self.vacate(name))
        if isinstance(content, bytes):
            place.write_bytes(content)
        else:
            shutil.copy2(content, place)
        if mode is not None:
            place.chmod(mode & 0o777 | stat.S_IRUSR)
        if modified is not None:
            os.utime(place, ns=(modified, modified))
        return place

    def spread(self, folder: str, needed: Sequence[str]) -> None:  # noqa: B027
        """Readies a folder in which other programs than Python will work, on the `needed` files above all."""

    def open(self, project: str, shared: str) -> None:
        """Ends the laying out. `shared` is a real folder through which the study talks to this process."""
        self._began = dict(self._stamps())

    def close(self) -> None:  # noqa: B027
        """Frees what `open` took."""

    def changes(self) -> list[str]:
        """The files that were written, made or deleted since the world was opened, by any program."""
        now = dict(self._stamps())
        return sorted(name for name in {*now, *self._began} if now.get(name) != self._began.get(name))

    def _stamps(self) -> Iterator[tuple[str, _Stamp]]:
        folders = [self.tree]
        for folder in folders:
            for child in paths.children(folder):
                try:
                    status = os.lstat(place := f"{folder}/{child}")
                except OSError:
                    continue
                if stat.S_ISDIR(status.st_mode):
                    folders.append(place)
                elif stat.S_ISREG(status.st_mode) or stat.S_ISCHR(status.st_mode):
                    yield place[len(self.tree) :], (status.st_ino, status.st_size, status.st_mtime_ns, status.st_mode)
