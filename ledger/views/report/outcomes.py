"""Cells and scores, by the label that tells a study's conditions apart."""

from collections.abc import Sequence
from typing import Any

from msgspec import Struct

from ledger.state.entities import Task
from ledger.state.revision import Revision
from ledger.values import canonical
from ledger.views.intervals import mean_interval
from ledger.views.report.selection import at_most
from ledger.views.report.wording import text
from ledger.views.summary import Figures, counted_scores, groups

MAX_GROUPS = 24
MAX_SCORES = 24
MAX_GRID_CELLS = 3000
MAX_LISTED_CELLS = 500
_USUAL_LABELS = ("condition", "arm")
_FEW_VALUES = range(2, 13)


class Group(Struct):
    name: str
    tasks: list[Task]
    figures: Figures


class Estimate(Struct):
    """One score in one group. Of a revision that isn't estimable, it has only the counts."""

    group: str
    n: int
    missing: int
    mean: float | None
    interval: tuple[float, float] | None
    values: list[float]


def default_label(cells: Sequence[Task]) -> list[str]:
    values: dict[str, set[bytes]] = {}
    for cell in cells:
        for name, tree in cell.label_trees().items():
            if len(seen := values.setdefault(name, set())) <= MAX_GROUPS:
                seen.add(canonical(tree))
    usual = [name for name in _USUAL_LABELS if 1 < len(values.get(name, ())) <= MAX_GROUPS]
    few = [name for name, seen in values.items() if len(seen) in _FEW_VALUES and len(seen) < len(cells)]
    return [*usual, *few][:1]


def grouped(revision: Revision, by: Sequence[str], figures: Figures) -> list[Group]:
    """`figures` is the summary by the same labels."""
    if not by:
        return [Group("all", list(revision.tasks.values()), figures)]
    return [
        Group(_name(labels), tasks, each)
        for (labels, tasks), each in zip(groups(revision, by), figures["groups"], strict=True)
    ]


def _name(labels: dict[str, Any]) -> str:
    return " · ".join(f"(no {name})" if value is None else text(value, 200) for name, value in labels.items())


def estimates(revision: Revision, shown: Sequence[Group]) -> dict[str, list[Estimate]]:
    """By score. A group in which a score was neither recorded nor missed has no row for it."""
    found: dict[str, list[Estimate]] = {}
    for group in shown:
        counted = counted_scores(revision, group.tasks)
        for score in group.figures["scores"][:MAX_SCORES]:
            rows = found.setdefault(score["name"], [])
            values = [] if score["mean"] is None else counted[score["name"]]
            if score["n"] or score["missing"] or score["excluded"]:
                interval = mean_interval(values)
                rows.append(Estimate(group.name, score["n"], score["missing"], score["mean"], interval, values))
    return {name: rows for name, rows in found.items() if rows}


def incomplete(cell: Task) -> bool:
    return cell.status != "completed"


def grid(shown: Sequence[Group]) -> list[tuple[Group, list[Task]]]:
    rows = [(group, [task for task in group.tasks if task.is_cell]) for group in shown]
    rows = [(group, cells) for group, cells in rows if cells]
    return [(group, at_most(MAX_GRID_CELLS // len(rows), cells, incomplete)) for group, cells in rows]
