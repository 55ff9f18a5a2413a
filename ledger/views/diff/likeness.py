"""When two outputs with different bytes still say the same."""

import gzip
import io
import re
import sqlite3
import zipfile
from collections import Counter
from contextlib import closing

from ledger.state import records as r
from ledger.state.revision import Revision

_ADDRESS = rb"(?<= at )0x[0-9a-f]{6,16}"
_CREATED = (
    rb"/(?:Creation|Mod)Date ?\([^)]*\)|/ID ?\[[^\]]*\]|<dc:date>[^<]*|%%CreationDate:[^\n]*"
    rb'|(?<=["#])[a-zA-Z_]{1,8}[0-9a-f]{10}(?=[")])'  # the random ids in matplotlib's SVG
)
_NOTEBOOK_TIMES = rb'"\d{4}-\d\d-\d\dT[0-9:.]+Z?"|"duration": [0-9.e-]+|"id": "[0-9a-f]{8}"'
_MAX_EXPANDED = 256 << 20


def concurrent(revision: Revision) -> bool:
    return (
        any(getattr(entry.record, "lane", "") for entry in revision.entries)
        or any(call.lane and call.within is None for call in revision.calls.values())
        or any(isinstance(e.record, r.Schedule) and e.record.concurrency > 1 for e in revision.entries)
    )


def without_addresses(data: bytes) -> bytes:
    return re.sub(_ADDRESS, b"", data)


def text_excuse(was: bytes, now: bytes, *, any_order: bool) -> str | None:
    """What two texts differ in, if that is all. The project's path has been made the same in both."""
    if was == now:
        return "the project's path"
    was, now = without_addresses(was), without_addresses(now)
    if was == now:
        return "memory addresses"
    if any_order and Counter(was.splitlines()) == Counter(now.splitlines()):
        return "the order of its lines, under concurrency"
    return None


def packaging_excuse(name: str, was: bytes, now: bytes) -> str | None:
    try:
        same = _without_times(name, was) == _without_times(name, now)
    except Exception:  # not the format that it seemed, so its bytes decide
        return None
    return "its packaging, or the time at which it was made" if same else None


def _without_times(name: str, data: bytes) -> object:
    """The content of a format that embeds when it was made. Raises for one that is malformed."""
    if data.startswith(b"PK\3\4"):
        with zipfile.ZipFile(io.BytesIO(data)) as archive:  # a member's CRC-32 and size stand for its content
            members = [each for each in archive.infolist() if not each.filename.startswith("docProps/")]
            return [(each.filename, each.CRC, each.file_size) for each in members]
    if data.startswith(b"\x1f\x8b"):
        expanded = gzip.GzipFile(fileobj=io.BytesIO(data)).read(_MAX_EXPANDED)
        return expanded if len(expanded) < _MAX_EXPANDED else data
    if data.startswith(b"SQLite format 3\0"):
        with closing(sqlite3.connect(":memory:")) as database:
            database.deserialize(data[:18] + b"\1\1" + data[20:])  # out of WAL mode, which memory lacks
            return list(database.iterdump())
    if name.endswith((".pdf", ".svg", ".ps", ".eps")):
        return re.sub(_CREATED, b"", data)
    return re.sub(_NOTEBOOK_TIMES, b"", data) if name.endswith(".ipynb") else data
