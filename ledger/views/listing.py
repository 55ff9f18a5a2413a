"""Events as lines for a person to read."""

import json
import textwrap
import time
from collections.abc import Iterable, Iterator
from typing import Any

from rich.cells import cell_len, set_cell_size

from ledger.chain.event import Event, line_of
from ledger.evidence.reading import Reader
from ledger.views import log
from seals.console import inert

_LEADS = ("action", "name", "path", "text", "method", "model", "status", "reason", "choice", "size", "address")
_DETAILS = ("labels", "value", "url", "message", "command")


def listing(reader: Reader, events: Iterable[Event], width: int, *, bodies: bool) -> Iterator[str]:
    """One line an event, cut to the width. With `bodies`, each is followed by its whole body."""
    digits, current, day = max(3, len(str(reader.store.size))), "", ""
    for event in events:
        moment = time.gmtime(min(max(event.time // 10**6, 0), 2**35))
        date = time.strftime("%Y-%m-%d", moment)
        if (event.revision or "no revision", date) != (current, day):
            gap, current, day = "\n" if current else "", event.revision or "no revision", date
            yield f"{gap}{current}, {date} (UTC)"
            yield f"{'seq':>{digits}} {'time':8} {'kind':12} {'task':>4} {'ref':>{digits}}"
        text = (
            f"{event.seq:{digits}} {time.strftime('%H:%M:%S', moment)} {event.kind:12}"
            f" {event.task or '':>4} {event.ref or '':>{digits}}  {_gist(reader, event)[: 2 * width]}"
        )
        text = inert(text).replace("\n", r"\n").expandtabs(1).rstrip()
        yield text if cell_len(text) <= width else set_cell_size(text, width - 1) + "…"
        if bodies and event.data is not None and (body := log.readable(event)) != {}:
            yield textwrap.indent(inert(json.dumps(body, indent=2, ensure_ascii=False)), "    ")


def _gist(reader: Reader, event: Event) -> str:
    if event.data is None:
        return f"(withheld: {log.line(reader, event, body=True)['withheld']})"
    fields = log.readable(Event(event.seq, event.revision, event.kind, None, None, 0, line_of(event.data)))
    if not isinstance(fields, dict):
        return _word(fields)
    if event.revision is None and event.kind != "note":
        return _word(fields) if fields else ""
    words = [_word(fields[name]) for name in (*_LEADS, *_DETAILS) if fields.get(name) is not None]
    if usage := fields.get("usage"):
        words.append(f"{usage.get('input_tokens', '?')} in, {usage.get('output_tokens', '?')} out")
    if isinstance(error := fields.get("error"), dict):
        words.append(f"{str(error.get('type')).rpartition(':')[2]}: {error.get('text', '')}")
    return " ".join(words)


def _word(value: Any) -> str:
    if isinstance(value, dict):
        return " ".join(f"{name}={each}" for name, each in value.items())
    return str(value)
