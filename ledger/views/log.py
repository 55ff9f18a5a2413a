"""A ledger's events, filtered, with their bodies made readable."""

import json
import math
import sqlite3
from base64 import b64encode
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import msgspec

from ledger.chain.event import Event, line_of
from ledger.chain.store import Store
from ledger.evidence.reading import Reader
from ledger.providers.encoding import decode_content
from ledger.state import records as r
from ledger.state.revision import Revision
from ledger.values import plain
from ledger.views import tally
from ledger.views.steps import content_encoding
from ledger.views.summary import require_labels
from seals.errors import Unusable

_TREE_FIELDS = ("labels", "value", "values")


def events(
    reader: Reader,
    name: str | None = None,
    *,
    kinds: Sequence[str] = (),
    labels: Sequence[tuple[str, str]] = (),
    everything: bool = False,
    bodies: bool = False,
) -> Iterator[Event]:
    """With no name, those of the newest revision and of none. Hidden replies have no body."""
    names = reader.names if everything or not reader.names else [reader.resolve(name)]
    reader.verdict(names if labels or (bodies and not everything) else ())
    where, values = "1", list[str]()
    if names and not everything:
        where, values = "revision = ?" if name else "(revision = ? OR revision IS NULL)", names
    if kinds:
        _require_kinds(reader, kinds)
        found = _of_kinds(reader.store, kinds, where, values, bodies)
    else:
        found = reader.store.select(where, *values, bodies=bodies)
    if labels:
        tasks = _tasks([reader.revision(each) for each in names or [reader.resolve(None)]], labels)
        found = (event for event in found if (event.revision, event.task) in tasks)
    return map(reader.visible, found) if bodies else found


def _of_kinds(store: Store, kinds: Sequence[str], where: str, values: list[str], bodies: bool) -> Iterator[Event]:
    """On the store's own read-only connection, so that it sees just the events that were checked."""
    from sqlite_utils import Database

    table = Database(store.connection, recursive_triggers=False, execute_plugins=False)["events"]
    where += f" AND kind IN ({', '.join('?' * len(kinds))})"
    columns = f"seq, revision, kind, task, ref, time, {'body' if bodies else 'NULL'}"
    try:
        for row in table.rows_where(where, [*values, *kinds], order_by="seq", select=columns):
            yield store.event_of(tuple(row.values()))
    except sqlite3.Error as error:
        raise Unusable(f"The ledger can't be read now ({error}). Try again, or read a copy.") from None


def _require_kinds(reader: Reader, kinds: Sequence[str]) -> None:
    own = {*r.RECORDS, *r.OUTSIDE, "seal", "note"}
    if unknown := [kind for kind in kinds if kind not in own]:
        valid = own | reader.kinds()
        for kind in unknown:
            if kind not in valid:
                raise Unusable(f"There is no kind of event {kind!r}. {tally.nearest(kind, sorted(valid))}")


def _tasks(revisions: list[Revision], labels: Sequence[tuple[str, str]]) -> set[tuple[str | None, int | None]]:
    """Those that have, or inherit, all of the labels."""
    for name, _ in labels:
        if not any(name in tally.label_names(revision) for revision in revisions):
            require_labels(revisions[-1], [name])
    return {
        (revision.name, task.id)
        for revision in revisions
        for task in revision.tasks.values()
        if (trees := task.label_trees()) and all(name in trees and _reads_as(trees[name], v) for name, v in labels)
    }


def _reads_as(tree: r.Tree, text: str) -> bool:
    """As Python or JSON would write it: `True` and `true` both do."""
    value = plain(tree)
    return text == str(value) or (not isinstance(value, str) and text == json.dumps(value))


def line(reader: Reader, event: Event, *, body: bool) -> dict[str, Any]:
    """A body that can't be shown is None, and `withheld` says why."""
    found = {name: getattr(event, name) for name in ("seq", "revision", "kind", "task", "ref", "time")}
    if body and event.data is None:
        hidden = event.revision is not None and event.seq in reader.hidden(event.revision)
        found |= {"body": None, "withheld": "not attested" if hidden else "public copy"}
    elif body:
        found["body"] = readable(event)
    return found


def readable(event: Event) -> Any:
    """The body's fields, with the payload under `payload`, or under `payload_base64` if it is no text."""
    fields = msgspec.json.decode(line_of(event.data or b""))
    if event.revision is None and event.kind not in (*r.OUTSIDE, "seal"):
        return plain(fields)
    fields |= {name: plain(fields[name]) for name in _TREE_FIELDS if name in fields}
    payload = event.payload
    if not payload:
        return fields
    if "action" in fields or (event.kind == "return" and "status" not in fields):
        with suppress(ValueError, RecursionError):  # then it is no value, and is shown as the bytes that it is
            return fields | {"payload": plain(msgspec.json.decode(payload))}
    if event.kind == "registration":
        return fields | {"payload": payload.decode(errors="surrogateescape").split("\0")[:-1]}
    headers = fields.get("headers", [])
    payload = decode_content(payload, content_encoding(list(headers.items()) if isinstance(headers, dict) else headers))
    try:
        text = payload.decode()
    except UnicodeDecodeError:
        return fields | {"payload_base64": b64encode(payload).decode()}
    return fields | {"payload": text if event.kind == "file" else _parsed(text)}


def _finite(text: str) -> float:
    if not math.isfinite(value := float(text)):
        raise ValueError(text)
    return value


def _parsed(text: str) -> Any:
    """The text itself, unless it is one document that strict JSON can hold."""
    try:
        value = json.loads(text, parse_constant=_finite, parse_float=_finite)
        json.dumps([[[[[[[[value]]]]]]]])  # it has to be written again from deeper in the stack
    except (ValueError, RecursionError):
        return text
    return value
