"""A last look for credentials in all that a replayable export would publish.

Recording removes those that it recognises. This also catches one in a file that was too large to store, in a revision
that an older release recorded, and any that the exporting user's environment or key files hold.
"""

import io
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from ledger.chain.event import Event
from ledger.chain.store import Store
from ledger.credentials.binary import bytes_values, may_hide_text
from ledger.credentials.contents import LEFT_OUT
from ledger.credentials.finding import find
from ledger.credentials.known import Known
from ledger.credentials.unpacking import Unsearchable, blocks_of, hidden_texts, pieces
from ledger.providers.encoding import decode_content
from ledger.state import records as r
from seals.errors import Unusable

MAX_LISTED = 10
_Text = bytes | Unsearchable


def screen(
    store: Store, paths: dict[int, str], files: dict[str, Path], known: Known, *, allow_lookalikes: bool
) -> None:
    """Raises Unusable if the ledger or the files hold a credential. `paths` names the content of `file` events."""
    certain: dict[str, None] = {}
    lookalikes: dict[str, str] = {}
    unsearched: dict[str, str] = {}
    for place, data, is_noisy in _texts(store, paths, files):
        if isinstance(data, Unsearchable):
            unsearched[place] = f"{place} ({data})"
        elif known.find(data) or data.endswith(LEFT_OUT):
            certain[place] = None
        elif not allow_lookalikes and (found := next(find(data, thorough=True, bare_tokens=not is_noisy), None)):
            lookalikes.setdefault(found[0], place)
    if certain:
        raise Unusable(
            f"Nothing was exported: a credential of yours is in {_listed(list(certain))}. Rotate it,"
            " and export a revision that doesn't hold it. A file can be left out with `private` in ledger.toml."
        )
    if lookalikes:
        places = [f"{place} ({value[:4]}…, {len(value)} characters)" for value, place in lookalikes.items()]
        raise Unusable(
            f"Nothing was exported: what looks like a credential is in {_listed(places)}. `ledger log` shows the"
            " events. If one is real, rotate it and export a revision without it. If none is, pass --allow-lookalikes."
        )
    if unsearched and not allow_lookalikes:
        raise Unusable(
            f"Nothing was exported: {_listed(list(unsearched.values()))} can't be searched for credentials."
            " If you know that there is none, pass --allow-lookalikes."
        )


def _listed(places: list[str]) -> str:
    more = f", and {len(places) - MAX_LISTED:,} more" if len(places) > MAX_LISTED else ""
    return ", ".join(places[:MAX_LISTED]) + more


def _texts(store: Store, paths: dict[int, str], files: dict[str, Path]) -> Iterator[tuple[str, _Text, bool]]:
    """Each text with its place, and whether it may well hold random tokens, as replies and archives do."""
    for event in store.select("body NOTNULL AND kind != 'seal'"):
        place = paths.get(event.seq) or f"event {event.seq} ({event.kind})"
        is_reply = event.revision is not None and event.kind in ("return", "failure")
        yield place, event.data or b"", is_reply
        decoded = _decompressed(event) if is_reply else b""
        values = [value for _, value in bytes_values(event.data or b"")]
        yield from ((place, data, True) for data in (decoded, *values) if data)
        for data in filter(may_hide_text, (decoded or event.payload, *values)):
            yield from ((place, text, True) for text in _hidden(io.BytesIO(data)))
    for name, path in files.items():
        with path.open("rb") as stream:
            yield from ((name, piece, False) for piece in pieces(blocks_of(stream)))
            yield from ((name, text, True) for text in _hidden(stream))


def _hidden(stream: IO[bytes]) -> Iterator[_Text]:
    try:
        yield from hidden_texts(stream)
    except Unsearchable as why:
        yield why


def _decompressed(event: Event) -> bytes:
    ending = r.decode(event.kind, event.data or b"")
    headers = ending.headers if isinstance(ending, r.Ending) else []
    coding = ",".join(value for name, value in headers if name.lower() == "content-encoding")
    return decode_content(event.payload, coding) if coding else b""
