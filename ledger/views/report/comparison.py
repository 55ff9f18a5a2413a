"""Two revisions or two arms side by side: what `ledger diff` says, and a table of their paired cells."""

from collections.abc import Sequence

from ledger.state.entities import Task
from ledger.views.diff import wording
from ledger.views.diff.compare import compare
from ledger.views.diff.pairing import Pairing, pair_arms, pair_revisions
from ledger.views.diff.sides import Side
from ledger.views.report.tables import cell_scores, column, label_columns
from ledger.views.report.wording import Data, figure
from ledger.views.revision import RevisionView

_Row = tuple[Task | None, Task | None]


def comparison(views: Sequence[RevisionView], left: Side, right: Side, most: int | None) -> Data:
    """`most` limits the rows of the table."""
    diff = compare(left, right)
    pairing = Pairing()
    if left.shows("task") and right.shows("task"):
        pairing = pair_arms(left, right) if left.arm else pair_revisions(left, right)
    rows: list[_Row] = [(a, b) for a, b in pairing.pairs if a.id is None or left.arm or (a.is_cell and b.is_cell)]
    rows = [(a, b) for a, b in rows if a and b and (a.id or a.calls or b.calls or a.scores or b.scores)]
    rows += [(task, None) for task in pairing.left_only if task.is_cell]
    rows += [(None, task) for task in pairing.right_only if task.is_cell]
    return {
        "names": [left.name, right.name],
        "revisions": [view.name for view in views],
        "verdict": diff.verdict,
        "summary": wording.summary(diff),
        "sections": [
            {
                "name": name,
                "items": [{"text": item["text"], "detail": item["detail"], "file": "path" in item} for item in items],
                "left_out": diff.left_out[name],
            }
            for name, items in diff.sections.items()
            if items
        ],
        "notes": [*diff.doubts, *diff.notes],
        "pairs": _table(views, rows[:most], len(rows), {*left.arm, *right.arm}),
    }


def _table(views: Sequence[RevisionView], rows: list[_Row], total: int, arm_labels: set[str]) -> Data:
    old, new = (
        [cell_scores(view, task) if (task := row[side]) else {} for row in rows] for side, view in enumerate(views)
    )
    labelled = label_columns([task for a, b in rows if (task := a or b)])
    columns = [each for each in labelled if each["name"] not in arm_labels]
    columns.append(column("status", "state", list(map(_statuses, rows))))
    for name in dict.fromkeys(name for each in (*old, *new) for name in each):
        was, now = [each.get(name) for each in old], [each.get(name) for each in new]
        changes = [None if a is None or b is None else figure(b - a) for a, b in zip(was, now, strict=True)]
        columns.append(column(name, "score", changes, left=list(map(figure, was)), right=list(map(figure, now))))
    ids = ["-".join("none" if task is None else str(task.id or 0) for task in row) for row in rows]
    return {"total": total, "ids": ids, "columns": columns}


def _statuses(row: _Row) -> str:
    was, now = ("absent" if task is None else (task.status or "open") if task.id else "no cell" for task in row)
    return was if was == now else f"{was} → {now}"
