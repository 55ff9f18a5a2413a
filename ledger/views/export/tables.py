"""A public copy's tables. They are read from the copy, so they can't hold what it withholds."""

import csv
import io
import json
from collections.abc import Collection
from typing import Any

from ledger.evidence.reading import Reader
from ledger.views.revision import RevisionView
from ledger.views.rows import Row
from ledger.views.summary import summary
from seals.console import inert

_FORMULA_STARTS = tuple("=+-@\uff1d\uff0b\uff0d\uff20")  # with their full-width forms
_WITHHELD_COLUMNS = ("value", "error")  # of a cell; an empty column would read as "none"


def table_files(copy: Reader, name: str, public_kinds: Collection[str]) -> dict[str, bytes]:
    """By file name."""
    view = RevisionView(copy, name)
    cells = [{key: row[key] for key in row if key not in _WITHHELD_COLUMNS} for row in view.rows("cells")]
    tables = {"cells": cells, "scores": view.rows("scores")}
    if "fact" in public_kinds:
        tables["facts"] = view.rows("facts")
    files = {"summary.json": f"{_json(summary(copy, name), indent=2)}\n".encode()}
    for table, rows in tables.items():
        lines = ",\n".join(map(_json, rows))
        files |= {f"{table}.csv": _csv(rows), f"{table}.json": f"[\n{lines}\n]\n".encode()}
    return files


def _json(value: Any, indent: int | None = None) -> str:
    """Strict ASCII JSON. NaN and the infinities become text, since null means that a value is missing."""
    strict = json.loads(json.dumps(value), parse_constant=str)
    return json.dumps(strict, indent=indent).replace("##[", r"#\u0023[")


def _csv(rows: list[Row]) -> bytes:
    text = io.StringIO()
    table = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)  # some spreadsheets split at a bare semicolon
    table.writerow(map(_as_text, rows[0] if rows else ("revision", "seq", "task")))
    table.writerows(map(_as_text, row.values()) for row in rows)
    return text.getvalue().encode()


def _as_text(value: Any) -> Any:
    """A spreadsheet takes what follows an apostrophe as text."""
    if not isinstance(value, str):
        return value
    text = inert(value)
    return f"'{text}" if text.lstrip().startswith(_FORMULA_STARTS) else text
