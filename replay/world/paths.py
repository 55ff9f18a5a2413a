"""Where a path leads. This uses `posix` directly, because the guard replaces the functions in `os`."""

import posix
import re
import stat
from collections.abc import Callable

_DEVICES = r"/dev/(null|zero|full|u?random|std(in|out|err)|fd|tty(s\d+)?|pts|ptmx|nvidia[^/]*|dri|kfd|dxg)(/|\Z)"
_MAX_LINKS = 40


def is_harmless_device(path: str) -> bool:
    """A replay may use sinks, its terminals and GPUs, which keep nothing. A serial port, as /dev/ttyUSB0, is none."""
    return path.startswith("/dev/") and re.match(_DEVICES, path) is not None


def under(path: str, folder: str) -> bool:
    """Whether `path` is `folder` or inside it, by name alone."""
    return path.startswith(folder) and path[len(folder) : len(folder) + 1] in ("", "/")


def parent(path: str) -> str:
    """The root folder is the empty string here, so that `f"{folder}/{name}"` works for every folder."""
    return path.rpartition("/")[0]


def ancestors(path: str) -> list[str]:
    """The folders between the root and `path`, outermost first, without either."""
    return [path[:at] for at, letter in enumerate(path) if letter == "/" and at]


def exists(path: str) -> bool:
    """A link that leads nowhere exists too."""
    return posix.access(path, posix.F_OK, follow_symlinks=False)


def is_folder(path: str, follow: bool = False) -> bool:
    try:
        return stat.S_ISDIR(posix.stat(path, follow_symlinks=follow).st_mode)
    except OSError:
        return False


def children(folder: str) -> list[str]:
    """Empty for a folder that is absent or can't be read."""
    try:
        return posix.listdir(folder or "/")
    except OSError:
        return []


def link_target(path: str) -> str | None:
    try:
        return posix.readlink(path)
    except OSError:
        return None


def resolved(path: str, follow: bool = True, target_of: Callable[[str], str | None] = link_target) -> str:
    """Where the kernel would take an absolute path, if `target_of` told it which names are links.

    Without `follow`, a link at the very end of the path stays as it is.
    """
    reached, ahead, links = "", path.split("/")[::-1], 0
    while ahead:
        name = ahead.pop()
        if name == "..":
            reached = parent(reached)
        elif name not in ("", "."):
            target = target_of(f"{reached}/{name}") if (ahead or follow) and links < _MAX_LINKS else None
            if target is None:
                reached = f"{reached}/{name}"
            else:
                links += 1
                ahead += target.split("/")[::-1]
                if target.startswith("/"):
                    reached = ""
    return reached
