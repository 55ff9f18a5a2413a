"""Replacements for Python's file functions that send each path through the overlay.

pathlib, shutil, tempfile, glob and `os.path` are built on these, so they follow.
"""

import _sqlite3
import builtins
import errno
import io
import os
import posix
import sys
from collections.abc import Callable
from typing import Any

from ledger.tap.ambient.folders import Listing
from ledger.tap.hooks import replace
from replay.guard import places
from replay.guard.databases import database_file, with_file
from replay.guard.overlay import Content, Overlay
from replay.guard.places import exists, is_folder

Function = Callable[..., Any]
WRITE_FLAGS = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
_MODE_FLAGS = {"w": os.O_CREAT | os.O_TRUNC, "a": os.O_CREAT, "x": os.O_CREAT | os.O_EXCL, "+": os.O_RDWR}
_READERS = ("stat", "lstat", "access", "readlink", "chdir", "statvfs", "listxattr", "getxattr")
_CHANGERS = ("chmod", "chown", "utime", "truncate", "setxattr", "removexattr", "chflags")


def _error(code: int, name: str) -> OSError:
    return OSError(code, os.strerror(code), name)


class Entry:
    """A folder entry under the path that the caller asked for, wherever it is kept."""

    def __init__(self, kept: os.DirEntry[str], folder: Any) -> None:
        self._kept = kept
        self.name = os.fsencode(kept.name) if isinstance(folder, bytes) else kept.name
        self.path = os.path.join(folder, self.name)

    def __fspath__(self) -> Any:
        return self.path

    def __getattr__(self, name: str) -> Any:
        return getattr(self._kept, name)


