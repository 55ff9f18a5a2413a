"""Shell completion. It reads headers and labels unchecked, to be quick, and offers nothing on any trouble."""

import re
from collections.abc import Callable, Iterable
from pathlib import Path

import click

from ledger.chain.event import Damaged
from ledger.chain.store import Store
from ledger.cli.options import DEFAULT_LEDGER
from seals.errors import Unusable

MAX_TASKS_READ = 5000


def _offer(context: click.Context, begun: str, read: Callable[[Store], Iterable[object]]) -> list[str]:
    """Only words that a shell takes as they are."""
    try:
        with Store(Path(context.params.get("ledger") or DEFAULT_LEDGER)) as store:
            words = dict.fromkeys(map(str, read(store)))
    except (Unusable, Damaged, OSError, ValueError):
        return []
    return [word for word in words if word.startswith(begun) and re.fullmatch(r"[\w.=/+-]+", word)]


def _revisions(store: Store) -> list[str | None]:
    return [event.revision for event in store.select("kind = 'registration'", bodies=False)]


def _labels(context: click.Context, store: Store) -> Iterable[tuple[str, object]]:
    from itertools import islice

    from ledger.state import records as r

    name = context.params.get("revision") or next(reversed(_revisions(store)), None)
    for event in islice(store.select("kind = 'task' AND revision = ? AND body IS NOT NULL", name), MAX_TASKS_READ):
        if isinstance(labels := r.read(r.Begin, event.data or b"").labels, dict):
            yield from labels.items()


def complete_revision(context: click.Context, parameter: click.Parameter, begun: str) -> list[str]:
    return _offer(context, begun, _revisions)


def complete_kind(context: click.Context, parameter: click.Parameter, begun: str) -> list[str]:
    return _offer(context, begun, lambda store: (event.kind for event in store.select(bodies=False)))


def complete_label(context: click.Context, parameter: click.Parameter, begun: str) -> list[str]:
    return _offer(context, begun, lambda store: (name for name, _ in _labels(context, store)))


def complete_label_value(context: click.Context, parameter: click.Parameter, begun: str) -> list[str]:
    """`LABEL=VALUE`."""
    return _offer(context, begun, lambda store: (f"{name}={value}" for name, value in _labels(context, store)))
