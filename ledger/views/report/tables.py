"""Cells and calls as tables, column by column. The page sorts and filters them."""

from collections.abc import Iterable, Sequence
from typing import Any

from ledger.state import accounting
from ledger.state import records as r
from ledger.state.entities import Call, Task
from ledger.values import plain
from ledger.views import tally
from ledger.views.diff.scores import mean
from ledger.views.report.transcripts import Transcripts, cell_of, kind_of, state_of
from ledger.views.report.wording import AMOUNTS, Data, Turn, figure, label_pairs, label_value, text_of, used
from ledger.views.revision import RevisionView
from ledger.views.steps import Request
from ledger.views.summary import counted_scores


def column(name: str, kind: str, values: list[Any], **more: Any) -> Data:
    """`kind` is label, state, score, text, count, cost, seconds, time or reply."""
    return {"name": name, "kind": kind, "values": values, **more}


def label_columns(tasks: Sequence[Task]) -> list[Data]:
    """One row for each of `tasks`, which may repeat."""
    labels = {task: {name: label_value(tree) for name, tree in task.label_trees().items()} for task in {*tasks}}
    names = dict.fromkeys(name for task in dict.fromkeys(tasks) for name in labels[task])
    return [column(name, "label", [labels[task].get(name) for task in tasks]) for name in names]


def cell_scores(view: RevisionView, cell: Task) -> dict[str, float]:
    """By name, the mean of the scores that count in a cell and in the tasks inside it."""
    tasks = list(tally.family(cell)) if cell.id else [cell]
    return {name: mean(values) for name, values in counted_scores(view.state, tasks).items()}


def _used(view: RevisionView, task: Task) -> Data:
    if view.public and task.status is None:  # a copy has a task's totals only once it has ended
        return {name: [None, False] for name in AMOUNTS}
    inside = tally.family(task) if task.id else [task]
    return used(tally.totals_of(view.state, inside), view.uncaptured)


def _requests(cell: Task) -> list[Call]:
    return [call for task in tally.family(cell) for call in task.calls if call.action is None]


def _models(labels: list[Data], models: list[str | None]) -> list[Data]:
    """The column of the models that were asked for, unless a label called `model` already says the same."""
    said = next((each["values"] for each in labels if each["name"] == "model"), None)
    if said and all(model in (label, None) for model, label in zip(models, said, strict=True)):
        return []
    return [column("model", "text", models)]


def cells_table(view: RevisionView, cells: Sequence[Task], total: int) -> Data:
    scores = [cell_scores(view, cell) for cell in cells]
    amounts: dict[str, tuple[list[Any], list[int]]] = {name: ([], []) for name in AMOUNTS}
    models, last = [], []
    for row, cell in enumerate(cells):
        for name, (value, low) in _used(view, cell).items():
            amounts[name][0].append(value)
            amounts[name][1].extend([row] * low)
        requests = _requests(cell)
        models.append(", ".join(dict.fromkeys(filter(None, map(view.state.jobs.model_of, requests)))) or None)
        last.append(max((call.seq for call in requests), default=None))

    def amount(name: str, kind: str, key: str) -> Data:
        return column(name, kind, amounts[key][0], at_least=amounts[key][1])

    names = dict.fromkeys(name for each in scores for name in each)
    labels = label_columns(cells)
    return {
        "total": total,
        "ids": [cell.id for cell in cells],
        "columns": [
            *labels,
            column("status", "state", [cell.status or "open" for cell in cells]),
            *(column(name, "score", [figure(each.get(name)) for each in scores]) for name in names),
            *_models(labels, models),
            amount("calls", "count", "calls"),
            amount("tokens_in", "count", "input_tokens"),
            amount("tokens_out", "count", "output_tokens"),
            amount("cost", "cost", "cost_usd"),
            column("seconds", "seconds", [cell.time and sum(tally.spent(cell)) / accounting.MICRO for cell in cells]),
            column("last_reply", "reply", last),
        ],
    }


def calls_table(transcripts: Transcripts, calls: Sequence[Call], total: int) -> Data:
    view = transcripts.view
    names = ("model", "status", "input_tokens", "output_tokens", "cost_usd", "seconds")
    values: dict[str, list[Any]] = {name: [] for name in names}
    low = []
    for row, call in enumerate(calls):
        request = Request(view, call)
        low += [row] * request.lower_bound
        for name in names:
            values[name].append(getattr(request, name))
    ids, labels = [call.seq for call in calls], label_columns([view.state.tasks[call.task] for call in calls])
    return {
        "total": total,
        "ids": ids,
        "columns": [
            *labels,
            column("status", "state", list(map(state_of, calls))),
            *_models(labels, values["model"]),
            column("program", "text", list(map(transcripts.program, calls))),
            column("http", "text", values["status"]),
            column("tokens_in", "count", values["input_tokens"]),
            column("tokens_out", "count", values["output_tokens"]),
            column("cost", "cost", values["cost_usd"], at_least=low),
            column("seconds", "seconds", values["seconds"]),
            column("sent", "time", [call.time for call in calls]),
            column("exchange", "reply", ids),
        ],
    }


def cell_page(transcripts: Transcripts, cell: Task) -> Data:
    """A cell's labels, scores, facts and use, and the seq and kind of each of its steps."""
    view, state = transcripts.view, transcripts.view.state
    own = [view.task(task.id) for task in own_tasks(cell)]
    facts: dict[str, list[r.Tree]] = {}
    for fact in sorted((fact for task in own for fact in task.facts), key=lambda fact: fact.seq):
        facts.setdefault(fact.name, []).append(fact.tree)
    outer = cell.parent and cell_of(cell.parent)
    return {
        "id": cell.id or 0,
        "labels": label_pairs(cell.label_trees()),
        "status": (cell.status or "open") if cell.id else None,
        "abstained": cell.abstained,
        "error": own[0].error,
        "used": _used(view, cell),
        "seconds": cell.time and sum(tally.spent(cell)) / accounting.MICRO,
        "scores": [
            {
                "name": score.name,
                "value": figure(score.value),
                "counts": tally.scores_count(state, task.state),
                "within": [] if task.state is cell else label_pairs(task.state.own_labels),
            }
            for task in own
            for score in task.state.scores
        ],
        "facts": [
            {"last": Turn(name, text_of(plain(trees[-1]))), "count": len(trees)} for name, trees in facts.items()
        ],
        "outer": outer.id if outer else None,
        "inner": [
            {"id": child.id, "labels": label_pairs(child.own_labels)}
            for task in own
            for child in task.state.children
            if child.is_cell and cell.id
        ],
        "steps": [[step.seq, kind_of(step)] for step in transcripts.steps(cell)],
    }


def own_tasks(cell: Task) -> Iterable[Task]:
    """The cell, and the plain tasks inside it."""
    yield cell
    for child in cell.children:
        if not child.is_cell:
            yield from own_tasks(child)
