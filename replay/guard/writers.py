"""Noting which lane writes which part of a file, since order counts only within what each lane wrote.

A run notes none of this. It is enough to know the replay's lanes, and to look for each of them in the recorded file.
"""

import _sqlite3
import builtins
import io
import marshal
import os
import posix
import re
import sys
from collections import Counter, deque
from collections.abc import Callable
from typing import Any

from ledger.tap.ambient import console
from ledger.tap.causes import library_line
from ledger.tap.frames import LIBRARY, caller, owner
from ledger.tap.position import Position, here
from ledger.tap.recorder import Recorder
from ledger.tap.wrappers import replace
from replay.guard import memory

FILE_PREFIX = "writers-"
"""Each process appends to a file with such a name in the shared folder: marshalled lists of `Piece`."""
PIPED = "|"
"""Stands for the path, where a process's standard output goes to a pipe or a file."""
ROWS = "rows "
"""In front of a database's path. Its pieces are the beginnings of INSERT statements, one on each line."""
OPENER = "opener "
"""In front of the path of a file that a library opened to write. The piece is that library's line."""
MEMORY = "memory"
"""Stands for the path. Its pieces are lines with the two ends of a region in which the process's objects lie."""
Piece = tuple[str, str, bytes]
"""A path, a lane, and what the lane wrote there."""

_MAX_HELD = 8192
_MAX_NOTED_BYTES = 32 << 20
"""For one file in one process. A larger file isn't stored, and one that is rewritten again and again needs no lanes."""
_INSERT = r"(?is)\s*(?:INSERT(?:\s+OR\s+\w+)?|REPLACE)\s+INTO\s+([^\s(]+\s*(?:\([^)]*\))?)"
_held: deque[tuple[str, Position, str | bytes]] = deque()
_noted_bytes: Counter[str] = Counter()
_folder = ""


def _note(path: str, data: str | bytes) -> None:
    _held.append((path, here(), data))
    if len(_held) > _MAX_HELD:
        _send()


def _send() -> None:
    joined: dict[tuple[str, str], list[bytes]] = {}
    try:
        while True:
            path, position, data = _held.popleft()
            data = data.encode(errors="replace") if isinstance(data, str) else data
            _noted_bytes[path] += len(data)
            if _noted_bytes[path] <= _MAX_NOTED_BYTES:
                joined.setdefault((path, f"{position.task.id} {position.lane}"), []).append(data)
    except IndexError:
        pass
    if joined:
        handle = posix.open(f"{_folder}/{FILE_PREFIX}{posix.getpid()}", os.O_WRONLY | os.O_APPEND | os.O_CREAT)
        try:
            posix.write(handle, marshal.dumps([(*key, b"".join(parts)) for key, parts in joined.items()]))
        finally:
            posix.close(handle)


def _send_with_memory() -> None:
    for low, high in memory.new_regions():
        _note(MEMORY, f"{low} {high}\n")
    _send()


def _noting(base: Any) -> Any:
    """A subclass, because a method that is set on a file would keep it from closing when its last reference goes."""

    class File(base):  # type: ignore[misc]
        def write(self, data: Any, /) -> Any:
            written = base.write(self, data)
            _note(self._path, data if isinstance(data, str) else bytes(data))
            return written

    File.__name__, File.__qualname__, File.__module__ = base.__name__, base.__qualname__, base.__module__
    return File


_Text, _Binary = _noting(io.TextIOWrapper), _noting(io.BufferedWriter)


def _note_opener(path: str) -> None:
    if (frame := caller(sys._getframe(1))) is not None and owner(frame) == LIBRARY:
        _note(OPENER + path, library_line(frame.f_code, frame.f_lineno) + "\n")


def _open(original: Callable[..., Any], /, file: Any, mode: Any = "r", *arguments: Any, **options: Any) -> Any:
    opened = original(file, mode, *arguments, **options)
    if not opened.writable() or isinstance(opened.name, int):
        return opened
    path = os.path.abspath(os.fsdecode(opened.name))
    _note_opener(path)
    if type(opened) is io.TextIOWrapper:
        newline = arguments[3] if len(arguments) > 3 else options.get("newline")
        settings = opened.encoding, opened.errors, newline, opened.line_buffering
        opened = _Text(opened.detach(), *settings)
        opened.mode, opened._path = mode, path
    elif type(opened) is io.BufferedWriter and "a" in mode:
        opened = _Binary(opened.detach())
        opened._path = path
    return opened


def _connect(original: Callable[..., Any], /, *arguments: Any, **options: Any) -> Any:
    connection = original(*arguments, **options)
    path = _sqlite3.Connection.execute(connection, "PRAGMA database_list").fetchone()[2]

    def traced(statement: str) -> None:
        if found := re.match(_INSERT, statement):
            _note(ROWS + path, " ".join(found[1].split()) + "\n")

    if path:
        _note_opener(path)
        connection.set_trace_callback(traced)
    return connection


def install(recorder: Recorder, shared: str) -> None:
    global _folder
    _folder = shared
    io.open = replace(builtins, "open", _open)
    for module in (_sqlite3, sys.modules.get("sqlite3.dbapi2"), sys.modules.get("sqlite3")):
        replace(module, "connect", _connect)
    console.on_piped = lambda data: _note(PIPED, data)
    recorder.buffers.append(_send_with_memory)
    _send_with_memory()  # the process may never get to its end
    os.register_at_fork(after_in_child=_held.clear)
