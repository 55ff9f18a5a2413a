"""Mounting a world's tree over the whole disk, inside a new mount namespace.

Each folder of the disk gets an overlay, whose upper layer is that folder's place in the tree. So every write lands in
the tree. A Unix socket or a named pipe that is seen through an overlay is cut off from its server.

In a user namespace the kernel allows no overlay on a folder that has a mount below it, as the root has. Such a folder
is the tree's own, and each of its entries is mounted by itself.
"""

import os
import re
import stat
import struct
from contextlib import suppress

from replay.guard.libc import call
from replay.world import paths
from replay.world.base import World

_BIND, _RECURSIVE, _SLAVE, _DETACH = 0x1000, 0x4000, 1 << 19, 2
_MOUNT_SETATTR, _AT_FDCWD, _AT_RECURSIVE, _READ_ONLY = 442, -100, 0x8000, 1
_MAX_MOUNTED_ENTRIES = 300
"""A folder with a mount below it and more entries than this is read-only, unless the tree has something for it."""


def _mount(source: str, target: str, flags: int, kind: str = "", options: str = "") -> None:
    call("mount", os.fsencode(source), os.fsencode(target), kind.encode(), flags, options.encode())


def _bind(source: str, target: str, *, writable: bool) -> None:
    _mount(source, target, _BIND | _RECURSIVE)
    if not writable:
        settings = struct.pack("4Q", _READ_ONLY, 0, 0, 0)
        call("syscall", _MOUNT_SETATTR, _AT_FDCWD, os.fsencode(target), _AT_RECURSIVE, settings, len(settings))


def _has_entries(folder: str) -> bool:
    with os.scandir(folder) as entries:
        return next(entries, None) is not None


class Mounts:
    def __init__(self, world: World) -> None:
        self._world = world
        self._made = 0
        self._above_mounts: set[str] = set()
        self._automatic: set[str] = set()
        with open("/proc/self/mountinfo", "rb") as table:
            for line in table:
                point = os.fsdecode(re.sub(rb"\\([0-7]{3})", lambda code: bytes([int(code[1], 8)]), line.split()[4]))
                self._above_mounts.update(["", *paths.ancestors(point)])
                if b" - autofs " in line:
                    self._automatic.add(point)

    def build(self, binds: dict[str, str]) -> None:
        """Makes the world this process's root. `binds` gives names the real folders that they show."""
        world, root = self._world, f"{self._world.folder}/root"
        _mount("", "/", _SLAVE | _RECURSIVE)
        # The kernel objects to an upper layer inside one that is in use, so the inner ones are mounted first.
        stages = {name: self._new_folder() for name in sorted(world.grafts, reverse=True)}
        os.mkdir(root)
        for name, stage in {**stages, "": root}.items():
            _mount(world.tree + name, stage, _BIND)
            self._show_folder(world.today(name), name, stage)
        for name, source in [*sorted(stages.items()), *sorted(binds.items(), key=lambda bind: bind[0] == bind[1])]:
            _bind(source, root + name, writable=True)
        os.chdir(root)
        call("pivot_root", b".", b".")
        call("umount2", b".", _DETACH)
        os.chdir("/")

    def _new_folder(self) -> str:
        self._made += 1
        os.mkdir(folder := f"{self._world.folder}/{self._made}")
        return folder

    def _show_folder(self, real: str, name: str, target: str) -> None:
        """Shows the `real` folder at `target`, under what the tree has for `name`."""
        needed = bool(paths.children(target))
        if real in ("/proc", "/sys") or (real in self._automatic and not needed):
            _bind(real, target, writable=real == "/proc")
        elif real == "/dev":
            self._show_devices(target)
        elif real in self._above_mounts:
            children = paths.children(real)
            if real and len(children) > _MAX_MOUNTED_ENTRIES and not needed:
                _bind(real, target, writable=False)
                return
            for child in children:
                self._show(f"{real}/{child}", f"{name}/{child}", f"{target}/{child}")
        elif os.access(real, os.X_OK) and (not os.access(real, os.R_OK) or _has_entries(real)):
            try:
                self._overlay(real, self._world.tree + name, target)
            except OSError:  # some file systems can't lie under an overlay
                if needed:
                    raise
                _bind(real, target, writable=False)

    def _show(self, real: str, name: str, target: str) -> None:
        try:
            mode = os.lstat(real).st_mode
        except OSError:
            return
        if name in self._world.grafts:
            return
        if paths.exists(target) and not paths.is_folder(target):  # the tree has a file, or a mark that there is none
            if stat.S_ISCHR(os.lstat(target).st_mode):
                os.unlink(target)
        elif stat.S_ISDIR(mode):
            with suppress(FileExistsError):
                os.mkdir(target)
                os.chmod(target, stat.S_IMODE(mode) | stat.S_IRWXU)
            self._show_folder(real, name, target)
        elif stat.S_ISLNK(mode) and not paths.exists(target):
            os.symlink(os.readlink(real), target)
        elif stat.S_ISREG(mode) and not paths.exists(target):
            os.mknod(target)
            _bind(real, target, writable=False)

    def _show_devices(self, target: str) -> None:
        self._show("/dev/shm", "/dev/shm", f"{target}/shm")
        for child in paths.children("/dev"):
            real, place = f"/dev/{child}", f"{target}/{child}"
            if not paths.is_harmless_device(real):
                continue
            link = "pts/ptmx" if child == "ptmx" else paths.link_target(real)
            if link is not None:
                os.symlink(link, place)
            elif child == "pts":  # the study gets terminals of its own, and can't write to the user's
                os.mkdir(place)
                _mount("devpts", place, 0, "devpts", "ptmxmode=0666")
            else:
                (os.mkdir if paths.is_folder(real) else os.mknod)(place)
                _bind(real, place, writable=True)

    def _overlay(self, lower: str, upper: str, target: str) -> None:
        """The layers are named by descriptor, since a comma or a colon in a path would break the options."""
        layers = {"lowerdir": lower, "upperdir": upper, "workdir": self._new_folder()}
        handles = {key: os.open(path, os.O_PATH) for key, path in layers.items()}
        try:
            options = [f"{key}=/proc/self/fd/{handle}" for key, handle in handles.items()]
            _mount("overlay", target, 0, "overlay", ",".join([*options, "userxattr", "index=off", "volatile"]))
        finally:
            for handle in handles.values():
                os.close(handle)
