"""Pairing tasks by their labels, and by occurrence where labels repeat."""

import json
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import Any, TypeVar

from msgspec import Struct

from ledger.state import records as r
from ledger.state.entities import Task
from ledger.values import canonical, plain
from ledger.views.diff.sides import Side

T = TypeVar("T")
Pair = tuple[Task, Task]


class Pairing(Struct):
    pairs: list[Pair] = []
    left_only: list[Task] = []
    right_only: list[Task] = []

    def add_children(self, left: Task, right: Task) -> None:
        if left.children or right.children:
            pairs, left_only, right_only = matched(_in_order(left), _in_order(right), _own_labels)
            self.left_only += left_only
            self.right_only += right_only
            for pair in pairs:
                self.pairs.append(pair)
                self.add_children(*pair)


def matched(
    left: Iterable[T], right: list[T], key: Callable[[T], Hashable]
) -> tuple[list[tuple[T, T]], list[T], list[T]]:
    """The nth item with a key on the left goes with the nth on the right. The rest of each side follow."""
    first: dict[Hashable, int] = {}
    following = [-1] * len(right)
    for at in reversed(range(len(right))):
        name = key(right[at])
        following[at], first[name] = first.get(name, -1), at
    pairs, alone, taken = [], [], bytearray(len(right))
    for item in left:
        if (at := first.get(name := key(item), -1)) < 0:
            alone.append(item)
        else:
            pairs.append((item, right[at]))
            first[name], taken[at] = following[at], True
    return pairs, alone, [item for item, used in zip(right, taken, strict=True) if not used]


def lane_order(lane: str) -> tuple[int, str]:
    """Unlike the order of events, this doesn't depend on which thread was quicker."""
    return len(lane), lane


def _in_order(task: Task) -> list[Task]:
    return sorted(task.children, key=lambda child: lane_order(child.lane))


def _own_labels(task: Task) -> bytes:
    return canonical(task.own_labels)


def labels(task: Task) -> dict[str, Any]:
    return {name: plain(tree) for name, tree in task.label_trees().items()}


def spellings(tree: r.Tree) -> tuple[str, str]:
    """How a label's value may be typed: as Python prints it, or as JSON."""
    value = plain(tree)
    return str(value), json.dumps(value)


def _is_spelled(tree: r.Tree, text: str) -> bool:
    return str(tree) == text if type(tree) is int else tree == text or text in spellings(tree)


def pair_revisions(left: Side, right: Side) -> Pairing:
    """The first pair is that of the two scripts, outside every task."""
    pairing = Pairing([(left.revision.root, right.revision.root)])
    pairing.add_children(*pairing.pairs[0])
    return pairing


def arm_cells(task: Task, arm: dict[str, str]) -> Iterator[Task]:
    """The outermost tasks that have all of the arm's labels."""
    for child in _in_order(task):
        trees = child.label_trees()
        if all(name in trees and _is_spelled(trees[name], value) for name, value in arm.items()):
            yield child
        else:
            yield from arm_cells(child, arm)


def with_inner_tasks(cells: Pairing) -> Pairing:
    """The pairs of cells, each followed by the pairs of the tasks inside them."""
    pairing = Pairing([], [*cells.left_only], [*cells.right_only])
    for pair in cells.pairs:
        pairing.pairs.append(pair)
        pairing.add_children(*pair)
    return pairing


def pair_arms(left: Side, right: Side) -> Pairing:
    """The cells alone, without the tasks inside them."""
    chosen = {*left.arm, *right.arm}

    def other_labels(task: Task) -> bytes:
        return canonical({name: tree for name, tree in task.label_trees().items() if name not in chosen})

    cells = arm_cells(left.revision.root, left.arm), list(arm_cells(right.revision.root, right.arm))
    return Pairing(*matched(*cells, other_labels))
