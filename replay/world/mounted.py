"""The world where the kernel allows mounts: every program sees the recorded paths, and no file is laid out for it."""

import os
import shutil
import stat
from contextlib import suppress
from pathlib import Path

from replay.guard.namespaces import Namespaces
from replay.world import paths
from replay.world.base import World
from replay.world.mounts import Mounts


class MountedWorld(World):
    """Its methods raise OSError where the system turns out not to allow what they need."""

    def __init__(self, folder: str, namespaces: Namespaces) -> None:
        super().__init__(folder)
        self._namespaces = namespaces
        self._root: int | None = None

    def _link_target(self, name: str) -> str | None:
        if self._root is not None:
            return paths.link_target(f"/proc/self/fd/{self._root}{name}")
        return paths.link_target(self.tree + name if paths.exists(self.tree + name) else self.today(name))

    def _own_folder(self, name: str) -> None:
        os.mkdir(place := self.vacate(name))
        if paths.is_folder(self.today(name)):
            os.chmod(place, stat.S_IMODE(os.stat(self.today(name)).st_mode) | stat.S_IRWXU)

    def graft(self, name: str, today: str) -> None:
        super().graft(name, today)
        self.make_folder(name)

    def remove(self, name: str) -> None:
        if paths.exists(self.today(name)) and not any(map(self._is_removed, paths.ancestors(name))):
            os.mknod(self.vacate(name), stat.S_IFCHR, 0)  # this is how an overlay marks a deleted file
        elif paths.exists(self.tree + name):
            self.vacate(name)

    def _is_removed(self, name: str) -> bool:
        return Path(self.tree + name).is_char_device()

    def link(self, name: str, real: str) -> None:
        if self.today(real) == real:
            os.symlink(real, self.vacate(name))
        else:  # a graft covers it
            shutil.copy2(real, self.vacate(name))

    def place(self, name: str) -> str:
        return f"/proc/self/fd/{self._root}{self.resolve(name)}"

    def open(self, project: str, shared: str) -> None:
        binds = {shared: shared}
        today = self.today(project)
        if not paths.under(today, project) and not paths.under(project, today) and self.today(today) == today:
            binds[today] = f"{self.folder}/root{project}"  # an editable install still points there
        for name in binds:
            self.make_folder(name)
        self._root = self._namespaces.add_mounts(lambda: Mounts(self).build(binds))
        super().open(project, shared)

    def close(self) -> None:
        if self._root is not None:
            with suppress(OSError):
                os.close(self._root)
