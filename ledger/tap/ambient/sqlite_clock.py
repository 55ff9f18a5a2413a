"""SQLite's own clock, which a statement reads with `CURRENT_TIMESTAMP` or `datetime('now')`."""

import sys
from _thread import _local
from collections.abc import Callable
from functools import partial
from typing import Any

from ledger.tap.ambient.sources import Read
from ledger.tap.position import MUTED, at, here
from ledger.tap.wrappers import replace

_KEYWORDS = {"current_timestamp": "datetime", "current_date": "date", "current_time": "time"}
_FUNCTIONS = ("datetime", "unixepoch")
"""`strftime` and `julianday` are left alone. Queries call them for each row, and ours would slow those down."""


class _Thread(_local):
    plain: Any = None
    """A connection that still has SQLite's own functions."""


_thread = _Thread()


def _evaluate(connect: Callable[..., Any], clock: Read, function: str, *arguments: Any) -> Any:
    first, *modifiers = arguments or ["now"]
    if isinstance(first, str) and first.lower() == "now":
        arguments = (clock(sys._getframe(1), False), "unixepoch", *modifiers)
    if _thread.plain is None:
        with at(MUTED):
            _thread.plain = connect(":memory:")
    return _thread.plain.execute(f"SELECT {function}({', '.join('?' * len(arguments))})", arguments).fetchone()[0]


def patch(clock: Read, sqlite3: Any) -> None:
    def connect_with_clock(connect: Callable[..., Any], /, *arguments: Any, **options: Any) -> Any:
        connection = connect(*arguments, **options)
        if not here().muted:
            create = partial(sqlite3.Connection.create_function, connection)
            for name, function in _KEYWORDS.items():
                create(name, 0, partial(_evaluate, connect, clock, function))
            for name in _FUNCTIONS if sqlite3.sqlite_version_info >= (3, 38) else _FUNCTIONS[:1]:
                create(name, -1, partial(_evaluate, connect, clock, name), deterministic=True)
        return connection

    replace(sqlite3, "connect", connect_with_clock)
