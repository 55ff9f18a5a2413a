"""The world where there are no mounts: the study runs inside a `Mirror`, and is given paths that lead into it."""

import os
from collections.abc import Sequence

from replay.world import paths
from replay.world.base import World
from replay.world.mirror import Mirror, original
from seals.paths import skipped

MAX_COPIED_BYTES = 1 << 20
MAX_COPIED_TOTAL = 256 << 20
MAX_SPREAD_ENTRIES = 5000
"""Past these limits, a project's file or folder stays a stand-in. Other programs than Python see those as links."""


class MirroredWorld(World):
    def __init__(self, folder: str) -> None:
        super().__init__(folder)
        self.prefix = self.tree
        self._mirror = Mirror(self.tree)
        self._mirror.fill(self.tree, "")

    def _link_target(self, name: str) -> str | None:
        return self._mirror.link_target(name)

    def _own_folder(self, name: str) -> None:
        if original(self.tree + name) is not None and paths.is_folder(self.tree + name, follow=True):
            self._mirror.own(name)
        else:
            os.mkdir(self.vacate(name))

    def graft(self, name: str, today: str) -> None:
        super().graft(name, today)
        self.link(name, today)

    def remove(self, name: str) -> None:
        if paths.exists(self.tree + name):
            self.vacate(name)

    def link(self, name: str, real: str) -> None:
        self._mirror.stand_in(self.vacate(name), real)

    def place(self, name: str) -> str:
        return self.tree + self.resolve(name)

    def spread(self, folder: str, needed: Sequence[str]) -> None:
        """Python follows a link to its script, and `find` and `cp -r` follow none. So small files become copies."""
        room_bytes, room = MAX_COPIED_TOTAL, MAX_SPREAD_ENTRIES
        names = [*needed, folder]
        for name in names:
            if paths.is_folder(self.tree + name, follow=True):
                children = paths.children(self.tree + name)
                if name == folder or len(children) <= room:
                    self.make_folder(name)
                    room -= len(children)
                    names += [f"{name}/{child}" for child in children if self._spreads(name, child)]
            elif os.path.isfile(self.tree + name) and os.access(self.tree + name, os.R_OK):
                size = 0 if name.endswith(".py") else os.path.getsize(self.tree + name)
                if size <= min(MAX_COPIED_BYTES, room_bytes):
                    room_bytes -= size
                    self._mirror.own(name)

    def _spreads(self, folder: str, child: str) -> bool:
        name = f"{folder}/{child}"
        return not (self._link_target(name) or skipped(self.tree + folder, child) or self.today(name) == self.folder)

    def open(self, project: str, shared: str) -> None:
        today = self.today(project)
        if not paths.under(today, project) and not paths.under(project, today) and self.today(today) == today:
            os.symlink(self.tree + project, self.vacate(today))  # an editable install still points there
        super().open(project, shared)
