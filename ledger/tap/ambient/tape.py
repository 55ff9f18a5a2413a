"""Values that a lane reads from its surroundings: recorded in the order read, and fed back in it.

The study's own code has one tape for each source. A library has one for each place that reads, so a library that
reads more or less often in a replay shifts nobody else's values.
"""

from collections import deque
from collections.abc import Callable
from typing import Any, TypeVar

from ledger.tap import recorder as recorders
from ledger.tap.position import Position, RunningTask, here
from ledger.tap.recorder import Recorder
from ledger.wire.messages import AskTapes

T = TypeVar("T")
MAX_READS = 100_000
"""Of one source in one lane. Later reads, as in a loop that spins on the clock, are neither kept nor fed back."""

NOTHING: Any = object()
BY_SITE = "by site"
"""The libraries' tapes are stored together under this name, as pairs of a site and a value, to keep events few."""


def history(recorder: Recorder, task: RunningTask) -> tuple[dict[str, dict[str, list[Any]]], set[tuple[str, str, int]]]:
    """The task's recorded values by lane and source, and its timers that fell."""
    if task.history is None:
        tapes = recorder.ask(AskTapes(), Position(task)) if recorder.config.history else None
        task.history = (tapes.values, set(tapes.timers)) if tapes else ({}, set())
    return task.history  # type: ignore[no-any-return]


def recorded(recorder: Recorder, position: Position, name: str) -> Any:
    """The next recorded value, or NOTHING."""
    tape = position.tapes.get(name)
    if tape is None:
        tape = position.tapes[name] = iter(history(recorder, position.task)[0].get(position.lane, {}).get(name, ()))
    return next(tape, NOTHING)


def keep(recorder: Recorder, position: Position, name: str, value: Any) -> None:
    if not recorder.config.replay and position.count(name) < MAX_READS:
        recorder.link.batch((position, name, value))


def by_site(recorder: Recorder, position: Position) -> dict[str, deque[Any]]:
    """The values that the libraries in this lane have yet to be given."""
    if (tapes := position.tapes.get(BY_SITE)) is None:
        tapes = {}
        for site, value in history(recorder, position.task)[0].get(position.lane, {}).get(BY_SITE, ()):
            tapes.setdefault(site, deque()).append(value)
        tapes = position.tapes.setdefault(BY_SITE, tapes)
    return tapes  # type: ignore[no-any-return]


def read(name: str, source: Callable[[], T], site: str = "", position: Position | None = None) -> T:
    """The next recorded value, or else a new one from `source`, which must be JSON. A library gives its `site`."""
    position, recorder = position or here(), recorders.active
    if position.quiet or recorder is None:
        return source()
    if not site:
        value = recorded(recorder, position, name) if recorder.config.history else NOTHING
        if value is NOTHING:
            keep(recorder, position, name, value := source())
        return value  # type: ignore[no-any-return]
    name = f"{name} {site}"
    if recorder.config.history and (left := by_site(recorder, position).get(name)):
        return left.popleft()  # type: ignore[no-any-return]
    value = source()
    if not recorder.config.replay and position.count(name) < MAX_READS:
        recorder.link.batch((position, BY_SITE, (name, value)))
    return value
