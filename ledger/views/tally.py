"""The rules of counting that every view shares."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from msgspec import structs

from ledger.chain.store import Store
from ledger.state import accounting
from ledger.state import records as r
from ledger.state.budget import host_of
from ledger.state.entities import Call, Task
from ledger.state.revision import Revision

CATEGORIES = r.Timing.__struct_fields__
TIMES = ("wall", *CATEGORIES, "loading")
NO_TIME = (0,) * len(CATEGORIES)


def estimable(revision: Revision) -> bool:
    return revision.status == "completed"


def scores_count(revision: Revision, task: Task) -> bool:
    """Scores count if their task and every task around it completed.

    Those outside every task count unless a model request there went unanswered.
    """
    if task.parent is None:
        return not revision.unanswered()
    while task.parent is not None:
        if task.status != "completed":
            return False
        task = task.parent
    return True


def family(task: Task) -> Iterator[Task]:
    """The task and all that are inside it."""
    yield task
    for child in task.children:
        yield from family(child)


def totals_of(revision: Revision, tasks: Iterable[Task]) -> r.Totals:
    """The totals of the tasks' own calls, without those of the tasks inside them."""
    totals = r.Totals()
    for task in tasks:
        add_totals(totals, revision, task)
    return totals


def add_totals(totals: r.Totals, revision: Revision, task: Task) -> None:
    if revision.public:
        accounting.add(totals, revision.task_totals(task) if task.id else _remainder(revision))
    for call in task.calls:
        accounting.count(totals, call, revision.protocol)


def _remainder(revision: Revision) -> r.Totals:
    """The totals of the calls outside every task, which a public copy gives only by subtraction."""
    inside = accounting.combined(map(revision.task_totals, revision.tasks.values()))
    pairs = zip(r.Totals.__struct_fields__, structs.astuple(revision.totals), structs.astuple(inside), strict=True)
    return r.Totals(**{name: max(0, whole - part) for name, whole, part in pairs})


def amounts(totals: r.Totals) -> dict[str, dict[str, Any]]:
    """The accounting, with None in place of a zero that only means that nothing was reported."""
    found = accounting.accounting(totals)
    doubtful = [("actual", "input_tokens"), ("actual", "output_tokens")] if totals.unknown_usage else []
    if totals.unknown_usage or totals.held_calls:  # a request need not bound its output
        doubtful += [("outstanding", "output_tokens"), ("committed", "output_tokens")]
    if totals.unknown_usage and totals.unpriced:
        doubtful.append(("outstanding", "cost_usd"))
    for part, name in doubtful:
        found[part][name] = found[part][name] or None
    return found


def lower_bounds(totals: r.Totals, uncaptured: bool = False) -> list[str]:
    """The names of the actual amounts that may be too low. With an uncaptured connection, all of them may."""
    if uncaptured:
        return ["calls", "input_tokens", "output_tokens", "seconds", "cost_usd"]
    tokens = ["input_tokens", "output_tokens"] if totals.unknown_usage or totals.held_calls else []
    return tokens + ["cost_usd"] * accounting.cost_is_lower_bound(totals)


def unpriced(revision: Revision, calls: Iterable[Call]) -> list[str]:
    """The models of the calls that were answered and have no cost. A host stands in where there is no model."""
    costless = (
        call
        for call in calls
        if call.may_cost and call.ok and accounting.standalone_cost(call, revision.protocol) is None
    )
    return sorted({revision.jobs.model_of(call) or host_of(call.url) for call in costless})


def with_uncaptured(store: Store) -> set[str | None]:
    """The revisions that made a connection which nothing recorded."""
    return {event.revision for event in store.landmarks("uncaptured")}


def used(amounts: dict[str, dict[str, Any]]) -> dict[str, Any]:
    """The actual amounts, for a table that shows no others. While a call is outstanding, a zero becomes None."""
    if not amounts["outstanding"]["calls"]:
        return amounts["actual"]
    return {name: figure if name == "calls" else figure or None for name, figure in amounts["actual"].items()}


def ceilings(revision: Revision) -> dict[str, float]:
    return {name: most for name, most in structs.asdict(revision.protocol.budget).items() if most is not None}


def spent(task: Task) -> tuple[int, ...]:
    """A task's microseconds by category, including those of the tasks inside it."""
    return NO_TIME if task.time is None else structs.astuple(task.time)


def seconds(microseconds: Sequence[int], loading: int) -> dict[str, float]:
    figures = sum(microseconds), *microseconds, min(loading, microseconds[CATEGORIES.index("provider")])
    return {name: figure / accounting.MICRO for name, figure in zip(TIMES, figures, strict=True)}


def label_names(revision: Revision) -> list[str]:
    return list(dict.fromkeys(name for labels in revision.archive.labels for name in labels))


def nearest(word: str, names: Iterable[str]) -> str:
    """A sentence that points from a wrong name to a valid one."""
    from difflib import get_close_matches

    valid = list(names)
    if close := get_close_matches(word[:200], valid, n=1, cutoff=0.5):
        return f"Did you mean {close[0]!r}?"
    return f"Use one of: {', '.join(valid[:20])}{', …' * (len(valid) > 20)}." if valid else "It has none."
