"""Values that a lane reads from its surroundings: recorded in the order read, and fed back in it."""

from collections.abc import Callable
from typing import Any, TypeVar

from ledger.tap import recorder as recorders
from ledger.tap.position import Position, RunningTask, here
from ledger.tap.recorder import Recorder
from ledger.wire.messages import Tapes

T = TypeVar("T")
MAX_READS = 100_000
"""Of one source in one lane. Later reads, as in a loop that spins on the clock, are neither kept nor fed back."""

NOTHING: Any = object()


def history(recorder: Recorder, task: RunningTask) -> tuple[dict[str, dict[str, list[Any]]], set[tuple[str, str, int]]]:
    """The task's recorded values by lane and source, and its timers that fell."""
    if task.history is None:
        tapes, ticks = {}, []
        if recorder.config.history:
            tapes, ticks = recorder.step(Tapes(), Position(task)).value
        task.history = tapes, set(map(tuple, ticks))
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


def read(name: str, source: Callable[[], T]) -> T:
    """`source` gives a JSON value."""
    position, recorder = here(), recorders.active
    if position.quiet or recorder is None:
        return source()
    value = recorded(recorder, position, name) if recorder.config.history else NOTHING
    if value is NOTHING:
        value = source()
        keep(recorder, position, name, value)
    return value  # type: ignore[no-any-return]
