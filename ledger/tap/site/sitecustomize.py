"""Installs the tap in every Python process of a study, and then runs the `sitecustomize` that this one hides.

PYTHONPATH leads here, and so does `sealtrail.pth` in a process that has lost or ignores that variable.
Any Python may import this, even one without sealtrail, so it repeats a few constants of `ledger.wire`.
"""

import gc
import os
import sys

_FOLDER_VARIABLE, _FOLDER_FD = "SEALTRAIL_TAP", 231
_warned: "list[bool]" = []


def _in_study() -> bool:
    if _FOLDER_VARIABLE not in os.environ:
        try:
            name, _, folder = os.fsdecode(os.pread(_FOLDER_FD, 4096, 0)).partition("=")
        except OSError:
            return False
        if name == _FOLDER_VARIABLE:
            os.environ[name] = folder
    return _FOLDER_VARIABLE in os.environ


def _goes_unrecorded(event: str, values: "tuple[object, ...]") -> bool:
    """Whether a Python without sealtrail is about to make a connection that nothing would record or report.

    The gateway records a call. The watch reports the connections of an installed tool, as it does any program's.
    """
    if event != "socket.connect" or not isinstance(address := values[1], tuple):
        return False
    import json

    with open(f"{os.environ[_FOLDER_VARIABLE]}/config", "rb") as file:
        config = json.load(file)
    if f"//{address[0]}:{address[1]}/" in (config["gateway"] or ""):
        if not _warned:
            _warned.append(True)
            sys.stderr.write(f"{sys.executable} has no sealtrail, so its clocks and random seeds aren't recorded.\n")
        return False
    script = os.path.realpath(sys.argv[0])
    is_tool = os.path.isfile(script) and not script.startswith(f"{config['root']}/")
    return not (is_tool and config["watched"])


def _refuse(message: str) -> None:
    """Ends this process, and has the runner stop the run, since a shell would carry on without it."""
    folder = os.environ.get(_FOLDER_VARIABLE)
    try:
        with open(f"{folder}/untapped", "w", errors="replace") as notice, open(f"{folder}/runner") as runner:
            notice.write(message)
            notice.flush()
            os.kill(int(runner.read().split()[0]), __import__("signal").SIGURG)
    except (OSError, IndexError):
        sys.stderr.write(f"{message}\n")
    os._exit(2)


def _install() -> None:
    """The tap's own imports try PYTHONPATH last, so that a project's `ledger.py` or `random.py` can't break it."""
    paths = sys.path[:]
    given = {os.path.abspath(path) for path in os.environ.get("PYTHONPATH", "").split(os.pathsep) if path}
    sys.path.sort(key=given.__contains__)
    collecting = gc.isenabled()
    gc.disable()  # imports make many objects and no garbage
    try:
        from ledger.tap import bytecode

        bytecode.install()
        from ledger.tap.install import install

        install()
    except BaseException as error:
        if type(error).__name__ == "Stopped":  # the runner says why
            os._exit(2)
        problem = f"sealtrail can't record {sys.executable}: {error!r}."
        if not isinstance(error, (ImportError, SyntaxError)):
            _refuse(problem)
        if "SEALTRAIL_IN_ACTION" not in os.environ:  # in an action, its result is the record
            problem += " Install sealtrail for that interpreter, or start it inside a @ledger.action."
            if sys.flags.no_site:
                problem = "The study starts `python -S`, which was ended to keep a replay from sending. Leave out -S."
            sys.addaudithook(lambda event, values: _refuse(problem) if _goes_unrecorded(event, values) else None)
    sys.path[:] = paths
    if collecting:
        gc.enable()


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
