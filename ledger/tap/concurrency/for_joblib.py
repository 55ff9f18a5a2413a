"""joblib: each item gets a lane, whichever batch and worker it falls to."""

import time
from collections.abc import Iterator, Sized
from functools import partial
from types import SimpleNamespace
from typing import Any

from ledger.tap.ambient import tape
from ledger.tap.frames import site
from ledger.tap.hooks import wraps
from ledger.tap.lanes import Item
from ledger.tap.position import MUTED, Position, at, here
from ledger.tap.recorder import Recorder


def _numbered(number: int, function: Any, /, *args: Any, **kwargs: Any) -> tuple[int, Any]:
    return number, function(*args, **kwargs)


def _in_recorded_order(recorder: Recorder, batch: Position, results: Iterator[tuple[int, Any]]) -> Iterator[Any]:
    early: dict[int, Any] = {}
    expected = tape.recorded(recorder, batch, "completed")
    for number, result in results:
        early[number] = result
        while expected in early:
            yield early.pop(expected)
            expected = tape.recorded(recorder, batch, "completed")
        for number in list(early) if expected is tape.NOTHING else ():
            tape.keep(recorder, batch, "completed", number)
            yield early.pop(number)
    yield from early.values()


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
        items: Any = (
            (Item(batch.child("i", "", batch.born), partial(_numbered, n, function) if unordered else function), *rest)
            for n, (function, *rest) in enumerate(iterable)
        )
        results = call(self, list(items) if isinstance(iterable, Sized) else items)
        return _in_recorded_order(recorder, batch, results) if unordered else results

    module.Parallel.__call__ = call_in_lanes
    module.time = SimpleNamespace(**{name: getattr(time, name) for name in dir(time)} | {"sleep": _poll})
