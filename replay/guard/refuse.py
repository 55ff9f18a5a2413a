"""The audit hook that refuses a write which the replaced file functions didn't see."""

import errno
import os
import sys
from collections.abc import Callable
from typing import Any

from replay.guard import places
from replay.guard.databases import database_file
from replay.guard.overlay import Overlay
from replay.guard.redirect import WRITE_FLAGS

# For each path that an event changes: its argument, its dir_fd's, and whether a final link is followed.
_TARGETS: dict[str, tuple[tuple[int, int | None, bool], ...]] = {
    "open": ((0, None, True),),
    "sqlite3.connect": ((0, None, True),),
    "os.mkdir": ((0, 2, False),),
    "os.remove": ((0, 1, False),),
    "os.rmdir": ((0, 1, False),),
    "os.rename": ((0, 2, False), (1, 3, False)),
    "os.link": ((0, 2, True), (1, 3, False)),
    "os.symlink": ((1, 2, False),),
    "os.chmod": ((0, 2, True),),
    "os.chown": ((0, 3, True),),
    "os.utime": ((0, 3, True),),
    "os.truncate": ((0, None, True),),
    "os.chflags": ((0, None, True),),
    "os.setxattr": ((0, None, True),),
    "os.removexattr": ((0, None, True),),
}


def refuse(overlay: Overlay, refused: Callable[[str], None]) -> None:
    home = overlay.home

    def check(event: str, path: Any, dir_fd: int | None, follow: bool) -> None:
        if isinstance(path, int):
            if event in ("open", "os.truncate"):  # judged when it was opened for writing
                return
            path = places.path_of(path)
            if not path.startswith("/"):  # a pipe or a socket
                return
        asked = places.anchored(os.fsdecode(path), dir_fd)
        plain = os.path.normpath(asked)
        real = places.resolved(asked, follow, known=home)
        if places.under(real, home) or places.keeps_nothing(plain) or places.keeps_nothing(real):
            return
        if places.under(plain, home):
            overlay.detach(plain, follow)
            real = places.resolved(asked, follow, known=home)
            if places.under(real, home):
                return
        if event in ("open", "os.mkdir") and places.is_folder(real):  # it can change nothing
            return
        refused(real)
        raise PermissionError(errno.EACCES, "A replay may not write outside its scratch folder", real)

    def hook(event: str, args: tuple[Any, ...]) -> None:
        if event not in _TARGETS or (event == "open" and not args[2] & WRITE_FLAGS):
            return
        if event == "sqlite3.connect":
            found = database_file(os.fsdecode(args[0]))
            if found is None or not found[1]:
                return
            args = found
        for path, dir_fd, follow in _TARGETS[event]:
            check(event, args[path], None if dir_fd is None else args[dir_fd], follow)

    sys.addaudithook(hook)
