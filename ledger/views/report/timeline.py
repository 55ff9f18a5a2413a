"""When each call was sent, answered and attested. It rests on headers, so a public copy has it too."""

from msgspec import Struct

from ledger.state import records as r
from ledger.state.accounting import MICRO
from ledger.state.entities import Call
from ledger.views.revision import RevisionView

MAX_SPANS = 1000


class Span(Struct):
    """Seconds since the first call. A lookup's result is None where it is withheld."""

    start: float
    end: float
    state: str = "no return"
    settled: float | None = None
    lookups: list[tuple[float, bool | None]] = []


def state_of(call: Call) -> str:
    """Its state, but "error" for a return that was no answer."""
    return "error" if call.state == "returned" and not call.ok else call.state


def spans(view: RevisionView) -> tuple[list[Span], int]:
    """Those of the first calls, and the number of all."""
    found: dict[int | None, Span] = {}
    count = origin = 0
    store, calls = view.reader.store, view.state.calls
    kinds = "kind IN ('intent', 'return', 'failure', 'metadata', 'terminal')"
    for event in store.select(f"revision = ? AND {kinds}", view.name, bodies=False):
        origin = origin or (event.time if event.kind == "intent" else 0)
        at = (event.time - origin) / MICRO
        if event.kind == "intent":
            count += 1
            if count <= MAX_SPANS:
                found[event.seq] = Span(at, at)
        elif (span := found.get(event.ref)) is None:
            continue
        elif event.kind == "metadata":
            records = calls[event.ref or 0].lookups if calls else None
            span.lookups.append((at, records[len(span.lookups)].found if records else None))
        elif event.kind == "terminal":
            span.settled = at
            if r.read(r.Terminal, store.data(event.seq)).status == "quarantined":
                span.state = "quarantined"
        else:
            span.end, span.state = at, "returned" if event.kind == "return" else span.state
    for seq, span in found.items():
        if call := calls.get(seq or 0):
            span.state = "action" if call.action and call.ok else state_of(call)
    return list(found.values()), count
