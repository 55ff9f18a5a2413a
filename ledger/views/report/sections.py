"""What the templates are given about one revision of a sound ledger."""

import shlex
from collections.abc import Sequence
from typing import Any

import msgspec

from ledger.evidence.reading import Reader
from ledger.state import records as r
from ledger.views import tally
from ledger.views.report import outcomes, plots, timeline
from ledger.views.report.selection import at_most
from ledger.views.report.svg import Canvas
from ledger.views.report.transcripts import transcripts
from ledger.views.revision import RevisionView
from ledger.views.summary import Figures, summary

MAX_ROWS = 300
SIMULATED_MODELS = "simulated/"
_AMOUNTS = {
    "calls": "calls",
    "input_tokens": "input tokens",
    "output_tokens": "output tokens",
    "seconds": "seconds",
    "cost_usd": "cost (USD)",
}

Context = dict[str, Any]


def sections(view: RevisionView, by: Sequence[str], canvas: Canvas) -> Context:
    revision = view.state
    cells = [task for task in revision.tasks.values() if task.is_cell]
    by = by or outcomes.default_label(cells)
    figures = summary(view.reader, view.name, by)
    groups = outcomes.grouped(revision, by, figures)
    shown = groups[: outcomes.MAX_GROUPS]
    estimates = outcomes.estimates(revision, shown)
    return {
        "view": view,
        "figures": figures,
        "by": by,
        "groups": shown,
        "group_count": len(groups),
        "cell_count": len(cells),
        "grid": outcomes.grid(shown),
        "listed_cells": [view.task(cell.id) for cell in at_most(outcomes.MAX_LISTED_CELLS, cells, outcomes.incomplete)],
        "estimates": estimates,
        "score_plots": {name: plots.scores(canvas, name, rows) for name, rows in estimates.items() if view.estimable},
        "revisions": _revisions(view.reader),
        **_registration(view),
        **_spending(figures, shown, canvas),
        **_calls(view, canvas),
    }


def _revisions(reader: Reader) -> list[Context]:
    """From each one's last `stop` or `close`, so that only the reported revision is held in memory."""
    ends = {event.revision: event for event in reader.store.select("revision NOTNULL AND kind IN ('stop', 'close')")}
    rows = []
    for name, status in reader.verdict().statuses.items():
        end = ends.get(name)
        record = end and r.decode(end.kind, end.data or b"")
        rows.append({"name": name, "status": status, "time": reader.event(reader.begins[name]).time, "end": record})
    return rows


def _registration(view: RevisionView) -> Context:
    registration = None if view.public else view.state.registration
    models = sorted({call.model for call in view.state.calls.values() if call.model})
    named = [*models, *(model for route in view.protocol.attest for model in route.models)]
    named += [str(task.own_labels.get("model")) for task in view.state.tasks.values()]  # a public copy has no calls
    limitations = view.protocol.limitations or []
    return {
        "registration": registration,
        "command": registration and shlex.join(registration.command),
        "models": models,
        "simulated": any(model.startswith(SIMULATED_MODELS) for model in named),
        "stop_rules": msgspec.structs.asdict(view.protocol.stop),
        "limitations": [limitations] if isinstance(limitations, str) else limitations,
        "uncaptured": sorted(
            {entry.record.address for entry in view.state.entries if isinstance(entry.record, r.Uncaptured)}
        ),
    }


def _spending(figures: Figures, groups: Sequence[outcomes.Group], canvas: Canvas) -> Context:
    parts = figures["accounting"]
    amounts = [
        {"name": name, "ceiling": figures["budget"].get(key), **{part: parts[part][key] for part in parts}}
        for key, name in _AMOUNTS.items()
    ]
    bounded = [row for row in amounts if row["ceiling"]]
    timed = [(group.name, group.figures["time"]) for group in groups if group.figures["time"]]
    return {
        "amounts": amounts,
        "budget_plot": bounded and plots.budgets(canvas, bounded),
        "time_plot": timed and plots.time(canvas, timed),
        "timed": timed,
        "categories": tally.TIMES,
    }


def _calls(view: RevisionView, canvas: Canvas) -> Context:
    spans, span_count = timeline.spans(view)
    attested = [call for call in view.state.calls.values() if call.lookups or call.state in ("held", "quarantined")]
    shown, transcript_count = transcripts(view)
    first_call: dict[int | None, int] = {}
    for each in shown:
        for task in view.state.tasks[each.task].lineage():
            first_call.setdefault(task.id, each.seq)
    return {
        "timeline": spans and plots.timeline(canvas, spans),
        "spans": len(spans),
        "span_count": span_count,
        "attested": [
            (call, _attestation(view, call.released))
            for call in at_most(MAX_ROWS, attested, lambda call: call.state != "returned")
        ],
        "attested_count": len(attested),
        "transcripts": shown,
        "transcript_count": transcript_count,
        "first_call": first_call,
    }


def _attestation(view: RevisionView, seq: int | None) -> r.Terminal | None:
    event = view.reader.event(seq) if seq else None
    return r.read(r.Terminal, event.data or b"") if event and event.kind == "terminal" else None
