"""A public copy's tables. They are read from the copy, so they can't hold what it withholds."""

import csv
import io
import json
from collections.abc import Collection, Iterable, Iterator
from contextlib import closing
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any

from ledger.chain import forks
from ledger.evidence.reading import Reader
from ledger.views.revision import RevisionView
from ledger.views.rows import Row, rows
from ledger.views.summary import summary
from seals.console import inert
from seals.paths import write_new, writing_new

_BATCH_ROWS = 128
_FORMULA_STARTS = tuple("=+-@\uff1d\uff0b\uff0d\uff20")  # with their full-width forms


def write_tables(copy: Reader, name: str, public_kinds: Collection[str], folder: Path) -> None:
    view = RevisionView(copy, name)
    write_new(folder / "summary.json", f"{_json(summary(copy, name), indent=2)}\n".encode())
    events = view.state.last_seq - view.state.first_seq  # it is folded now, so making rows reads nothing from the file
    for table in ("cells", "scores", *(["facts"] if "fact" in public_kinds else [])):
        with closing(forks.ahead(partial(_batches, view, table), events)) as batches:
            _write(batches, folder / table)


def _batches(view: RevisionView, table: str) -> Iterator[list[Row]]:
    each = map(_without_results, rows(view, table)) if table == "cells" else rows(view, table)
    while batch := list(islice(each, _BATCH_ROWS)):
        yield batch


def _without_results(cell: Row) -> Row:
    """An empty column would read as "none"."""
    del cell["value"], cell["error"]
    return cell


def _write(batches: Iterator[list[Row]], stem: Path) -> None:
    """As CSV and as JSON."""
    with writing_new(stem.with_suffix(".csv")) as csv_file, writing_new(stem.with_suffix(".json")) as json_file:
        first = next(batches, [])
        csv_file.write(_csv([first[0] if first else ("revision", "seq", "task")]))
        json_file.write(b"[\n")
        for number, batch in enumerate(chain([first], batches)):
            csv_file.write(_csv(row.values() for row in batch))
            lines = _json(batch)[1:-1].replace(', {"revision": ', ',\n{"revision": ')  # in a text, quotes are escaped
            json_file.write((",\n" * (number > 0) + lines).encode())
        json_file.write(b"\n]\n")


def _csv(lines: Iterable[Iterable[Any]]) -> bytes:
    text = io.StringIO()
    safe = ([_as_text(value) if isinstance(value, str) else value for value in line] for line in lines)
    csv.writer(text, quoting=csv.QUOTE_NONNUMERIC).writerows(safe)  # some spreadsheets split at a bare semicolon
    return text.getvalue().encode()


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
