"""Telling the watch which accesses are an action's, and which it needn't see or account for."""

import _socket
import builtins
import io
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from ledger.tap.hooks import when_audited
from ledger.tap.position import here
from ledger.tap.wrappers import replace
from ledger.watch import UNWATCHED_FLAG
from ledger.watch.access import STUDY
from ledger.watch.marks import mark_all, mark_next, mark_socket

_CHANGES = ("os.remove", "os.rmdir", "os.truncate", "os.rename", "os.link", "os.symlink", "sqlite3.connect")
_STARTS = ("subprocess.Popen", "os.system", "os.posix_spawn", "os.fork")
MANY_READS = 500
"""Once a process has opened this many installed files, as lm-eval does with its tasks, the rest pass the watch by."""
_builtin_open = open
_watched, _installed_reads = False, 0


@contextmanager
def owning(action: int, outer: int | None, *, thread: bool) -> Iterator[None]:
    """If the action has the `thread` to itself, C code works for it too. `outer` is the action around it."""
    if _watched and thread:
        mark_all(action)
    try:
        yield
    finally:
        if _watched and thread:
            mark_all(outer or STUDY)


def _own_next(*_: Any) -> None:
    """For an action that shares its thread, as a coroutine does, or that uses other threads."""
    if action := here().within:
        mark_next(action)


def _opening(path: Any, mode: Any, flags: int) -> None:
    global _installed_reads
    if isinstance(path, int) or flags & (os.O_DIRECTORY | UNWATCHED_FLAG):  # the watch doesn't see these
        return
    if not _is_installed(path):
        _own_next()
    elif (_installed_reads := _installed_reads + 1) == MANY_READS and builtins.open is io.open is _builtin_open:
        builtins.open = replace(io, "open", _open)


def _is_installed(path: Any) -> bool:
    return isinstance(path, str | os.PathLike) and "/site-packages/" in os.fsdecode(path)


def _open(original: Any, /, file: Any, mode: Any = "r", *arguments: Any, **options: Any) -> Any:
    if mode in ("r", "rb", "rt") and len(arguments) < 6 and _is_installed(file):
        options.setdefault("opener", lambda path, flags: os.open(path, flags | UNWATCHED_FLAG))
    return original(file, mode, *arguments, **options)


def install() -> None:
    global _watched
    _watched = True
    when_audited("open", _opening)
    for event in (*_CHANGES, *_STARTS):
        when_audited(event, _own_next)
    # A watched socket's own `fileno` would take this for a use that the tap can't follow.
    when_audited("socket.connect", lambda sock, address: mark_socket(_socket.socket.fileno(sock)))
