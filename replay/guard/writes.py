"""Python's part of the guard: no write outside the replay's own folder reaches the real file."""

import sys
from collections.abc import Callable

from replay.guard.overlay import Overlay
from replay.guard.redirect import redirect
from replay.guard.refuse import refuse


def install(project: str, scratch: str, home: str, report: Callable[[str, str], None]) -> None:
    """Guard this process for good.

    `home` is wholly writable. `scratch`, inside it, stands in for `project`. `report` hears once of
    each path outside that was "redirected" to a copy, and of each "write" that had to be refused.
    """
    told: set[tuple[str, str]] = set()

    def tell(kind: str, path: str) -> None:
        if (kind, path) not in told and "/__pycache__/" not in f"{path}/":
            told.add((kind, path))
            report(kind, path)

    sys.dont_write_bytecode = True
    overlay = Overlay(project, scratch, home, lambda path: tell("redirected", path))
    redirect(overlay)
    refuse(overlay, lambda path: tell("write", path))
