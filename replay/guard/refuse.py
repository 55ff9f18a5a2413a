"""Where there are no mounts: an audit hook that keeps Python from changing a real file, and names what it refuses."""

import errno
import os
from collections.abc import Callable
from functools import partial
from typing import Any

from ledger.tap.hooks import when_audited
from ledger.watch.databases import database_file
from replay.guard.redirect import WRITE_FLAGS, anchored
from replay.world import paths
from replay.world.mirror import Mirror

# For each path that an event changes: its argument, its dir_fd's, and whether a final link is followed.
_TARGETS: dict[str, tuple[tuple[int, int | None, bool], ...]] = {
    "os.mkdir": ((0, 2, False),),
    "os.remove": ((0, 1, False),),
    "os.rmdir": ((0, 1, False),),
    "os.rename": ((0, 2, False), (1, 3, False)),
    "os.link": ((0, 2, True), (1, 3, False)),
    "os.symlink": ((1, 2, False),),
    "os.chmod": ((0, 2, True),),
    "os.chown": ((0, 3, True),),
    "os.utime": ((0, 3, True),),
    **dict.fromkeys(("os.truncate", "os.chflags", "os.setxattr", "os.removexattr"), ((0, None, True),)),
}


def _is_harmless(path: str) -> bool:
    return path.startswith("/dev/shm/pym-") or paths.is_harmless_device(path)


def refuse_writes(mirror: Mirror, shared: str, refused: Callable[[str], None]) -> None:
    """Stops a write to a real file that went past the replaced file functions, as `io.FileIO` does."""

    def check(path: Any, dir_fd: int | None = None, follow: bool = True) -> None:
        asked = anchored(path if isinstance(path, int) else os.fsdecode(path), dir_fd)
        if (
            not asked.startswith("/")
            or _is_harmless(asked)
            or asked.startswith((f"{mirror.tree}.draft-", f"{shared}/"))
        ):
            return
        real = paths.resolved(asked, follow)
        if paths.under(asked, mirror.tree) and not paths.under(real, mirror.tree):
            name = mirror.name(asked, follow)
            mirror.own(name if follow else paths.parent(name))
            real = paths.resolved(asked, follow)
        if not paths.under(real, mirror.tree) and not _is_harmless(real):
            refused(real)
            raise PermissionError(errno.EACCES, "A replay may not write to a real file", real)

    def changed(event: str, *arguments: Any) -> None:
        for path, dir_fd, follow in _TARGETS[event]:
            if event != "os.mkdir" or not paths.is_folder(arguments[path], follow=True):
                check(arguments[path], None if dir_fd is None else arguments[dir_fd], follow)

    def opened(path: Any, mode: Any, flags: int) -> None:
        if flags & WRITE_FLAGS and not isinstance(path, int):
            check(path)

    def connected(database: Any) -> None:
        if (found := database_file(os.fsdecode(database))) and found[1]:
            check(found[0])

    for event in _TARGETS:
        when_audited(event, partial(changed, event))
    when_audited("open", opened)
    when_audited("sqlite3.connect", connected)
