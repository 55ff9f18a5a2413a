"""Comparing two SQLite files by their tables and rows."""

import re
import sqlite3
from collections.abc import Collection
from contextlib import closing, suppress
from itertools import zip_longest
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from ledger.views.changes import changed_words, short
from ledger.views.formats.making import Making
from ledger.views.formats.row_times import RowTimes

HEADER = b"SQLite format 3\0"
_CONSTRAINT = re.compile(r"(CONSTRAINT|CHECK|UNIQUE|(PRIMARY|FOREIGN) KEY)\b")
_Row = dict[str, Any]


def first_change(was: bytes, now: bytes, making: Making) -> str | None:
    """Where the two first differ, or None if nowhere. Raises sqlite3.Error for a file that is malformed."""
    with closing(_opened(was)) as old, closing(_opened(now)) as new:
        before, after = _schema(old), _schema(new)
        for name in sorted({*before, *after}):
            if before.get(name) != after.get(name):
                return f"in the definition of {name}: {changed_words(before.get(name, ''), after.get(name, ''))}"
        for table, sql in before.items():
            if sql.upper().startswith("CREATE TABLE"):
                times = RowTimes(new, table, making.period)
                rows = (_rows(each, table, making.unordered.get(table.lower()), times.columns) for each in (old, new))
                for number, (left, right) in enumerate(zip_longest(*rows), start=1):
                    if left and right:
                        times.take_over(left, right)
                    if repr(left) != repr(right):
                        return f"in the table {table}, row {number}{_in_row(left, right)}"
    return None


def with_log(data: bytes, log: bytes) -> bytes:
    """A database with the rows that are still in its `-wal` file, as after a process that never closed it."""
    with TemporaryDirectory() as folder:
        Path(folder, "db").write_bytes(data)
        Path(folder, "db-wal").write_bytes(log)
        with suppress(sqlite3.Error), closing(sqlite3.connect(Path(folder, "db"))) as database:
            database.execute("PRAGMA wal_checkpoint(TRUNCATE)")
            return Path(folder, "db").read_bytes()
    return data + log


def _opened(data: bytes) -> sqlite3.Connection:
    database = sqlite3.connect(":memory:")
    database.text_factory = lambda text: text.decode(errors="backslashreplace")
    database.deserialize(data[:18] + b"\1\1" + data[20:])  # out of WAL mode, which a database in memory lacks
    return database


def _schema(database: sqlite3.Connection) -> dict[str, str]:
    rows = database.execute("SELECT name, sql FROM sqlite_master WHERE sql IS NOT NULL ORDER BY name")
    return {name: _with_sorted_constraints(sql) for name, sql in rows}


def _with_sorted_constraints(sql: str) -> str:
    """A table's constraints have no order. Alembic writes one to a line, in the order of their memory addresses."""
    head, *clauses = sql.removesuffix("\n)").split(", \n\t")
    constraints = []
    while clauses and _CONSTRAINT.match(clauses[-1]) and clauses[-1].count("(") == clauses[-1].count(")"):
        constraints.append(clauses.pop())
    return ", \n\t".join([head, *clauses, *sorted(constraints)]) + "\n)" if constraints else sql


def _rows(
    database: sqlite3.Connection, table: str, given: Collection[str] | None, timed: Collection[str]
) -> list[_Row]:
    """Where the order of the rows means nothing, nor do the numbers that SQLite gives them in that order."""
    keys = database.execute("SELECT name, upper(type) FROM pragma_table_info(?) WHERE pk", [table]).fetchall()
    quoted = table.replace('"', '""')
    cursor = database.execute(f'SELECT * FROM "{quoted}" NOT INDEXED')
    rows = [dict(zip((each[0] for each in cursor.description), row, strict=True)) for row in cursor]
    if given is None:
        return rows
    if len(keys) == 1 and keys[0][1] == "INTEGER" and given and keys[0][0].lower() not in given:
        for row in rows:
            del row[keys[0][0]]
    return sorted(rows, key=lambda row: repr([row[name] for name in sorted(row, key=timed.__contains__)]))


def _in_row(was: _Row | None, now: _Row | None) -> str:
    if was is None or now is None:
        return f", which only one has: {short(repr(was or now))}"
    column = next(name for name in was if repr(was[name]) != repr(now[name]))
    return f", column {column}: {changed_words(_text(was[column]), _text(now[column]))}"


def _text(value: Any) -> str:
    return value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)
