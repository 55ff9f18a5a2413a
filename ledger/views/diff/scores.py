"""Paired score differences. A task's value is the mean of the scores of one name that count in it."""

from array import array
from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean
from typing import Any

from ledger.state import records as r
from ledger.state.entities import Task
from ledger.values import canonical
from ledger.views.changes import short
from ledger.views.diff.pairing import Pairing
from ledger.views.diff.result import Diff, counted
from ledger.views.diff.sides import Side
from ledger.views.intervals import mean_interval
from ledger.views.summary import counted_scores
from ledger.views.tally import estimable, family

_EXACT_INTEGERS = 2.0**53
_NO_ESTIMATE: dict[str, Any] = dict.fromkeys(("left", "right", "difference", "interval"))


class _Score:
    def __init__(self) -> None:
        self.left, self.right = array("d"), array("d")
        self.left_values, self.right_values = array("d"), array("d")
        self.changed = self.one_sided = self.unpaired = 0


def mean(values: Sequence[float]) -> float:
    try:
        return fmean(values)
    except (ValueError, OverflowError):  # infinities of both signs, or a sum past the largest float
        return sum(value / len(values) for value in values)


def _exact(side: Side, task: Task, name: str) -> list[str]:
    """A float stands for many large integers, so those are read as they were stored."""

    def spelled(value: float, seq: int) -> str:
        if abs(value) >= _EXACT_INTEGERS:
            return canonical(r.read(r.Score, side.reader.store.data(seq)).value).decode()
        return repr(value + 0.0)

    return sorted(spelled(score.value, score.seq) for score in task.scores if score.name == name)


def compare_paired(diff: Diff, left: Side, right: Side, pairing: Pairing) -> None:
    scores: defaultdict[str, _Score] = defaultdict(_Score)
    unfinished = 0  # pairs of cells that would have had any score, for all that is known
    for a, b in pairing.pairs:
        old, new = counted_scores(left.revision, [a]), counted_scores(right.revision, [b])
        lost = a.is_cell and not a.status == b.status == "completed"
        unfinished += lost
        for name in {**old, **new}:
            score = scores[name]
            if name in old and name in new:
                score.left.append(mean(old[name]))
                score.right.append(mean(new[name]))
                score.left_values.extend(old[name])
                score.right_values.extend(new[name])
                score.changed += _exact(left, a, name) != _exact(right, b, name)
            else:
                score.one_sided += 1
                score.unpaired += not lost
    for side, tasks in ((left, pairing.left_only), (right, pairing.right_only)):
        for task in (inner for outer in tasks for inner in family(outer)):
            for name in counted_scores(side.revision, [task]):
                scores[name].unpaired += 1
    for name, score in scores.items():
        if score.changed or score.one_sided:
            _report(diff, left, right, name, score, score.unpaired + unfinished)


def _not_estimable(left: Side, right: Side) -> str | None:
    side = next((side for side in (left, right) if not estimable(side.revision)), None)
    return f"not estimable, as {side.revision_name} is {side.revision.status}" if side else None


def _report(diff: Diff, left: Side, right: Side, name: str, score: _Score, missing: int) -> None:
    n, title = len(score.left), f"`{short(name)}`"
    counts = {"name": name, "pairs": n, "changed": score.changed, "missing": missing}
    share = f"{score.changed:,} of {counted(n, 'pair')} changed; {counted(missing, 'pair')} missing"
    if why := _not_estimable(left, right) or (None if n else "not estimable, as no pair has it on both sides"):
        diff.add("scores", "changed", f"{title} is {why}", [share], **counts, estimable=False, **_NO_ESTIMATE)
        return
    differences = [b - a for a, b in zip(score.left, score.right, strict=True)]
    difference, interval = mean(differences), mean_interval(differences)
    was, now = _figures(score.left_values, mean(score.left)), _figures(score.right_values, mean(score.right))
    if was["n"] == now["n"] and {-1, 0, 1}.issuperset(score.left_values + score.right_values):
        text = f"{title} {_movement(was['sum'], now['sum'])}"
    else:
        text = f"the mean of {title} {_movement(was['mean'], now['mean'])}"
    if missing:
        text += f" in {counted(n, 'pair')} ({missing:,} missing)"
    bounds = f"95% interval {interval[0]:+.4g} to {interval[1]:+.4g}" if interval else None
    detail = [f"mean paired difference {difference:+.4g} ({bounds or _no_interval(n)})", share]
    estimate = {"left": was, "right": now, "difference": difference, "interval": interval}
    diff.add("scores", "changed", text, detail, **counts, estimable=True, **estimate)


def _no_interval(pairs: int) -> str:
    return "an interval needs two pairs of tasks" if pairs < 2 else "no interval, as a value isn't finite"


def _figures(values: Sequence[float], average: float) -> dict[str, Any]:
    return {"n": len(values), "sum": sum(values), "mean": average}


def _movement(was: float, now: float) -> str:
    if was == now:
        return f"stayed at {was:,.6g}"
    old, new = f"{was:,.6g}", f"{now:,.6g}"
    if old == new:
        old, new = repr(was), repr(now)
    return f"{'rose' if now > was else 'fell' if now < was else 'went'} from {old} to {new}"


def compare_unpaired(diff: Diff, left: Side, right: Side) -> None:
    """For public copies whose labels are withheld: the values as a whole, with no paired estimate."""
    old, new = (counted_scores(side.revision, list(side.revision.tasks.values())) for side in (left, right))
    for name in {**old, **new}:
        was, now = old.get(name, []), new.get(name, [])
        if sorted(repr(value + 0.0) for value in was) == sorted(repr(value + 0.0) for value in now):
            continue
        why = _not_estimable(left, right) or (None if was and now else "on one side only")
        text, estimate = f"`{short(name)}` is {why}", _NO_ESTIMATE
        if not why:
            text = f"the mean of `{short(name)}` {_movement(mean(was), mean(now))}"
            estimate = {**estimate, "left": _figures(was, mean(was)), "right": _figures(now, mean(now))}
        detail = [f"{counted(len(was), 'value')}, then {len(now):,}; not paired, as the labels are withheld"]
        counts = {"name": name, "pairs": 0, "changed": None, "missing": None}
        diff.add("scores", "changed", text, detail, **counts, estimable=not why, **estimate)