class Redirector:
    """Each public method takes the original function, then that function's own arguments."""

    def __init__(self, overlay: Overlay) -> None:
        self._overlay = overlay

    def _aim(self, path: Any, dir_fd: int | None, place: Callable[[str], str]) -> Any:
        """The path to use in place of `path`: the very same object if it needn't move."""
        try:
            text = os.fsdecode(path)
            asked = places.anchored(text, dir_fd)
        except (TypeError, OSError):  # a descriptor, or something for the original function to refuse
            return path
        if not text or "\0" in text:
            return path
        name = self._overlay.name(asked)
        aimed = place(name)
        if aimed == name:
            home = self._overlay.home
            if name == asked or not places.under(asked, home) or name == os.path.normpath(asked):
                return path
        return os.fsencode(aimed) if isinstance(os.fspath(path), bytes) else aimed

    def _call(self, original: Function, path: Any, aimed: Any, args: Any, options: Any) -> Any:
        if aimed is path:
            return original(path, *args, **options)
        try:
            return original(aimed, *args, **options)
        except OSError as error:
            if error.filename == aimed:
                error.filename = os.fspath(path)
            raise

    def _through(self, place: Callable[[str], str], original: Function, path: Any, args: Any, options: Any) -> Any:
        return self._call(original, path, self._aim(path, options.get("dir_fd"), place), args, options)

    def _new(self, name: str) -> str:
        """The place for something that must not exist yet. For the project, the scratch copy decides."""
        overlay = self._overlay
        outside = overlay.twin(name) != name and not overlay.in_project(name)
        if outside and exists(overlay.locate(name)):
            raise _error(errno.EEXIST, name)
        return overlay.claim(name, "none", follow=False)

    def _existing(self, name: str, content: Content = "copy", follow: bool = True) -> str:
        """The place for something that must exist. If it doesn't, the original function will say so."""
        overlay = self._overlay
        return overlay.claim(name, content, follow) if exists(overlay.locate(name)) else overlay.twin(name)

    def _opened(self, name: str, flags: int) -> str:
        overlay = self._overlay
        if places.keeps_nothing(name):
            return name
        if flags & os.O_EXCL and flags & os.O_CREAT:
            return self._new(name)
        if is_folder(overlay.locate(name), follow=True):  # tempfile names the folder of a nameless file
            twin = overlay.twin(name)
            places.make_folders(twin)
            return twin
        content: Content = "empty" if flags & os.O_TRUNC else "copy"
        if not flags & os.O_CREAT:
            return self._existing(name, content)
        # A project file that the scratch copy lacks came after the revision began: don't append to it.
        fresh = overlay.in_project(name) and not exists(overlay.twin(name))
        return overlay.claim(name, "none" if fresh else content)

    def _opener(self, flags: int) -> Callable[[str], str]:
        return (lambda name: self._opened(name, flags)) if flags & WRITE_FLAGS else self._overlay.locate

    def open(self, original: Function, /, file: Any, mode: Any = "r", *args: Any, **options: Any) -> Any:
        flags = 0
        if isinstance(mode, str):
            for letter in mode:
                flags |= _MODE_FLAGS.get(letter, 0)
        aimed = self._aim(file, None, self._opener(flags))
        opened = self._call(original, file, aimed, (mode, *args), options)
        if aimed is not file:
            binary = getattr(opened, "buffer", opened)
            getattr(binary, "raw", binary).name = os.fspath(file)
        return opened

    def os_open(self, original: Function, /, path: Any, flags: int, *args: Any, **options: Any) -> Any:
        if options.get("dir_fd") is not None and flags & WRITE_FLAGS:  # the audit event omits dir_fd
            path = places.anchored(os.fsdecode(path), options["dir_fd"])
        return self._through(self._opener(flags), original, path, (flags, *args), options)

    def read(self, original: Function, /, path: Any = None, *args: Any, **options: Any) -> Any:
        return self._through(self._overlay.locate, original, path, args, options)

    def change(self, original: Function, /, path: Any, *args: Any, **options: Any) -> Any:
        follow = options.get("follow_symlinks", True)
        return self._through(lambda name: self._existing(name, follow=follow), original, path, args, options)

    def make(self, original: Function, /, path: Any, *args: Any, **options: Any) -> Any:
        return self._through(self._new, original, path, args, options)

    def _vacant(self, name: str) -> None:
        if is_folder(self._overlay.locate(name)) and self._overlay.twin(name) != name:
            entries = self._overlay.entries(name)
            if os.listdir(name) if entries is None else entries:
                raise _error(errno.ENOTEMPTY, name)

    def remove(self, original: Function, /, path: Any, **options: Any) -> None:
        gone = []

        def place(name: str) -> str:
            gone.append(name)
            if original.__name__ != "rmdir":
                return self._existing(name, "empty", follow=False)
            self._vacant(name)
            return self._existing(name, follow=False)

        self._through(place, original, path, (), options)
        for name in gone:
            self._overlay.hide(name)

    def rename(self, original: Function, /, src: Any, dst: Any, **options: Any) -> None:
        gone = []

        def source(name: str) -> str:
            gone.append(name)
            overlay = self._overlay
            return overlay.claim_tree(name) if exists(overlay.locate(name)) else overlay.twin(name)

        def destination(name: str) -> str:
            self._vacant(name)
            return self._overlay.claim(name, "none", follow=False)

        aimed = self._aim(src, options.get("src_dir_fd"), source)
        self._call(original, src, aimed, [self._aim(dst, options.get("dst_dir_fd"), destination)], options)
        for name in gone:
            self._overlay.hide(name)

    def link(self, original: Function, /, src: Any, dst: Any, **options: Any) -> None:
        # A hard link to the real file would let later writes through, so it is made to a copy.
        aimed = self._aim(src, options.get("src_dir_fd"), self._existing)
        self._call(original, src, aimed, [self._aim(dst, options.get("dst_dir_fd"), self._new)], options)

    def symlink(self, original: Function, /, src: Any, dst: Any, *args: Any, **options: Any) -> None:
        if os.path.isabs(src):
            src = self._aim(src, None, self._overlay.locate)
        original(src, self._aim(dst, options.get("dir_fd"), self._new), *args, **options)

    def _entries(self, path: Any) -> list[Entry] | None:
        if isinstance(path, int):
            folder, asked = "", places.path_of(path)
        else:
            folder = "." if path is None else os.fspath(path)
            asked = places.anchored(os.fsdecode(folder))
        try:
            entries = self._overlay.entries(self._overlay.name(asked))
            if entries is None and self._aim(path, None, self._overlay.locate) is not path:
                entries = list(posix.scandir(self._overlay.name(asked)))
        except OSError as error:
            error.filename = folder
            raise
        return None if entries is None else [Entry(entry, folder) for entry in entries]

    def listdir(self, original: Function, /, path: Any = None) -> Any:
        entries = self._entries(path)
        return original(path) if entries is None else [entry.name for entry in entries]

    def scandir(self, original: Function, /, path: Any = None) -> Any:
        entries = self._entries(path)
        return original(path) if entries is None else Listing(entries)

    def connect(self, original: Function, /, database: Any, *args: Any, **options: Any) -> Any:
        def writable(name: str) -> str:
            log = f"{name}-wal"  # holds commits that the main file lacks
            if not exists(self._overlay.twin(name)) and exists(self._overlay.locate(log)):
                self._opened(log, os.O_CREAT)
            return self._opened(name, os.O_CREAT)

        if found := database_file(os.fsdecode(database)):
            path, writes = found
            aimed = self._aim(path, None, writable if writes else self._overlay.locate)
            if aimed is not path:
                database = with_file(os.fsdecode(database), aimed)
        return original(database, *args, **options)


def redirect(overlay: Overlay) -> None:
    to = Redirector(overlay)
    methods: dict[tuple[str, ...], Function] = {
        _READERS: to.read,
        _CHANGERS: to.change,
        ("open",): to.os_open,
        ("mkdir", "mkfifo", "mknod"): to.make,
        ("remove", "unlink", "rmdir"): to.remove,
        ("rename", "replace"): to.rename,
        ("link",): to.link,
        ("symlink",): to.symlink,
        ("listdir",): to.listdir,
        ("scandir",): to.scandir,
    }
    for names, method in methods.items():
        for name in names:
            replace(os, name, method)
    shared = builtins.open is io.open
    opener = replace(builtins, "open", to.open)
    if shared:
        io.open = opener
    else:
        replace(io, "open", to.open)
    for module in (_sqlite3, sys.modules.get("sqlite3.dbapi2"), sys.modules.get("sqlite3")):
        replace(module, "connect", to.connect)
