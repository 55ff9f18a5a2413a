"""Scores by the label that tells a study's arms apart, and each arm's paired difference from one of them."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from math import isfinite

from ledger.state.entities import Task
from ledger.values import canonical
from ledger.views import tally
from ledger.views.diff.pairing import pair_arms, with_inner_tasks
from ledger.views.diff.result import Diff
from ledger.views.diff.scores import compare_paired
from ledger.views.diff.sides import Side
from ledger.views.group import Figures, Group
from ledger.views.intervals import mean_interval
from ledger.views.report.wording import Data, figure, summed_use, text_of
from ledger.views.revision import RevisionView
from ledger.views.summary import counted_scores, groups

MAX_ARMS = 24
"""A label with more values than this isn't offered as a grouping, and its groups aren't paired."""
_FEW_VALUES = 12
_MAX_GROUPINGS = 6
_MAX_DOTS = 120
_USUAL_LABELS = ("condition", "arm")
_USUAL_BASELINES = ("control", "baseline")


def groupings(view: RevisionView, asked: Sequence[str]) -> list[list[str]]:
    """The lists of labels that the page can group by. It opens with the first."""
    values: dict[str, set[bytes]] = {}
    cells = [task for task in view.state.tasks.values() if task.is_cell]
    for cell in cells:
        for name, tree in cell.label_trees().items():
            if len(seen := values.setdefault(name, set())) <= MAX_ARMS:
                seen.add(canonical(tree))
    usual = [name for name in _USUAL_LABELS if 1 < len(values.get(name, ())) <= MAX_ARMS]
    few = [name for name, seen in values.items() if 1 < len(seen) <= _FEW_VALUES and len(seen) < len(cells)]
    found = [[name] for name in dict.fromkeys([*usual, *few][:_MAX_GROUPINGS]) if [name] != list(asked)]
    if asked and set(asked) <= set(tally.label_names(view.state)):  # another revision may lack these labels
        found.insert(0, list(asked))
    return [*found, []]


class Arms:
    """The groups of a revision's tasks under some labels. With no label there is one group."""

    def __init__(self, view: RevisionView, by: Sequence[str], summary: Figures) -> None:
        self._view, self._by = view, list(by)
        self._score_names = [score["name"] for score in summary["scores"]]
        self.groups = groups(view.state, by) if by else [({}, list(view.state.tasks.values()))]
        self.comparable = [
            index
            for index, (labels, _) in enumerate(self.groups)
            if labels and None not in labels.values() and len(self.groups) <= MAX_ARMS
        ]

    def name(self, index: int) -> str:
        labels = self.groups[index][0]
        return " · ".join(f"(no {name})" if value is None else text_of(value) for name, value in labels.items())

    @cached_property
    def _whole(self) -> Side:
        return Side(self._view.reader, self._view.name, self._view.name, {})

    def side(self, index: int) -> Side:
        return self._whole.with_arm({name: str(value) for name, value in self.groups[index][0].items()})

    def figures(self) -> Data:
        view = self._view
        baselines = sorted(self.comparable, key=lambda index: self.name(index).lower() not in _USUAL_BASELINES)
        return {
            "by": self._by,
            "baselines": baselines if len(baselines) > 1 and view.estimable else [],
            "scores": self._score_names,
            "groups": list(map(self._group, range(len(self.groups)))),
        }

    def _group(self, index: int) -> Data:
        view, (labels, tasks) = self._view, self.groups[index]
        group = Group(view.state, tasks, None if self._by else view.state.totals)
        found = group.figures(self._score_names, view.uncaptured)
        values: Mapping[str, Sequence[float]] = group.counted if view.estimable else {}
        return {
            "name": self.name(index) if labels else "all",
            "labels": [[name, None if value is None else text_of(value)] for name, value in labels.items()],
            **{key: found[key] for key in ("cells", "time", "actions", "rejections", "abstentions")},
            "requests": found["calls"]["intents"],
            "used": summed_use(found),
            "scores": [_estimate(score, values.get(score["name"], [])) for score in found["scores"]],
        }

    def differences(self, baseline: int) -> list[Data | None]:
        """For each group, what `ledger diff --left BASELINE --right GROUP` says of its scores."""
        left = self.side(baseline)
        return [
            _differences(left, self.side(index), self._score_names)
            if index in self.comparable and index != baseline
            else None
            for index in range(len(self.groups))
        ]


def _estimate(score: Figures, values: Sequence[float]) -> Data:
    ordered = sorted(filter(isfinite, values))
    count = min(len(ordered), _MAX_DOTS)
    return {
        **{key: score[key] for key in ("n", "missing", "excluded")},
        "mean": figure(score["mean"]),
        "interval": mean_interval(values),
        "dots": [ordered[place * (len(ordered) - 1) // max(1, count - 1)] for place in range(count)],
    }


def _differences(left: Side, right: Side, names: list[str]) -> Data:
    """`names` are those of the revision's scores."""
    arms = pair_arms(left, right)
    pairing = with_inner_tasks(arms)
    diff = Diff(left.name, right.name, arms=True)
    compare_paired(diff, left, right, pairing)
    scores = {
        item["name"]: {**{key: item[key] for key in ("pairs", "interval")}, "difference": figure(item["difference"])}
        for item in diff.sections["scores"]
    }
    if not diff.left_out:  # the diff lists only the scores that changed
        changed = set(scores)
        for pair in pairing.pairs if changed != set(names) else ():
            for name in _score_names(left, pair[0]) - changed:
                scores.setdefault(name, {"pairs": 0, "difference": 0, "interval": None, "same": True})["pairs"] += 1
    return {"pairs": len(arms.pairs), "scores": list(scores.items())}


def _score_names(side: Side, task: Task) -> set[str]:
    return set(counted_scores(side.revision, [task]))
