"""A revision's tables, as flat dicts that pandas and SQLite take as they are."""

import json
from collections.abc import Iterator
from typing import Any

from ledger.state import records as r
from ledger.text import storable
from ledger.values import number, plain
from ledger.views import tally
from ledger.views.tasks import Tasks
from seals.errors import Unusable

Row = dict[str, Any]
_Rows = Iterator[tuple[int, int | None, Row]]


def rows(view: Tasks, table: str) -> list[Row]:
    """Every row has the same keys: `revision`, `seq`, `task`, one for each label, and the table's own."""
    if table not in TABLES:
        raise Unusable(f"There is no table {table!r}. {tally.nearest(str(table), TABLES)}")
    found: list[Row] = []
    columns: dict[str, str] = {}
    for seq, task, own in TABLES[table](view):
        row = {"revision": view.name, "seq": seq, "task": task}
        if not found:
            columns = _label_columns(tally.label_names(view.state), [*row, *own])
        trees = view.state.tasks[task].label_trees()
        found.append(row | {column: flat(trees.get(name)) for name, column in columns.items()} | own)
    return found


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
    """A number, a bool, text or None. A collection becomes its JSON, and an int beyond 64 bits its digits."""
    if type(tree) not in (dict, list):
        return tree
    value = plain(tree)
    if (type(tree) is dict and "$int" in tree) or (type(value) is int and not -(2**63) <= value < 2**63):
        return str(value)
    if isinstance(value, str) and (figure := number(tree)) is not None:  # NaN, an infinity or a Decimal
        return figure
    if isinstance(value, dict | list):
        value = json.dumps(value, ensure_ascii=False)
    return storable(value) if isinstance(value, str) else value


def _cells(view: Tasks) -> _Rows:
    for cell in view.cells:
        used = tally.used(tally.amounts(cell.totals))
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
            **{f"{name}_seconds": figure if cell.timed else None for name, figure in cell.time.items()},
        }
        yield cell.seq, cell.id, row


_CALL = (
    *("method", "url", "model", "state", "status", "answered", "retry_of", "reused"),
    *("input_tokens", "output_tokens", "cached_tokens", "seconds", "cost_usd"),
)


def _calls(view: Tasks) -> _Rows:
    for request in view.requests:
        row = {"time": request.call.time, **{name: getattr(request, name) for name in _CALL}}
        yield request.seq, request.call.task, row


def _facts(view: Tasks) -> _Rows:
    for fact in view.facts:
        task = fact.task
        yield (
            fact.seq,
            task.id if task else None,
            {"status": task and task.status, "name": fact.name, "value": flat(fact.tree)},
        )


def _scores(view: Tasks) -> _Rows:
    """`value` is None for a score that doesn't count, so that a plain mean agrees with `ledger show`."""
    for score in view.scores:
        task, figure = score.task, number(score.tree)
        counts = tally.scores_count(view.state, task.state if task else view.state.root)
        row = {
            "status": task and task.status,
            "name": score.name,
            "value": figure if counts else None,
            "counts": counts,
            "recorded": figure,
        }
        yield score.seq, task.id if task else None, row


TABLES = {"cells": _cells, "calls": _calls, "facts": _facts, "scores": _scores}
