"""The process's id, the machine's name, and the thread that a log line names.

The study is shown the recorded ones. Where it uses one to reach the process or the machine, today's is used.
"""

import os
import posix
import sys
from collections.abc import Callable
from contextlib import suppress
from types import FrameType, SimpleNamespace
from typing import Any

from ledger.tap import position as positions
from ledger.tap import recorder as recorders
from ledger.tap.ambient import readers, tape
from ledger.tap.frames import STUDY
from ledger.tap.hooks import when_imported
from ledger.tap.recorder import Recorder
from ledger.tap.wrappers import replace, wraps
from ledger.wire.config import FOLDER_VARIABLE

_TAKE_A_PID = (
    *("kill", "killpg", "getpgid", "getsid", "setpgid", "pidfd_open"),
    *("sched_getaffinity", "sched_setaffinity"),
)
_PID_IN_A_COMMAND = ("/proc", "kill ", "ps ", "lsof ", "taskset ", "renice ")
_USE_A_HOST = frozenset(("bind", "connect", "create_connection", "getaddrinfo", "gethostbyname", "gethostbyname_ex"))

_shown: dict[str, Any] = {}
"""This process's values, once somebody has read them."""
_pids_folder = ""
"""In a resume or a replay, this holds a link from each recorded process id to today's."""


def _for_process(name: str, real: Any) -> Any:
    """One value for the whole process, since code compares two readings to notice a fork."""
    if name not in _shown:
        _shown.setdefault(name, tape.read(name, lambda: real, position=positions.main()))
        if recorders.active is not None:
            recorders.active.link.flush()  # whoever is told a process's id may kill it next
    return _shown[name]


def _reader(frame: FrameType) -> readers.Reader | None:
    """An action works on the real world, so its own code is given today's values. A library's stay as they were."""
    if (position := positions.here()).muted or (reader := readers.find(frame)) is None:
        return None
    return None if position.quiet and reader.owner == STUDY else reader


def _getpid(original: Callable[[], int]) -> int:
    real, frame = original(), sys._getframe(1)
    if frame.f_code.co_qualname == "BaseProcess.ident":  # multiprocessing.current_process().pid
        frame = frame.f_back or frame
    if (reader := _reader(frame)) is None or _reaches_process(frame):
        return real
    shown: int = _for_process("pid", real)
    if reader.owner == STUDY and (position := positions.here()) is not positions.main():
        if "own pid" not in position.tapes:  # a pool may give this item to another process next time
            position.tapes["own pid"] = tape.read("pid", lambda: shown)
        shown = position.tapes["own pid"]
    if shown != real and shown != _shown.get("linked"):
        _shown["linked"] = shown
        with positions.at(positions.MUTED), suppress(FileExistsError):
            posix.symlink(str(real), f"{_pids_folder}/pid-{int(shown)}")
    return shown


def _reaches_process(frame: FrameType) -> bool:
    """Does the function hand the id to the kernel or to a program, where it can't be translated?"""
    reader = readers.of(frame)
    if reader.names_a_process is None:
        texts = (f"{each} " for each in frame.f_code.co_consts if isinstance(each, str))
        reader.names_a_process = any(text.startswith(_PID_IN_A_COMMAND) for text in texts)
    return reader.names_a_process


def _todays_pid(pid: Any) -> Any:
    if pid is not None and pid == _shown.get("linked"):
        return posix.getpid()
    try:
        today = int(posix.readlink(f"{_pids_folder}/pid-{pid}"))
    except (OSError, ValueError):
        return pid
    return pid if _is_child(pid) else today  # `Popen.pid` is today's, and can equal a recorded id by chance


def _is_child(pid: int) -> bool:
    try:
        os.waitid(os.P_PID, pid, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except (OSError, AttributeError):
        return False
    return True


def _with_todays_pid(original: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    if readers.is_plumbing(sys._getframe(1)):  # it was never shown a recorded id
        return original(*args, **kwargs)
    if "pid" in kwargs:
        kwargs["pid"] = _todays_pid(kwargs["pid"])
    return original(*map(_todays_pid, args[:1]), *args[1:], **kwargs)


def _patch_psutil(psutil: Any) -> None:
    create = psutil.Process.__init__

    @wraps(create)
    def for_todays_process(self: Any, pid: Any = None) -> None:
        create(self, pid if readers.is_plumbing(sys._getframe(1)) else _todays_pid(pid))

    psutil.Process.__init__ = for_todays_process


def _host(real: str, frame: FrameType) -> Any:
    reader = _reader(frame)
    return real if reader is None or not reader.names.isdisjoint(_USE_A_HOST) else _for_process("host", real)


def _gethostname(original: Callable[[], str]) -> Any:
    return _host(original(), sys._getframe(1))


def _uname(original: Callable[[], Any]) -> Any:
    real = original()
    return type(real)((real[0], _host(real[1], sys._getframe(1)), *real[2:]))


def _platform_uname(original: Callable[[], Any]) -> Any:
    real = original()
    host = _host(real.node, sys._getframe(1))
    return real if host == real.node else real._replace(node=host)


def _patch_platform(platform: Any) -> None:
    replace(platform, "uname", _platform_uname)
    replace(platform, "node", _gethostname)


def _thread_in_logs(ident: int | None, name: str | None) -> Any:
    """A log line names its thread. Elsewhere a thread's id is used to reach it, and so stays real."""
    position = positions.here()
    if position.quiet:
        return ident, name
    if "thread" not in position.tapes:
        position.tapes["thread"] = tape.read("thread", lambda: [ident, name], "in logs")
    return position.tapes["thread"]


def _patch_logging(logging: Any) -> None:
    create = logging.LogRecord.__init__

    @wraps(create)
    def with_recorded_thread(self: Any, /, *args: Any, **kwargs: Any) -> None:
        create(self, *args, **kwargs)
        self.thread, self.threadName = _thread_in_logs(self.thread, self.threadName)

    logging.LogRecord.__init__ = with_recorded_thread


def _patch_loguru(module: Any) -> None:
    def recorded_thread() -> Any:
        thread = sys.modules["threading"].current_thread()
        ident, name = _thread_in_logs(thread.ident, thread.name)
        return SimpleNamespace(ident=ident, name=name)

    module.current_thread = recorded_thread


def install(recorder: Recorder) -> None:
    global _pids_folder
    _pids_folder = os.environ[FOLDER_VARIABLE]
    replace(os, "getpid", _getpid)
    replace(os, "uname", _uname)
    when_imported("socket", lambda socket: replace(socket, "gethostname", _gethostname))
    when_imported("platform", _patch_platform)
    when_imported("logging", _patch_logging)
    when_imported("loguru._logger", _patch_loguru)
    os.register_at_fork(after_in_child=_shown.clear)
    if recorder.config.history:
        for name in _TAKE_A_PID:
            replace(os, name, _with_todays_pid)
        when_imported("psutil", _patch_psutil)
