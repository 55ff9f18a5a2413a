"""Where a path really leads. Uses `posix` directly, because the guard replaces the functions in `os`."""

import fcntl
import os
import posix
import stat
import sys

# Prefixes of what may be opened for writing and keeps nothing: sinks, terminals and GPUs.
DEVICES = tuple(
    f"/dev/{name}"
    for name in (
        *("null", "zero", "full", "random", "urandom"),
        *("stdin", "stdout", "stderr", "fd", "tty", "pts", "ptmx"),
        *("nvidia", "dri", "kfd", "dxg"),
    )
)
MAX_LINKS = 40


def under(path: str, folder: str) -> bool:
    """Whether `path` is `folder` or inside it, by name alone."""
    return path.startswith(folder) and path[len(folder) : len(folder) + 1] in ("", "/")


def keeps_nothing(path: str) -> bool:
    """Whether it is a device, or the nameless memory that multiprocessing shares."""
    return path.startswith(DEVICES) or path.startswith("/dev/shm/pym-")


def exists(path: str) -> bool:
    return posix.access(path, os.F_OK, follow_symlinks=False)


def is_folder(path: str, follow: bool = False) -> bool:
    try:
        return stat.S_ISDIR(posix.stat(path, follow_symlinks=follow).st_mode)
    except OSError:
        return False


def link_target(path: str) -> str | None:
    try:
        return posix.readlink(path)
    except OSError:
        return None


def path_of(descriptor: int) -> str:
    if sys.platform == "darwin":
        return os.fsdecode(fcntl.fcntl(descriptor, fcntl.F_GETPATH, bytes(1024)).rstrip(b"\0"))
    else:
        return posix.readlink(f"/proc/self/fd/{descriptor}")


def anchored(path: str, dir_fd: int | None = None) -> str:
    """The path from the root, with its `..` and links left as they are."""
    if path.startswith("/"):
        return path
    folder = posix.getcwd() if dir_fd is None or dir_fd < 0 else path_of(dir_fd)
    return f"{folder.rstrip('/')}/{path}"


def resolved(path: str, follow: bool = True, known: str = "") -> str:
    """Where the kernel would take an absolute path. `known` is a folder with no link in its name."""
    reached = known if under(path, known) else ""
    ahead = path[len(reached) :].split("/")[::-1]
    links = 0
    while ahead:
        name = ahead.pop()
        if name == "..":
            reached = reached.rpartition("/")[0]
        elif name not in ("", "."):
            target = link_target(f"{reached}/{name}") if (ahead or follow) and links < MAX_LINKS else None
            if target is None:
                reached = f"{reached}/{name}"
            else:
                links += 1
                ahead += target.split("/")[::-1]
                if target.startswith("/"):
                    reached = ""
    return reached or "/"


def make_folders(path: str) -> None:
    if path and not exists(path):
        make_folders(path.rpartition("/")[0])
        try:
            posix.mkdir(path)
        except FileExistsError:  # another thread or process was first
            return
