"""A revision in figures: what `ledger show --json` prints. It reads the fold, and no call's body."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from msgspec import structs

from ledger.evidence.pipeline import origins
from ledger.evidence.reading import Reader
from ledger.state import accounting
from ledger.state import records as r
from ledger.state.entities import Task
from ledger.state.revision import Revision
from ledger.values import canonical, plain, to_tree
from ledger.views import tally
from ledger.views.group import Figures, Group
from seals.errors import Unusable


def summary(reader: Reader, name: str | None = None, by: Sequence[str] = ()) -> Figures:
    """The result holds only builtins. A sum or a mean is NaN or infinite if one of its scores is."""
    revision = reader.revision(name)
    whole = Group(revision, revision.tasks.values(), revision.totals)
    names = list(whole.recorded)
    uncaptured = revision.name in tally.with_uncaptured(reader.store)
    found = {
        "revision": revision.name,
        "status": revision.status,
        "stop_reason": revision.stop_reason,
        "estimable": tally.estimable(revision),
        "public": revision.public,
        "question": revision.protocol.question,
        "restarts": revision.restarts,
        "unanswered": revision.unanswered(),
        "command": None if revision.public else revision.registration.command,
        **whole.figures(names, uncaptured),
        "unanswered_in_jobs": revision.jobs.unanswered(),
        "unpriced": tally.unpriced(revision, revision.calls.values()),
        "budget": tally.ceilings(revision),
        "quarantined": [call.seq for call in revision.calls.unusual() if call.state == "quarantined"],
        "unblinded": revision.name in reader.verdict().unblinded,
        "inputs": [structs.asdict(origin) for origin in origins(reader, revision.name)],
        "retired": revision.name in reader.verdict().retired,
        **_afterwards(reader, revision),
    }
    if by:
        found["groups"] = [
            {"labels": labels, **Group(revision, members, totals).figures(names, uncaptured)}
            for labels, members, totals in _groups_with_totals(revision, by)
        ]
    return found


def require_labels(revision: Revision, names: Sequence[str]) -> None:
    known = tally.label_names(revision)
    for name in names:
        if name in known:
            continue
        if not known and revision.public:
            raise Unusable("This public copy has no labels. Ask for one made with `ledger export --include labels`.")
        if not known:
            raise Unusable(f"{revision.name} has no labels. A study gets them from `ledger.map` and `ledger.task`.")
        raise Unusable(f"{revision.name} has no label {name!r}. {tally.nearest(name, known)}")


def groups(revision: Revision, by: Sequence[str]) -> list[tuple[dict[str, Any], list[Task]]]:
    """Groups the tasks by their own and inherited labels, in order of appearance. An absent label is None."""
    require_labels(revision, by)
    found: dict[bytes, tuple[dict[str, Any], list[Task]]] = {}
    root = revision.root
    outside = root.scores or root.rejections or root.abstained or tally.totals_of(revision, [root]) != r.Totals()
    for task in [*list(revision.tasks.values())[1:], *([root] if outside else [])]:
        trees = task.label_trees()
        values = [trees.get(name) for name in by]
        if (key := canonical(values)) not in found:
            found[key] = dict(zip(by, plain(values), strict=True)), []
        found[key][1].append(task)
    return list(found.values())


def by_calls_model(revision: Revision, name: str) -> bool:
    """`--by model` needs no label of that name, since each call has a model."""
    return name == "model" and not revision.public and name not in tally.label_names(revision)


def _groups_with_totals(revision: Revision, by: Sequence[str]) -> Iterator[tuple[Figures, list[Task], r.Totals | None]]:
    labelled = [name for name in by if not by_calls_model(revision, name)]
    for labels, members in groups(revision, labelled):
        if len(labelled) == len(by):
            yield labels, members, None
            continue
        for model, (tasks, totals) in _split_by_model(revision, members).items():
            ordered = {name: labels.get(name, model) for name in by}
            yield ordered, tasks, totals


def _split_by_model(revision: Revision, members: list[Task]) -> dict[str | None, tuple[list[Task], r.Totals]]:
    """A task, and so its scores, goes with a model only if it and the tasks inside it asked no other."""
    found: dict[str | None, tuple[list[Task], r.Totals]] = defaultdict(lambda: ([], r.Totals()))
    for task in members:
        for call in task.calls:
            accounting.count(found[revision.jobs.model_of(call)][1], call, revision.protocol)
        models = {revision.jobs.model_of(call) for inner in tally.family(task) for call in inner.calls} - {None}
        if task.id is not None or task.scores:
            found[models.pop() if len(models) == 1 else None][0].append(task)
    return found


def counted_scores(revision: Revision, tasks: Iterable[Task]) -> dict[str, list[float]]:
    """By name, the values of the tasks' own scores that count."""
    values: dict[str, list[float]] = {}
    for task in tasks:
        if (scores := task.scores) and tally.scores_count(revision, task):
            for score in scores:
                values.setdefault(score.name, []).append(score.value)
    return values


def _afterwards(reader: Reader, revision: Revision) -> Figures:
    """A revision's notes and later lookups. Of a withheld one, only the seq and the time are known."""
    notes, lookups = [], []
    end = min((seq for seq in reader.begins.values() if seq > revision.first_seq), default=reader.store.size + 1)
    for header in reader.store.headers("revision IS NULL AND kind IN ('note', 'lookup')"):
        if not revision.first_seq < (header.seq if header.kind == "note" else header.ref or 0) < end:
            continue
        event = reader.store.event(header.seq)
        place = {"seq": event.seq, "time": event.time}
        if event.kind == "note":
            body = event.body
            text = body.get("text", body) if isinstance(body, dict) else body
            notes.append({**place, "text": None if event.data is None else str(plain(to_tree(text)))})
        else:
            record = structs.asdict(r.read(r.Lookup, event.data)) if event.data is not None else {}
            fields = (name for name in r.Lookup.__struct_fields__ if name != "slot")
            lookups.append({**place, "call": event.ref, **{name: record.get(name) for name in fields}})
    return {"notes": notes, "lookups": lookups}
