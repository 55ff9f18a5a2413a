"""A public copy's tables. They are read from the copy, so they can't hold what it withholds."""

import codecs
import csv
import json
from collections.abc import Collection, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any

from ledger.evidence.reading import Reader
from ledger.views.revision import RevisionView
from ledger.views.rows import Row, rows
from ledger.views.summary import summary
from seals.console import inert
from seals.paths import write_new, writing_new

_FORMULA_STARTS = tuple("=+-@\uff1d\uff0b\uff0d\uff20")  # with their full-width forms


def write_tables(copy: Reader, name: str, public_kinds: Collection[str], folder: Path) -> None:
    view = RevisionView(copy, name)
    write_new(folder / "summary.json", f"{_json(summary(copy, name), indent=2)}\n".encode())
    _write(map(_without_results, rows(view, "cells")), folder / "cells")
    _write(rows(view, "scores"), folder / "scores")
    if "fact" in public_kinds:
        _write(rows(view, "facts"), folder / "facts")


def _without_results(cell: Row) -> Row:
    """An empty column would read as "none"."""
    del cell["value"], cell["error"]
    return cell


def _write(table: Iterator[Row], stem: Path) -> None:
    """As CSV and as JSON, a row at a time."""
    with writing_new(stem.with_suffix(".csv")) as csv_file, writing_new(stem.with_suffix(".json")) as json_file:
        # Some spreadsheets split at a bare semicolon.
        lines = csv.writer(codecs.getwriter("utf-8")(csv_file), quoting=csv.QUOTE_NONNUMERIC)
        first = list(islice(table, 1))
        lines.writerow(map(_as_text, first[0] if first else ("revision", "seq", "task")))
        json_file.write(b"[\n")
        for number, row in enumerate(chain(first, table)):
            lines.writerow([_as_text(value) if isinstance(value, str) else value for value in row.values()])
            json_file.write((",\n" * (number > 0) + _json(row)).encode())
        json_file.write(b"\n]\n")


def _json(value: Any, indent: int | None = None) -> str:
    """Strict ASCII JSON. NaN and the infinities become text, since null means that a value is missing."""
    text = json.dumps(value, indent=indent)
    if "NaN" in text or "Infinity" in text:
        text = json.dumps(json.loads(text, parse_constant=str), indent=indent)
    return text.replace("##[", r"#\u0023[")


def _as_text(value: str) -> str:
    """A spreadsheet takes what follows an apostrophe as text."""
    text = inert(value)
    return f"'{text}" if text.lstrip().startswith(_FORMULA_STARTS) else text
