"""Which cells each side has, how they ended, and their values and facts."""

import re
from collections import Counter, defaultdict

from ledger.state import records as r
from ledger.state.entities import Task
from ledger.values import canonical, plain
from ledger.views.changes import changed_fields, short, shown
from ledger.views.diff.examples import Tally
from ledger.views.diff.pairing import Pairing, labels, lane_order, matched
from ledger.views.diff.result import Diff, counted, differ
from ledger.views.diff.sides import Side
from ledger.views.formats.addresses import without_addresses

_Fact = tuple[r.Fact, bytes]

_STOPPED_AT = re.compile(rb"(ledger:Stopped: .*?[Ii]ntent) \d+")
"""An event's number says where a cell was stopped, and is no part of what it did."""


def _status(task: Task) -> str:
    return (task.status or "open") + (" (abstained)" if task.abstained else "")


def compare_endings(diff: Diff, left: Side, right: Side) -> None:
    was, now = (
        f"{close.status} ({close.reason})" if (close := side.revision.close) and close.reason else side.revision.status
        for side in (left, right)
    )
    if was != now:
        text = f"{left.revision_name} is {was}, and {right.revision_name} is {now}"
        diff.add("cells", "revision", text, left=was, right=now)


def compare_status_counts(diff: Diff, left: Side, right: Side) -> None:
    """For tasks whose labels are withheld, which can't be paired."""
    old, new = (Counter(_status(task) for task in side.revision.tasks.values() if task.id) for side in (left, right))
    for status in {**old, **new}:
        if old[status] != new[status]:
            text = f"{status}: {old[status]:,} → {new[status]:,}"
            diff.add("cells", "count", text, status=status, left=old[status], right=new[status])


def compare_cells(diff: Diff, left: Side, right: Side, pairing: Pairing) -> None:
    for change, side, tasks in (("removed", left, pairing.left_only), ("added", right, pairing.right_only)):
        tally = Tally()
        for task in tasks:
            if tally.add():
                tally.example(task, labels=labels(task))
        tally.report(diff, "cells", change, f"{counted(tally.count, 'cell')} only in {side.name}")
    moves: defaultdict[tuple[str, str], Tally] = defaultdict(Tally)
    values = Tally()
    for a, b in pairing.pairs:
        if (move := (_status(a), _status(b)))[0] != move[1]:
            if moves[move].add():
                moves[move].example(a, labels=labels(a))
        elif a.result and b.result and not left.public and not right.public:
            values.compared += 1
            old, new = _result(left, a), _result(right, b)
            if _exact(left, old, a.raised) != _exact(right, new, b.raised) and values.add():
                values.example(a, _explain(old, new), labels=labels(a))
    for (was, now), tally in moves.items():
        text = f"{counted(tally.count, 'cell')} went from {was} to {now}"
        tally.report(diff, "cells", "status", text, left=was, right=now)
    text = f"{values.count:,} of {counted(values.compared, 'cell')} ended with a different value"
    values.report(diff, "cells", "value", text)


def _result(side: Side, task: Task) -> r.Tree:
    record = side.entries(task, r.Result)[-1].record
    if not isinstance(record, r.Result):
        return None
    return f"{record.error.type}: {record.error.text}" if record.error else record.value


def _exact(side: Side, tree: r.Tree, raised: bool = False) -> bytes:
    data = side.portable(canonical(tree))
    return _STOPPED_AT.sub(rb"\1", without_addresses(data)) if raised else data


def _explain(old: r.Tree, new: r.Tree) -> str:
    """Where the readable forms agree, as those of a list and a tuple do, the stored forms show the types."""
    try:
        changes = changed_fields(plain(old), plain(new))
    except ValueError:  # an integer too long to print
        changes = []
    changes = [change for change in changes if change.verb != "reordered"] or changed_fields(old, new)
    return "; ".join(str(change) if change.field else change.text for change in changes[:2])


def _facts(side: Side, task: Task) -> list[_Fact]:
    facts = [entry.record for entry in side.entries(task, r.Fact) if isinstance(entry.record, r.Fact)]
    return [(fact, _exact(side, fact.value)) for fact in sorted(facts, key=lambda fact: lane_order(fact.lane))]


def compare_facts(diff: Diff, left: Side, right: Side, pairing: Pairing) -> None:
    """By name and occurrence. Where threads recorded them, their order doesn't count."""
    if not any(side.revision.entries.has(r.Fact) for side in (left, right)):
        return
    tallies: defaultdict[str, Tally] = defaultdict(Tally)
    for a, b in pairing.pairs:
        old, new = _facts(left, a), _facts(right, b)
        if not old and not new:
            continue
        pairs: list[tuple[_Fact, _Fact]] = []
        if any(call.lane for call in a.calls) or any(fact.lane for fact, _ in old + new):
            pairs, old, new = matched(old, new, lambda each: (each[0].name, each[1]))
        more, old, new = matched(old, new, lambda each: each[0].name)
        for (was, one), (now, other) in pairs + more:
            tally = tallies[was.name]
            tally.compared += 1
            if one != other and tally.add():
                tally.example(a, _explain(was.value, now.value))
        for side, facts in ((left, old), (right, new)):
            for fact, _ in facts:
                tally = tallies[fact.name]
                tally.compared += 1
                if tally.add():
                    tally.example(a, f"{shown(fact.value)} is only in {side.name}")
    for name, tally in tallies.items():
        text = f"`{short(name)}`: {tally.count:,} of {counted(tally.compared, 'value')} {differ(tally.count)}"
        tally.report(diff, "facts", "changed", text, name=name)
