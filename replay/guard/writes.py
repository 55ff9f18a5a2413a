"""Python's part of the guard: no write outside the replay's own folder reaches the real file."""

import sys
from collections.abc import Callable
from typing import Any

from replay.guard import places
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
    _import_from_neighbours(overlay)
    refuse(overlay, lambda path: tell("write", path))


def _import_from_neighbours(overlay: Overlay) -> None:
    """For `sys.path.append("..")`. The import system doesn't go through the functions of `os`."""
    find_files = sys.path_hooks[-1]

    def find_beside_project(path: str) -> Any:
        asked = places.anchored(path)
        if not places.under(asked, overlay.home) or places.under(name := overlay.name(asked), overlay.home):
            raise ImportError(path)
        return find_files(name)

    sys.path_hooks.insert(0, find_beside_project)
