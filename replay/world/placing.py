"""Showing the project and the home folder at their recorded paths, wherever they are today."""

import os
import sys

from ledger.state import records as r
from ledger.state.workspace import Workspace, outside
from replay.world import paths
from replay.world.base import World

_SYSTEM = ("/dev", "/proc", "/sys", "/usr", "/etc", "/bin", "/lib")
_SEALTRAIL = os.path.dirname(os.path.dirname(os.path.dirname(__file__)))


def place(world: World, registered: r.Registration, space: Workspace, today: str) -> tuple[str, str]:
    """Grafts them into the world, and returns their names there."""

    def name_for(recorded: str | None, real: str) -> str:
        """A recorded folder that would cover the system's own can't be shown."""
        name = paths.resolved(recorded or real)
        return real if any(paths.under(each, name) for each in (*_SYSTEM, world.folder)) else name

    own_home = os.path.realpath(os.path.expanduser("~"))
    project, home = name_for(registered.project, today), name_for(registered.home, own_home)
    if paths.under(home, project) or not os.path.isdir(own_home):
        home = own_home
    files = [path for path in (*space.sources, *space.inputs, *space.writes) if outside(path)]
    grafts = _neighbours(project, today, files) if project != today else {}
    if home != own_home:
        grafts[home] = own_home
    if project != today or paths.under(project, home):
        grafts[project] = today
    # What runs the study stays in sight, and so does the data that it read, where a graft would cover them.
    software = [sys.prefix, sys.base_prefix, _SEALTRAIL, *filter(os.path.isabs, os.get_exec_path())]
    data = [os.path.join(today, path) for path in files if path.startswith("/") or project == today]
    for path in map(os.path.realpath, (*software, *data)):
        cover = max((name for name in grafts if paths.under(path, name)), key=len, default=None)
        if cover is not None and grafts[cover] != cover and path != cover:
            kept = f"{cover}/{path[len(cover) + 1 :].partition('/')[0]}" if cover == home else path
            if os.path.isdir(kept):
                grafts[kept] = kept
    for name in sorted(grafts):
        if grafts[name] != world.today(name):
            world.graft(name, grafts[name])
    return project, home


def _neighbours(project: str, today: str, files: list[str]) -> dict[str, str]:
    """So that `..` leads from a project that has moved to what lies beside it today."""
    grafts = {}
    for name, real in zip(paths.ancestors(project)[::-1], paths.ancestors(today)[::-1], strict=False):
        if os.path.isdir(name):
            break
        grafts[name] = real
    for neighbour in {"/".join(path.split("/")[: path.count("../") + 1]) for path in files if path.startswith("../")}:
        name, real = (os.path.normpath(f"{folder}/{neighbour}") for folder in (project, today))
        if os.path.isdir(real) and not paths.under(project, name):
            grafts[name] = os.path.realpath(real)
    return grafts
