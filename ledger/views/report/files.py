"""A revision's outputs, inputs and sources, and the content of each as a table, a picture or text."""

import csv
import io
import json
from base64 import b64encode
from contextlib import suppress
from importlib import import_module
from pathlib import PurePosixPath
from typing import Any

from msgspec import structs

from ledger.evidence.pipeline import origins
from ledger.state import records as r
from ledger.state.workspace import outside
from ledger.views.report.tables import column
from ledger.views.report.wording import Data, Turn, text_of
from ledger.views.revision import RevisionView

_PICTURES = {".png": "png", ".jpg": "jpeg", ".jpeg": "jpeg", ".gif": "gif", ".webp": "webp", ".svg": "svg+xml"}
_MAX_COLUMNS = 200
_MAX_PARQUET_VALUES = 200_000
_SAFE_PYARROW = 15  # reading a file could run code in it before 14.0.1


class Files:
    """A file is known to the page by its place in `listed`: outputs, then inputs, then sources."""

    def __init__(self, view: RevisionView) -> None:
        self._view = view
        self.listed: list[tuple[str, str, r.File | None]] = []
        if not view.public:
            space = view.workspace
            self.listed += [("output", path, file) for path, file in space.outputs.items() if file]
            self.listed += [("input", path, each.file) for path, each in space.inputs.items()]
            self.listed += [("source", path, file) for path, file in space.sources.items()]

    def listing(self) -> list[Data]:
        written = {each.path: structs.asdict(each) for each in origins(self._view.reader, self._view.name)}
        return [
            {
                "role": role,
                "path": path,
                "outside": outside(path),
                "origin": None if role == "output" else written.get(path),
                "size": file and file.size,
                "sha256": file and file.sha256,
                "stored": bool(file and file.stored),
            }
            for role, path, file in self.listed
        ]

    def _bytes(self, index: int) -> bytes | None:
        file = self.listed[index][2]
        return self._view.reader.event(file.stored).payload if file and file.stored else None

    def texts(self, index: int) -> list[Turn]:
        """What a search looks through."""
        path = self.listed[index][1]
        text = None if _picture_type(path) else _text(self._bytes(index))
        return [Turn("", path), *([Turn("file", text)] if text else [])]

    def content(self, index: int) -> Data:
        path, data = self.listed[index][1], self._bytes(index)
        if data is None:
            return {"path": path}
        if picture := _picture_type(path):
            return {"path": path, "picture": Turn("picture", f"data:image/{picture};base64,{b64encode(data).decode()}")}
        if (text := _text(data)) is None:
            table = _parquet(data) if path.endswith(".parquet") else None
            return {"path": path, "base64": Turn("bytes", b64encode(data).decode()), "table": table}
        return {"path": path, "text": Turn("file", text), "table": _table(PurePosixPath(path).suffix.lower(), text)}


def _picture_type(path: str) -> str | None:
    return _PICTURES.get(PurePosixPath(path).suffix.lower())


def _text(data: bytes | None) -> str | None:
    with suppress(UnicodeDecodeError):
        return None if data is None or b"\0" in data else data.decode("utf-8-sig")
    return None


def _table(suffix: str, text: str) -> Data | None:
    """None unless the file has rows under one set of names. Every value stays the text that it was."""
    beside: list[Turn] = []
    try:
        names, rows = _delimited(text, suffix) if suffix in (".csv", ".tsv") else _records(text, suffix, beside)
    except (ValueError, RecursionError, csv.Error):
        return None
    return _as_table(names, rows, beside)


def _as_table(names: list[str], rows: list[list[Any]], beside: list[Turn]) -> Data | None:
    if not rows or not 0 < len(names) <= _MAX_COLUMNS or any(len(row) != len(names) for row in rows):
        return None
    columns = [column(name, "text", [row[at] for row in rows]) for at, name in enumerate(names)]
    return {"total": len(rows), "ids": list(range(1, len(rows) + 1)), "columns": columns, "beside": beside}


def _parquet(data: bytes) -> Data | None:
    """Read with pyarrow where it is installed, as it is beside a study that wrote such a file."""
    try:
        arrow, parquet = import_module("pyarrow"), import_module("pyarrow.parquet")
    except ImportError:
        return None
    if int(arrow.__version__.partition(".")[0]) < _SAFE_PYARROW:
        return None
    try:
        file = parquet.ParquetFile(io.BytesIO(data))
        if file.metadata.num_rows * file.metadata.num_columns > _MAX_PARQUET_VALUES:
            return None
        table = file.read()
        columns = [[None if value is None else str(value) for value in each.to_pylist()] for each in table.columns]
    except (arrow.ArrowException, OSError, ValueError, OverflowError):
        return None
    return _as_table(table.column_names, [list(row) for row in zip(*columns, strict=True)], [])


def _delimited(text: str, suffix: str) -> tuple[list[str], list[list[Any]]]:
    lines = csv.reader(io.StringIO(text, newline=""), delimiter="," if suffix == ".csv" else "\t")
    names, *rows = filter(None, lines)
    return names, rows


def _records(text: str, suffix: str, beside: list[Turn]) -> tuple[list[str], list[list[Any]]]:
    """The fields of a JSON object that aren't the table are added to `beside`."""
    records = json.loads(text) if suffix == ".json" else None
    if isinstance(records, dict):  # such as {"accuracy": 0.5, "rows": […]}, whose longest list is the table
        lists = {name: each for name, each in records.items() if isinstance(each, list)}
        longest = max(lists, key=lambda name: len(lists[name]), default="")
        beside += [Turn(name, text_of(each)) for name, each in records.items() if name != longest]
        records = lists.get(longest)
    if suffix in (".jsonl", ".ndjson"):
        records = [json.loads(line) for line in text.split("\n") if line.strip()]
    if not isinstance(records, list) or not all(isinstance(each, dict) for each in records):
        return [], []
    names = list(dict.fromkeys(name for each in records for name in each))[: _MAX_COLUMNS + 1]
    return names, [[text_of(each[name]) if name in each else None for name in names] for each in records]
