"""A revision's calls in time, and by model and step."""

import json
import re
from collections import Counter
from math import ceil

from msgspec import Struct, field

from ledger.state import accounting
from ledger.state import records as r
from ledger.views.report.transcripts import Transcripts, state_of
from ledger.views.report.wording import Data, shared_start, used
from ledger.views.revision import RevisionView
from ledger.views.steps import Request

MAX_SPANS = 600
_MAX_OPENINGS = 8
_OPENING_CHARS = 120


def timeline(view: RevisionView) -> Data:
    """When calls were sent, answered and attested. It rests on events' headers, so a public copy has it too.

    A long run is thinned out evenly, and keeps calls that went wrong.
    """
    store, calls = view.reader.store, view.state.calls
    asked = store.of_revision(view.name, "kind = 'intent'", bodies=False)
    intents = [event.seq for event in asked] if view.public else list(calls)
    troubled = [call.seq for call in calls.unusual() if state_of(call) != "returned"]
    chosen = {seq for each in (intents, troubled) for seq in each[:: ceil(len(each) / MAX_SPANS) or 1]}
    spans: dict[int | None, Data] = {}
    origin = 0
    kinds = "kind IN ('return', 'failure', 'metadata', 'terminal')"
    among = "IN (SELECT value FROM json_each(?1))"
    query = f"seq {among} OR ref {among} AND {kinds}"
    for event in store.of_revision(view.name, query, json.dumps(sorted(chosen)), bodies=False):
        origin = origin or (event.time if event.kind == "intent" else 0)
        at = (event.time - origin) / accounting.MICRO
        if event.seq in chosen:
            spans[event.seq] = {"seq": event.seq, "start": at, "end": at, "state": "pending", "lookups": []}
        elif (span := spans.get(event.ref)) is None:
            continue
        elif event.kind == "metadata":
            span["lookups"].append(at)
        elif event.kind == "terminal":
            span["settled"] = at
            if r.read(r.Terminal, store.data(event.seq)).status == "quarantined":
                span["state"] = "quarantined"
        else:
            span["end"], span["state"] = at, "returned" if event.kind == "return" else "error"
    for seq, span in spans.items():
        if call := calls.get(seq or 0):
            span["state"] = "action" if call.action and call.ok else state_of(call)
    return {"spans": list(spans.values()), "total": len(intents)}


class _Step(Struct):
    first: int
    openings: list[str] = []
    failed: int = 0
    totals: r.Totals = field(default_factory=r.Totals)


def by_model_and_step(transcripts: Transcripts) -> list[Data]:
    """For a study with no cells. A step is the requests of one program whose prompts open with the same words."""
    view = transcripts.view
    calls = view.state.calls.requests()
    openings = [_opening(Request(view, call)) for call in calls]
    keys = [tuple(re.sub(r"\d+", "0", opening).split()[:2]) for opening in openings]
    common = {key for key, count in Counter(keys).most_common(_MAX_OPENINGS) if count > 1}
    groups: dict[tuple[str | None, str | None, tuple[str, ...] | None], _Step] = {}
    for call, opening, key in zip(calls, openings, keys, strict=True):
        name = view.state.jobs.model_of(call), transcripts.program(call), key if key in common else None
        step = groups.setdefault(name, _Step(call.seq))
        step.openings.append(opening)
        step.failed += state_of(call) != "returned"
        accounting.count(step.totals, call, view.protocol)
    return [
        {
            "model": model,
            "program": program,
            "opening": min(step.openings)[: shared_start(min(step.openings), max(step.openings))],
            "first": step.first,
            "requests": len(step.openings),
            "failed": step.failed,
            "used": used(step.totals, view.uncaptured),
        }
        for (model, program, _), step in groups.items()
    ]


def _opening(request: Request) -> str:
    messages = request.messages
    return (messages[0].text if messages else f"{request.method} {request.url}")[:_OPENING_CHARS]
