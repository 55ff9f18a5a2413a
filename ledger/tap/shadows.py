"""Project modules with the name of one that the tap has already imported, such as `platform.py` or `ledger.py`.

Under plain Python the study would get its own. So the tap forgets such a module, and keeps using the real one.
It can't do without its own packages, so a study that imports its namesake of one is stopped with a message.
"""

import builtins
import os
import posix
import sys
from contextlib import suppress
from typing import Any

from ledger.tap.frames import STUDY, owner
from ledger.tap.position import MUTED, at, here
from ledger.tap.recorder import Recorder
from ledger.tap.wrappers import wraps

OURS = ("ledger", "seals")


def install(recorder: Recorder) -> None:
    script = sys.argv[0]
    first = os.getcwd() if script in ("", "-", "-c", "-m") else os.path.dirname(os.path.realpath(script))
    folders = [first, *(path for path in sys.path if f"{path}/".startswith(f"{recorder.config.root}/"))]
    found = _namesakes(folders)
    found.pop("sitecustomize", None)  # ours runs the project's next
    for name in [name for name in sys.modules if name.partition(".")[0] in found.keys() - OURS]:
        del sys.modules[name]
    found = {name: found[name] for name in found.keys() & OURS}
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


def _namesakes(folders: list[str]) -> dict[str, str]:
    """The files in these folders that would be imported in place of a module that is already loaded, by its name."""
    found: dict[str, str] = {}
    for folder in folders:
        with suppress(OSError), at(MUTED):
            for entry in posix.listdir(folder):
                name = entry.removesuffix(".py")
                spec = getattr(sys.modules.get(name), "__spec__", None)
                file = f"{folder}/{name}/__init__.py" if name == entry else f"{folder}/{entry}"
                if spec and spec.has_location and os.path.isfile(file) and not os.path.samefile(file, spec.origin):
                    found.setdefault(name, file)
    return found
