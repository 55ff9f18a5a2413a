"""Project modules that have the name of one of ours: `ledger.py` or `seals.py`."""

import builtins
import os
import sys
from typing import Any

from ledger.tap.frames import STUDY, owner
from ledger.tap.hooks import wraps
from ledger.tap.position import here
from ledger.tap.recorder import Recorder

OURS = ("ledger", "seals")


def install(recorder: Recorder) -> None:
    """The tap needs its own packages for as long as the process lives, so a study that imports its namesake of one
    is stopped with a message. It would otherwise get ours, and fail in some puzzling way."""
    script = sys.argv[0]
    first = os.getcwd() if script in ("", "-", "-c", "-m") else os.path.dirname(os.path.realpath(script))
    folders = [first, *(path for path in sys.path if f"{path}/".startswith(f"{recorder.config.root}/"))]
    found = {name: file for name in OURS if (file := _namesake(name, folders))}
    if not found:
        return
    original = builtins.__import__

    @wraps(original)
    def import_or_refuse(name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0) -> Any:
        top = name.partition(".")[0]
        if not level and top in found and owner(sys._getframe(1)) == STUDY:
            file = os.path.relpath(found[top], recorder.config.root)
            recorder.give_up("error", f"{file} has the name of sealtrail's own package `{top}`. Rename it.", here())
        return original(name, globals, locals, fromlist, level)

    builtins.__import__ = import_or_refuse


def _namesake(name: str, folders: list[str]) -> str | None:
    for folder in folders:
        for file in (f"{folder}/{name}.py", f"{folder}/{name}/__init__.py"):
            if os.path.isfile(file) and not os.path.samefile(file, sys.modules[name].__file__ or file):
                return file
    return None
