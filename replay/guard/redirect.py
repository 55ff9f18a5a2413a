"""Where there are no mounts: replacements for Python's file functions that send each path into the mirror.

pathlib, shutil, tempfile, glob and `os.path` are built on these, so they follow.
"""

import _sqlite3
import builtins
import fcntl
import io
import os
import posix
import sys
from collections.abc import Callable
from typing import Any, Literal

from ledger.tap.ambient.folders import Listing
from ledger.tap.frames import installed
from ledger.tap.hooks import when_imported
from ledger.tap.wrappers import replace
from ledger.watch.databases import database_file
from replay.world import paths
from replay.world.mirror import Mirror, original

Function = Callable[..., Any]
Use = Literal["read", "look", "change", "overwrite", "entry"]
"""What a function does with a path. "look" reads a link itself, and "entry" makes, moves or deletes the name itself."""

WRITE_FLAGS = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
_USES: dict[Use, tuple[str, ...]] = {
    "read": ("stat", "access", "statvfs", "listxattr", "getxattr", "listdir"),
    "look": ("lstat", "readlink"),
    "change": ("chdir", "chmod", "chown", "utime", "truncate", "setxattr", "removexattr", "chflags"),
    "entry": ("mkdir", "mkfifo", "mknod", "remove", "unlink", "rmdir"),
}


def anchored(path: str | int, dir_fd: int | None = None) -> str:
    """The absolute form of a path or a descriptor, with its `..` and links left as they are."""
    if isinstance(path, int):
        if sys.platform == "darwin":
            return os.fsdecode(fcntl.fcntl(path, fcntl.F_GETPATH, bytes(1024)).rstrip(b"\0"))
        else:
            return posix.readlink(f"/proc/self/fd/{path}")
    if path.startswith("/"):
        return path
    return f"{posix.getcwd() if dir_fd is None or dir_fd < 0 else anchored(dir_fd)}/{path}"


class _Entry:
    """A folder's entry under the path that the caller asked for. A stand-in passes for what it stands in for."""

    def __init__(self, kept: os.DirEntry[Any], folder: Any, place: str) -> None:
        self._kept, self.name = kept, kept.name
        self.path = kept.name if isinstance(folder, int) else os.path.join(folder, kept.name)
        self._stands_in = kept.is_symlink() and original(f"{place}/{os.fsdecode(kept.name)}") is not None

    def __fspath__(self) -> Any:
        return self.path

    def is_symlink(self) -> bool:
        return self._kept.is_symlink() and not self._stands_in

    def __getattr__(self, name: str) -> Any:
        method = getattr(self._kept, name)
        return (lambda **_: method()) if self._stands_in and callable(method) else method


