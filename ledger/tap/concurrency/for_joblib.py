"""joblib: each item gets a lane, whichever batch and worker it falls to."""

import time
from collections.abc import Iterator, Sized
from functools import partial
from types import SimpleNamespace
from typing import Any

from ledger.tap.ambient import items, original
from ledger.tap.ambient.completion import Reordering, hand_over
from ledger.tap.frames import site
from ledger.tap.lanes import Item
from ledger.tap.position import MUTED, Position, at, here
from ledger.tap.recorder import Recorder
from ledger.tap.wrappers import wraps


def _numbered(number: int, function: Any, /, *args: Any, **kwargs: Any) -> tuple[int, Any]:
    return number, function(*args, **kwargs)


def _in_order(recorder: Recorder, batch: Position, results: Iterator[tuple[int, Any]]) -> Iterator[tuple[int, Any]]:
    order = Reordering(recorder, batch)
    for number, result in results:
        order.early[number] = result
        yield from order.due()
        if order.waits_for_original and not original.is_followed(recorder, batch):
            order.in_original.clear()
            yield from order.due()
    yield from map(order.pass_on, list(order.early))


def _handed_over(recorder: Recorder, batch: Position, results: Iterator[tuple[int, Any]]) -> Iterator[Any]:
    name = batch.item.name if batch.item else batch.lane
    for number, result in _in_order(recorder, batch, results):
        yield from hand_over(recorder, here(), result, number, items.of_result(f"{name} {number}"))


def _poll(seconds: float) -> None:
    """joblib looks for results a hundred times a second, which isn't worth recording."""
    with at(MUTED):
        time.sleep(seconds)


def patch(recorder: Recorder, module: Any) -> None:
    call = module.Parallel.__call__

    @wraps(call)
    def call_in_lanes(self: Any, iterable: Any) -> Any:
        if here().muted:
            return call(self, iterable)
        batch = here().child("i", site(), recorder.link.last_seen)
        unordered = not (getattr(self, "return_ordered", True) or batch.quiet)
        work: Any = (
            (Item(batch.child("i", "", batch.born), partial(_numbered, n, function) if unordered else function), *rest)
            for n, (function, *rest) in enumerate(iterable)
        )
        results = call(self, list(work) if isinstance(iterable, Sized) else work)
        return _handed_over(recorder, batch, results) if unordered else results

    module.Parallel.__call__ = call_in_lanes
    module.time = SimpleNamespace(**{name: getattr(time, name) for name in dir(time)} | {"sleep": _poll})
