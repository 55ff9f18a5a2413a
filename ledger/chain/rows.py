"""Putting rows into the table of events."""

import sqlite3
from typing import Any

from ledger.chain.packing import Parts

INSERT = "INSERT INTO events VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)"
_INSERT_BLANK = "INSERT INTO events VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, zeroblob(?))"
LARGE_BYTES = 1 << 20

Row = tuple[tuple[Any, ...], Parts]
"""The columns before the body, and the stored body in parts."""


def stored_bytes(rows: list[Row]) -> int:
    return sum([len(part) for _, parts in rows for part in parts])


def insert(connection: sqlite3.Connection, rows: list[Row]) -> None:
    """A large body is written in place, since joining and binding it would make three copies."""
    for columns, parts in rows:
        if (size := sum(map(len, parts))) < LARGE_BYTES:
            connection.execute(INSERT, (*columns, b"".join(parts)))
            continue
        assert connection.in_transaction
        connection.execute(_INSERT_BLANK, (*columns, size))
        with connection.blobopen("events", "body", columns[0]) as body:
            for part in parts:
                body.write(part)
