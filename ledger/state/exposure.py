"""Reading an `exposure`: the bytes that its spans count in, and an event's body without them."""

from collections.abc import Iterable, Mapping

from ledger.credentials.known import PLACEHOLDER_BYTES, replace_spans
from ledger.providers.encoding import decode_content
from ledger.state import records as r

MAX_NAMED = 10


def _coding(kind: str, data: bytes) -> str:
    if kind not in ("return", "failure") or b"ncoding" not in data[: data.find(b"\n")]:
        return ""
    ending: r.Ending = r.decode(kind, data)  # type: ignore[assignment]
    return next((value for name, value in ending.headers if name.lower() == "content-encoding"), "")


def readable(kind: str, data: bytes) -> bytes:
    """An event's body, with a reply's content coding undone."""
    if not (coding := _coding(kind, data)):
        return data
    line, _, payload = data.partition(b"\n")
    return b"%b\n%b" % (line, decode_content(payload, coding))


def masked(kind: str, data: bytes, spans: Iterable[tuple[int, int]]) -> bytes:
    """The body with a placeholder in each span. A reply that was coded comes back decoded, and says so."""
    hidden = replace_spans(readable(kind, data), sorted(spans), lambda _: PLACEHOLDER_BYTES)
    if not _coding(kind, data):
        return hidden
    ending: r.Ending = r.decode(kind, hidden)  # type: ignore[assignment]
    ending.headers = [(name, value) for name, value in ending.headers if name.lower() != "content-encoding"]
    return r.encode(ending, hidden.partition(b"\n")[2])


def name_events(kinds: Mapping[int, str]) -> str:
    """For a message, such as "events 3 (file) and 12 (print)". `kinds` is by seq."""
    names = [f"{seq} ({kind})" for seq, kind in sorted(kinds.items())[:MAX_NAMED]]
    if len(kinds) > MAX_NAMED:
        names.append(f"{len(kinds) - MAX_NAMED:,} more")
    return f"event {names[0]}" if len(names) == 1 else f"events {', '.join(names[:-1])} and {names[-1]}"
