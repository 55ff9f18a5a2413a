"""The study's view of the disk in a replay: the real files, with its own changes laid over them.

    PROJECT/name  ->  SCRATCH/name
    /other/name   ->  HOME/outside/other/name
    HOME/tree/name -> /name, except for SCRATCH, which lies there: `..` leads where it would from the project
    deleted       ->  a mark under HOME/removed

All of the state is in those folders, so every process of the study has the same view.
"""

import fcntl
import os
import posix
import stat
import sys
from collections.abc import Callable
from io import BufferedWriter, FileIO
from os.path import normpath
from typing import Literal

from ledger.tap.position import MUTED, at
from replay.guard import places
from replay.guard.places import exists, is_folder, under

Content = Literal["copy", "empty", "none"]
TREE = "tree"
_MARK = "/.sealtrail-removed"
_CHUNK_BYTES = 1 << 20


class Overlay:
    def __init__(
        self, project: str, scratch: str, home: str, redirected: Callable[[str], None] = lambda path: None
    ) -> None:
        self.project, self.scratch, self.home = map(places.resolved, (project, scratch, home))
        self._tree = f"{self.home}/{TREE}"
        self._redirected = redirected
        self._folders = {"": "", normpath(project): self.project}
        names = posix.listdir(self.project) if posix.access(self.project, os.R_OK) else []
        self._environments = tuple(
            f"{path}/"
            for path in (places.resolved(sys.prefix), *(f"{self.project}/{name}" for name in names))
            if path.startswith(f"{self.project}/") and (exists(f"{path}/pyvenv.cfg") or exists(f"{path}/conda-meta"))
        )

    def name(self, path: str) -> str:
        """The one name of an absolute path, under which the other methods know it."""
        plain = normpath(path)
        if under(plain, self.scratch):
            return plain
        if under(path, self.scratch) and not under(plain, self.home):  # it climbs out with `..`
            plain = normpath(self.project + path[len(self.scratch) :])
        elif plain.startswith(f"{self._tree}/"):
            plain = plain[len(self._tree) :]
        if under(plain, self.home) or plain.startswith(("/dev/", "/proc/")):
            return plain
        folder, _, last = plain.rpartition("/")
        return self._folders.get(plain) or f"{self._folder(folder)}/{last}"

    def _folder(self, path: str) -> str:
        # Links outside can't change during a replay, so they are followed once.
        if path not in self._folders:
            parent, _, last = path.rpartition("/")
            parent = self._folder(parent)
            ours = under(parent, self.home) or under(parent, self.project)
            joined = f"{parent}/{last}"
            self._folders[path] = joined if ours else places.resolved(joined, known=parent).rstrip("/")
        return self._folders[path]

    def in_project(self, name: str) -> bool:
        return (
            under(name, self.project) and not under(name, self.home) and not f"{name}/".startswith(self._environments)
        )

    def twin(self, name: str) -> str:
        """Where changes to `name` go."""
        if under(name, self.home):
            return name
        if self.in_project(name):
            return self.scratch + name[len(self.project) :]
        return f"{self.home}/outside{name}"

    def locate(self, name: str) -> str:
        """Where to read `name`."""
        twin = self.twin(name)
        if twin == name or self._hidden(name):
            return twin
        if not exists(twin):
            return name
        return name if self._merged(name, twin) else twin

    def _merged(self, name: str, twin: str) -> bool:
        return is_folder(twin) and not self.in_project(name) and is_folder(name, follow=True)

    def entries(self, name: str) -> list[os.DirEntry[str]] | None:
        """The entries of a folder, or None if the real folder has the same ones."""
        twin = self.twin(name)
        if twin == name:
            return None
        place = self.locate(name)
        if place == name and not exists(twin) and not exists(f"{self.home}/removed{name}"):
            return None
        found = {entry.name: entry for entry in posix.scandir(place) if place == twin or not self._hidden(entry.path)}
        if place != twin and exists(twin):
            for entry in posix.scandir(twin):
                if entry.name not in found or not self._merged(found[entry.name].path, entry.path):
                    found[entry.name] = entry
        return list(found.values())

    def _hidden(self, name: str) -> bool:
        return exists(f"{self.home}/removed{name}{_MARK}")

    def hide(self, name: str) -> None:
        """Make the real file or folder look absent, as after the study deleted it."""
        if under(name, self.scratch):
            name = self.project + name[len(self.scratch) :]
        if under(name, self.home) or not exists(name):
            return
        places.make_folders(f"{self.home}/removed{name}{_MARK}")
        if is_folder(name):
            for child in posix.listdir(name):
                self.hide(f"{name}/{child}")

    def claim(self, name: str, content: Content, follow: bool = True) -> str:
        """Make a place where `name` may be changed, starting from a copy, an empty file or nothing."""
        if places.keeps_nothing(name):
            return name
        twin = self.detach(self.twin(name), follow, content)
        if under(name, self.home):
            return twin
        parent = name.rpartition("/")[0]
        # A folder outside the project may exist only on the machine that made the recording.
        if exists(self.locate(parent)) if self.in_project(name) else not self._hidden(parent):
            places.make_folders(twin.rpartition("/")[0])
        if content != "none" and not exists(twin) and exists(name) and not self._hidden(name):

            def copy_once() -> None:
                if not exists(twin):
                    self._copy(name, twin, content, follow)

            self._locked(copy_once)
        self._redirected(name)
        return twin

    def claim_tree(self, name: str) -> str:
        """Claim a file, or a folder with all that is in it, in order to move it."""
        twin = self.claim(name, "copy", follow=False)
        if twin != name and is_folder(twin) and is_folder(name) and not self.in_project(name):
            for entry in self.entries(name) or ():
                self.claim_tree(f"{name}/{entry.name}")
        return twin

    def detach(self, path: str, follow: bool, content: Content = "copy", links: int = 0) -> str:
        """Replace each link on a path in `home` that would carry a write out of it."""
        reached = self.home
        parts = path[len(reached) + 1 :].split("/")
        for index, part in enumerate(parts, start=1):
            reached = f"{reached}/{part}"
            if (index == len(parts) and not follow) or places.link_target(reached) is None:
                continue
            if links == places.MAX_LINKS:
                break
            target = self.name(os.path.join(os.path.dirname(reached), places.link_target(reached) or part))
            if places.keeps_nothing(target):
                break
            twin = self.twin(target)
            if twin == target or (twin != reached and exists(twin) and not self._merged(target, twin)):
                if twin != target:
                    self._locked(self._repoint, reached, twin)
                self.detach("/".join([twin, *parts[index:]]), follow, content, links + 1)
                break
            self._locked(self._replace_link, reached, content)
        return path

    def _repoint(self, link: str, target: str) -> None:
        posix.symlink(target, self._draft())
        posix.rename(self._draft(), link)

    def _replace_link(self, link: str, content: Content) -> None:
        if places.link_target(link) is None:  # another thread or process was first
            return
        real = places.resolved(link)
        if is_folder(real):
            posix.mkdir(self._draft())
            for child in posix.listdir(real):
                posix.symlink(f"{real}/{child}", f"{self._draft()}/{child}")
            posix.unlink(link)
            posix.rename(self._draft(), link)
        elif exists(real):
            self._copy(real, link, content, follow=True)
        else:
            posix.unlink(link)
        if not real.endswith(link.removeprefix(self.scratch)):  # not just a stand-in for a large file
            self._redirected(real)

    def _copy(self, real: str, twin: str, content: Content, follow: bool) -> None:
        target = places.link_target(real)
        if target is not None and not (follow and posix.access(real, os.F_OK)):
            if not follow:
                posix.symlink(os.path.join(os.path.dirname(real), target), twin)
            return
        status = posix.stat(real)
        if stat.S_ISDIR(status.st_mode):
            places.make_folders(twin)
            return
        draft = self._draft()
        with BufferedWriter(FileIO(draft, "w")) as copy:
            if content == "copy" and stat.S_ISREG(status.st_mode):
                with at(MUTED), FileIO(real) as original:
                    while chunk := original.read(_CHUNK_BYTES):
                        copy.write(chunk)
        posix.chmod(draft, stat.S_IMODE(status.st_mode) | stat.S_IWUSR)
        posix.utime(draft, ns=(status.st_atime_ns, status.st_mtime_ns))
        posix.rename(draft, twin)

    def _draft(self) -> str:
        return f"{self.home}/.draft-{posix.getpid()}"

    def _locked(self, job: Callable[..., object], *args: str) -> None:
        """Run `job` alone among all threads and processes, so that no copy replaces a newer write."""
        handle = posix.open(self.home, os.O_RDONLY)
        try:
            fcntl.flock(handle, fcntl.LOCK_EX)
            job(*args)
        finally:
            fcntl.flock(handle, fcntl.LOCK_UN)  # closing is not enough if a fork shares the handle
            posix.close(handle)
