"""Installs the tap in every Python process of a study, and then runs the `sitecustomize` that this one hides.

PYTHONPATH leads here, and so does `sealtrail.pth` in a process that has lost or ignores that variable.
Any Python may import this, even one without sealtrail, so it repeats two constants of `ledger.wire.config`.
"""

import os
import sys

_FOLDER_VARIABLE, _FOLDER_FD = "SEALTRAIL_TAP", 231


def _in_study() -> bool:
    if _FOLDER_VARIABLE not in os.environ:
        try:
            name, _, folder = os.fsdecode(os.pread(_FOLDER_FD, 4096, 0)).partition("=")
        except OSError:
            return False
        if name == _FOLDER_VARIABLE:
            os.environ[name] = folder
    return _FOLDER_VARIABLE in os.environ


def _install() -> None:
    """The tap's own imports try PYTHONPATH last, so that a project's `ledger.py` or `random.py` can't break it."""
    paths = sys.path[:]
    given = {os.path.abspath(path) for path in os.environ.get("PYTHONPATH", "").split(os.pathsep) if path}
    sys.path.sort(key=given.__contains__)
    try:
        from ledger.tap.install import install

        install()
    except BaseException as error:
        if type(error).__name__ == "Stopped":  # the runner says why
            os._exit(2)
        # Going on would send calls that nothing records. In an action, its result is the record.
        if not (isinstance(error, ImportError) and "SEALTRAIL_IN_ACTION" in os.environ):
            sys.stderr.write(
                f"sealtrail can't record {sys.executable}: {error!r}. Install sealtrail for that interpreter,"
                " or start it inside a @ledger.action.\n"
            )
            os._exit(2)
    sys.path[:] = paths


def _start() -> None:
    here = os.path.dirname(__file__)
    sys.path[:] = [path for path in sys.path if path != here]
    if _in_study():
        _install()
    this = sys.modules.pop(__name__)
    try:
        __import__(__name__)
    except ImportError as error:
        if error.name != __name__:
            raise
    finally:
        sys.modules.setdefault(__name__, this)


_start()