class _Redirector:
    """Each public method takes the original function, and then that function's own arguments."""

    def __init__(self, mirror: Mirror, shared: str) -> None:
        self._mirror = mirror
        self._real = ("/dev/", "/proc/", "/sys/", f"{shared}/")

    def _aim(self, path: Any, use: Use, dir_fd: int | None = None) -> Any:
        """The path to use in place of `path`. It is the very same object if it needn't change."""
        try:
            text = os.fsdecode(path)
            asked = anchored(text, dir_fd)
        except (TypeError, OSError):  # a descriptor, or something that the original function will refuse
            return path
        if not text or "\0" in text or asked.startswith(self._real) or (use in ("read", "look") and installed(asked)):
            return path
        mirror = self._mirror
        name = mirror.name(asked, follow=use not in ("look", "entry"))
        if name.startswith(self._real):
            return path
        place = mirror.tree + name
        if use == "look":
            place = original(place) or place
        elif use == "entry":
            mirror.own(name if paths.is_folder(place, follow=True) else paths.parent(name))
        elif use != "read":
            mirror.own(name, content=use == "change")
        if place == os.path.normpath(asked):
            return path
        return os.fsencode(place) if isinstance(os.fspath(path), bytes) else place

    def _call(self, function: Function, path: Any, aimed: Any, /, *arguments: Any, **options: Any) -> Any:
        try:
            return function(aimed, *arguments, **options)
        except OSError as error:
            if aimed is not path and error.filename == aimed:
                error.filename = os.fspath(path)
            raise

    def using(self, use: Use) -> Function:
        def method(function: Function, /, path: Any = None, *arguments: Any, **options: Any) -> Any:
            how = "look" if use == "read" and options.get("follow_symlinks") is False else use
            return self._call(function, path, self._aim(path, how, options.get("dir_fd")), *arguments, **options)

        return method

    def open(self, function: Function, /, file: Any, mode: Any = "r", *arguments: Any, **options: Any) -> Any:
        use: Use = "overwrite" if "w" in str(mode) else "change" if set(str(mode)) & set("ax+") else "read"
        return self._call(function, file, self._aim(file, use), mode, *arguments, **options)

    def os_open(self, function: Function, /, path: Any, flags: int, *arguments: Any, **options: Any) -> Any:
        """A folder that is opened is owned, so that the names relative to its descriptor are in the mirror too."""
        dir_fd = options.get("dir_fd")
        use: Use = "overwrite" if flags & os.O_TRUNC else "change" if flags & WRITE_FLAGS else "read"
        if dir_fd is not None:  # the audit event leaves dir_fd out
            path = anchored(os.fsdecode(path), dir_fd)
        if use == "read" and os.path.isdir(path):
            use = "change"
        return self._call(function, path, self._aim(path, use), flags, *arguments, **options)

    def pair(self, use: Use) -> Function:
        def method(function: Function, /, src: Any, dst: Any, **options: Any) -> Any:
            source = self._aim(src, use, options.get("src_dir_fd"))
            return self._call(function, src, source, self._aim(dst, "entry", options.get("dst_dir_fd")), **options)

        return method

    def symlink(self, function: Function, /, src: Any, dst: Any, *arguments: Any, **options: Any) -> None:
        target = self._aim(src, "read") if os.path.isabs(src) else src
        function(target, self._aim(dst, "entry", options.get("dir_fd")), *arguments, **options)

    def scandir(self, function: Function, /, path: Any = None) -> Any:
        folder = "." if path is None else path if isinstance(path, int) else os.fspath(path)
        aimed = self._aim(folder, "read")
        with self._call(function, folder, aimed) as entries:
            place = anchored(aimed if isinstance(aimed, int) else os.fsdecode(aimed))
            plain = aimed is folder
            return Listing([e if plain and not e.is_symlink() else _Entry(e, folder, place) for e in entries])

    def connect(self, function: Function, /, database: Any, *arguments: Any, **options: Any) -> Any:
        if found := database_file(text := os.fsdecode(database)):
            for suffix in ("-wal", "-shm"):  # the log holds commits that the main file lacks
                self._aim(found[0] + suffix, "change")
            database = self._aim(found[0], "change" if found[1] else "read")
            if text.startswith("file:"):
                from urllib.parse import quote

                database = f"file:{quote(os.fsencode(database))}?{text.partition('?')[2]}"
        return function(database, *arguments, **options)

    def patch_arrow(self, arrow: Any) -> None:
        """Arrow opens its files in C. pandas reads and writes Parquet through this class, or `pyarrow.parquet`."""
        base, aim = arrow.OSFile, self._aim_local

        class OSFile(base):  # type: ignore[misc, valid-type]
            def __new__(cls, path: Any, mode: str = "r", *arguments: Any, **options: Any) -> Any:
                return base.__new__(cls, aim(path, "read" if "r" in mode else "change"), mode, *arguments, **options)

        arrow.OSFile = OSFile

    def patch_parquet(self, parquet: Any) -> None:
        def write(function: Function, /, table: Any, where: Any, *arguments: Any, **options: Any) -> Any:
            return function(table, self._aim_local(where, "overwrite"), *arguments, **options)

        def read(function: Function, /, source: Any, *arguments: Any, **options: Any) -> Any:
            return function(self._aim_local(source, "read"), *arguments, **options)

        replace(parquet, "write_table", write)
        replace(parquet, "read_table", read)

    def _aim_local(self, given: Any, use: Use) -> Any:
        return self._aim(given, use) if isinstance(given, str | os.PathLike) and os.path.isabs(given) else given


def redirect(mirror: Mirror, shared: str, project: str) -> None:
    to = _Redirector(mirror, shared)
    methods = {name: to.using(use) for use, names in _USES.items() for name in names}
    methods |= {"open": to.os_open, "scandir": to.scandir, "symlink": to.symlink}
    # A hard link to the real file would let later writes through, so it is made to a copy.
    methods |= {"rename": to.pair("entry"), "replace": to.pair("entry"), "link": to.pair("change")}
    for name, method in methods.items():
        replace(os, name, method)
    same = builtins.open is io.open
    opener = replace(builtins, "open", to.open)
    if same:
        io.open = opener
    else:
        replace(io, "open", to.open)
    for module in (_sqlite3, sys.modules.get("sqlite3.dbapi2"), sys.modules.get("sqlite3")):
        replace(module, "connect", to.connect)
    when_imported("pyarrow", to.patch_arrow)
    when_imported("pyarrow.parquet", to.patch_parquet)
    _import_from_mirror(mirror, project)


def _import_from_mirror(mirror: Mirror, project: str) -> None:
    """The import system doesn't go through the functions of `os`, and an editable install names the real project."""
    find_files = sys.path_hooks[-1]

    def find_in_project(path: str) -> Any:
        if installed(path) or not paths.under(place := mirror.tree + mirror.name(anchored(path)), project):
            raise ImportError(path)
        return find_files(place)

    sys.path_hooks.insert(0, find_in_project)
    for path in [path for path in sys.path_importer_cache if not installed(f"{path}/")]:
        del sys.path_importer_cache[path]
