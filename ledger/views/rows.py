"""A revision's tables, as flat dicts that pandas and SQLite take as they are."""

import json
from collections.abc import Iterator
from typing import Any

from ledger.providers.messages import Message
from ledger.state import accounting
from ledger.state import records as r
from ledger.state.entities import Task
from ledger.text import storable
from ledger.values import number, plain
from ledger.values.tree import untag
from ledger.views import tally
from ledger.views.tasks import RequestView, Tasks, TaskView
from seals.errors import Unusable

Row = dict[str, Any]
_Rows = Iterator[tuple[int, int | None, Row]]


def rows(view: Tasks, table: str) -> Iterator[Row]:
    """Every row has the same keys: `revision`, `seq`, `task`, one for each label, and the table's own."""
    if table not in TABLES:
        raise Unusable(f"There is no table {table!r}. {tally.nearest(str(table), TABLES)}")
    columns: dict[str, str] | None = None
    for seq, task, own in TABLES[table](view):
        row = {"revision": view.name, "seq": seq, "task": task}
        if columns is None:
            columns = _label_columns(tally.label_names(view.state), [*row, *own])
        trees = view.state.tasks[task].label_trees()
        yield row | {column: flat(trees.get(name)) for name, column in columns.items()} | own


def _label_columns(labels: list[str], fixed: list[str]) -> dict[str, str]:
    """A label whose name is taken gets `label_` before it. SQLite doesn't tell names apart by case."""
    taken, columns = set(fixed), {}
    for name in sorted(labels, key=lambda name: name.lower() in fixed):
        column = name
        while column.lower() in taken:
            column = f"label_{column}"
        taken.add(column.lower())
        columns[name] = column
    return {name: columns[name] for name in labels}


def flat(tree: r.Tree) -> Any:
    """A value as a number, a bool, text or None. Collections become JSON, and ints beyond 64 bits become text."""
    if type(tree) not in (dict, list):
        return tree
    value = plain(tree)
    if untag(tree)[0] == "$int" or (type(value) is int and not -(2**63) <= value < 2**63):
        return str(value)
    if isinstance(value, str) and (figure := number(tree)) is not None:  # NaN, an infinity or a Decimal
        return figure
    if isinstance(value, dict | list):
        value = json.dumps(value, ensure_ascii=False)
    return storable(value) if isinstance(value, str) else value


_SECONDS = [f"{name}_seconds" for name in tally.TIMES]


def _cells(view: Tasks) -> _Rows:
    for cell in (TaskView(view, task) for task in view.state.tasks.values() if task.is_cell):
        used, timed = tally.used(tally.amounts(cell.totals)), cell.timed
        if view.public and cell.status == "open":
            used = dict.fromkeys(used)
        row = {
            "parent": cell.state.parent and cell.state.parent.id,
            "status": cell.status,
            "value": flat(cell.value_tree),
            "error": cell.error,
            "abstained": cell.abstained,
            "rejections": sum(task.rejections for task in tally.family(cell.state)),
            **used,
            "lower_bound": accounting.cost_is_lower_bound(cell.totals),
            **(dict(zip(_SECONDS, cell.time.values(), strict=True)) if timed else dict.fromkeys(_SECONDS)),
        }
        yield cell.seq, cell.id, row


_ATTEMPT = ("method", "url", "model", "state", "status", "answered", "retry_of", "reused")
_USE = ("input_tokens", "output_tokens", "cached_tokens", "seconds", "cost_usd", "standalone_usd", "lower_bound")
_OF_AN_ITEM = ("model", "status", "answered", *_USE)


def _calls(view: Tasks) -> _Rows:
    """The call that fetched a job's results has a row for each of the job's requests, and none of its own."""
    for request in (RequestView(view, call) for call in view.state.calls.requests()):
        row = {"time": request.call.time, **{name: getattr(request, name) for name in (*_ATTEMPT, *_USE)}}
        for item in request.items:
            own = {name: getattr(item, name) for name in _OF_AN_ITEM}
            yield request.seq, request.call.task, row | own | _texts(item.name, item.messages, item.reply)
        if not request.items:
            texts = (request.messages, request.reply) if request.call.asks_model else ([], [])
            yield request.seq, request.call.task, row | _texts(None, *texts)


def _texts(item: str | None, messages: list[Message], reply: list[Message]) -> Row:
    """A prompt of several turns names the role of each."""
    turns = [f"{each.role}: {each.text}" if len(messages) > 1 else each.text for each in messages]
    answers = [each.text for each in reply if each.role != "error"]
    return {
        "item": item,
        "prompt": storable("\n\n".join(turns)) if turns else None,
        "reply": storable("\n\n".join(answers)) if answers else None,
    }


def _facts(view: Tasks) -> _Rows:
    for fact in view.each_value(r.Fact):
        task = fact.task_state
        yield fact.seq, task.id, {"status": _status(task), "name": fact.name, "value": flat(fact.tree)}


def _status(task: Task) -> str | None:
    return (task.status or "open") if task.id else None


def _scores(view: Tasks) -> _Rows:
    """`value` is None for a score that doesn't count, so that a plain mean agrees with `ledger show`."""
    for score in view.each_value(r.Score):
        task, figure = score.task_state, number(score.tree)
        counts = tally.scores_count(view.state, task)
        row = {
            "status": _status(task),
            "name": score.name,
            "value": figure if counts else None,
            "counts": counts,
            "recorded": figure,
        }
        yield score.seq, task.id, row


TABLES = {"cells": _cells, "calls": _calls, "facts": _facts, "scores": _scores}
