"""SQLite files whose rows a library, or SQLite itself, stamps with the time of writing."""

import re
import sqlite3
from collections.abc import Sequence
from contextlib import closing
from datetime import UTC, datetime
from typing import Any

Span = tuple[float, float]
SQLITE_HEADER = b"SQLite format 3\0"
_CURRENT_TIMESTAMP = r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d(\.\d+)?"


def same_but_for_stamps(was: bytes, now: bytes, spans: Sequence[Span]) -> bool:
    """Only a time within one of `spans`, in seconds since 1970, counts as a stamp."""
    if not (was.startswith(SQLITE_HEADER) and now.startswith(SQLITE_HEADER)):
        return False
    try:
        return _rows(was, spans) == _rows(now, spans)
    except (sqlite3.Error, ValueError):
        return False


def _rows(data: bytes, spans: Sequence[Span]) -> list[Any]:
    with closing(sqlite3.connect(":memory:")) as database:
        database.deserialize(data[:18] + b"\1\1" + data[20:])  # out of WAL mode, which memory lacks
        schema = database.execute("SELECT type, name, sql FROM sqlite_master ORDER BY name").fetchall()
        tables = (name.replace('"', '""') for sort, name, _ in schema if sort == "table")
        return [
            schema,
            *(
                [[... if _is_stamp(value, spans) else value for value in row] for row in rows]
                for rows in (database.execute(f'SELECT * FROM "{name}" NOT INDEXED') for name in tables)
            ),
        ]


def _is_stamp(value: Any, spans: Sequence[Span]) -> bool:
    if isinstance(value, str) and re.fullmatch(_CURRENT_TIMESTAMP, value):
        value = datetime.fromisoformat(value).replace(tzinfo=UTC).timestamp()
    return isinstance(value, int | float) and any(first <= value <= last for first, last in spans)
