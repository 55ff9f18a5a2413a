"""A private copy of the whole disk that costs almost nothing, for systems that allow no mounts.

The path `/a/b` is at `TREE/a/b`. A file or folder that nobody has changed is only a *stand-in* there: a link to the
real one. Before a change, each stand-in on the way is *owned*: a file becomes a copy, and a folder becomes a real
folder full of stand-ins. All of the state is on the disk, so every process of the study has the same view.
"""

import fcntl
import os
import posix
import stat
from io import BufferedWriter, FileIO

from replay.world import paths

_MARK = "/."
"""A stand-in's target begins with this, which tells it from a link that the study or the user made."""
_CHUNK_BYTES = 1 << 20


def original(place: str) -> str | None:
    """The real path that `place` stands in for, if it is a stand-in."""
    target = paths.link_target(place)
    return target.removeprefix(_MARK) if target is not None and target.startswith(f"{_MARK}/") else None


class Mirror:
    """A *name* is a path as it would be without the mirror, and a *place* is a path that can be opened."""

    def __init__(self, tree: str) -> None:
        self.tree = tree

    def name(self, path: str, follow: bool = True) -> str:
        """The name of an absolute path or place, with no link or `..` in it."""
        return paths.resolved(path.removeprefix(self.tree), follow, self.link_target)

    def link_target(self, name: str) -> str | None:
        target = paths.link_target(self.tree + name)
        return None if target is None or target.startswith(f"{_MARK}/") else target.removeprefix(self.tree)

    def stand_in(self, place: str, real: str) -> None:
        posix.symlink(_MARK + real, place)

    def fill(self, place: str, real: str) -> None:
        """Gives the folder at `place` a stand-in for each entry of the `real` one. Links are copied as links."""
        for child in paths.children(real):
            target = paths.link_target(f"{real}/{child}")
            if target is None:
                self.stand_in(f"{place}/{child}", f"{real}/{child}")
            else:
                posix.symlink(self.tree + target if target.startswith("/") else target, f"{place}/{child}")

    def own(self, name: str, *, content: bool = True) -> None:
        """Makes `name` safe to change, if it exists. Without `content`, a file's copy is left empty."""
        for each in (*paths.ancestors(name), name):
            if original(self.tree + each) is not None:
                self._own_alone(self.tree + each, content)

    def _own_alone(self, place: str, content: bool) -> None:
        """Holds a lock against all threads and processes, so that no copy replaces a newer write."""
        lock = posix.open(self.tree, os.O_RDONLY)
        try:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if (real := original(place)) is not None:
                self._replace(place, real, content)
        finally:
            fcntl.flock(lock, fcntl.LOCK_UN)  # closing is not enough if a fork shares the descriptor
            posix.close(lock)

    def _replace(self, place: str, real: str, content: bool) -> None:
        if not paths.exists(real):
            posix.unlink(place)
            return
        status, draft = posix.stat(real), f"{self.tree}.draft-{posix.getpid()}"
        if stat.S_ISDIR(status.st_mode):
            posix.mkdir(draft)
            self.fill(draft, real)
            posix.chmod(draft, stat.S_IMODE(status.st_mode) | stat.S_IRWXU)
            posix.unlink(place)
        else:
            with BufferedWriter(FileIO(draft, "w")) as copy:
                if content and stat.S_ISREG(status.st_mode):
                    with FileIO(real) as source:
                        while chunk := source.read(_CHUNK_BYTES):
                            copy.write(chunk)
            posix.chmod(draft, stat.S_IMODE(status.st_mode) | stat.S_IWUSR)
        posix.utime(draft, ns=(status.st_atime_ns, status.st_mtime_ns))
        posix.rename(draft, place)
