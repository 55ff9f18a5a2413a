"""Putting rows into the table of events."""

import sqlite3
from typing import Any

from ledger.chain.packing import Parts

INSERT = "INSERT INTO events VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)"
_INSERT_BLANK = "INSERT INTO events VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, zeroblob(?))"
_AT_ONCE = 64
# Python binds None and bytes far more slowly than text and a bytearray, so empty text stands in for None.
_QUICK_ROW = "(?, ?, ?, nullif(?, ''), nullif(?, ''), ?, ?, ?, ?, ?)"
_INSERT_MANY = f"INSERT INTO events VALUES {', '.join([_QUICK_ROW] * _AT_ONCE)}"
_join = bytearray().join
LARGE_BYTES = 1 << 20

Row = tuple[tuple[Any, ...], Parts]
"""The columns before the body, and the stored body in parts."""


def stored_bytes(rows: list[Row]) -> int:
    return sum([len(part) for _, parts in rows for part in parts])


def insert(connection: sqlite3.Connection, rows: list[Row]) -> None:
    """A large body is written in place, since joining and binding it would make three copies."""
    done = 0
    while len(batch := rows[done : done + _AT_ONCE]) == _AT_ONCE and stored_bytes(batch) < LARGE_BYTES:
        values: list[Any] = []
        for (seq, revision, kind, task, ref, time, salt, digest, chained), parts in batch:
            values += seq, revision, kind, "" if task is None else task, "" if ref is None else ref, time
            values += bytearray(salt), bytearray(digest), bytearray(chained), _join(parts)
        connection.execute(_INSERT_MANY, values)
        done += _AT_ONCE
    for columns, parts in rows[done:]:
        if (size := sum(map(len, parts))) < LARGE_BYTES:
            connection.execute(INSERT, (*columns, b"".join(parts)))
            continue
        assert connection.in_transaction
        connection.execute(_INSERT_BLANK, (*columns, size))
        with connection.blobopen("events", "body", columns[0]) as body:
            for part in parts:
                body.write(part)
