"""Telling the watch which accesses are an action's, and which connections the tap accounts for itself."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from ledger.tap.hooks import when_audited
from ledger.tap.position import here
from ledger.watch.access import STUDY, TAP
from ledger.watch.marks import mark_all, mark_next

_CHANGES = ("os.remove", "os.rmdir", "os.truncate", "os.rename", "sqlite3.connect")
_STARTS = ("subprocess.Popen", "os.system", "os.posix_spawn", "os.fork")
_watched = False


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
    if not isinstance(path, int) and not flags & os.O_DIRECTORY:  # the watch doesn't see these
        _own_next()


def install() -> None:
    global _watched
    _watched = True
    when_audited("open", _opening)
    for event in (*_CHANGES, *_STARTS):
        when_audited(event, _own_next)
    when_audited("socket.connect", lambda sock, address: mark_next(TAP))
