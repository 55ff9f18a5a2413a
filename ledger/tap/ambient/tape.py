"""Values that a lane reads from its surroundings: recorded in the order read, and fed back in it."""

from collections.abc import Callable
from typing import Any, TypeVar

from ledger.tap import recorder as recorders
from ledger.tap.place import Place, Task, here
from ledger.tap.recorder import Recorder
from ledger.wire import Tapes

T = TypeVar("T")
MAX_READS = 100_000
"""Of one source in one lane. Later reads, as in a loop that spins on the clock, are neither kept nor fed back."""

NOTHING: Any = object()


def history(recorder: Recorder, task: Task) -> tuple[dict[str, dict[str, list[Any]]], set[tuple[str, str, int]]]:
    """The task's recorded values by lane and source, and its timers that fell."""
    if task.history is None:
        tapes, ticks = {}, []
        if recorder.config.history:
            tapes, ticks = recorder.step(Tapes(), Place(task)).value
        task.history = tapes, set(map(tuple, ticks))
    return task.history  # type: ignore[no-any-return]


def recorded(recorder: Recorder, place: Place, name: str) -> Any:
    """The next recorded value, or NOTHING."""
    tape = place.tapes.get(name)
    if tape is None:
        tape = place.tapes[name] = iter(history(recorder, place.task)[0].get(place.lane, {}).get(name, ()))
    return next(tape, NOTHING)


def keep(recorder: Recorder, place: Place, name: str, value: Any) -> None:
    if not recorder.config.replay and place.count(name) < MAX_READS:
        recorder.link.batch((place, name, value))


def read(name: str, source: Callable[[], T]) -> T:
    """`source` gives a JSON value."""
    place, recorder = here(), recorders.active
    if place.quiet or recorder is None:
        return source()
    value = recorded(recorder, place, name) if recorder.config.history else NOTHING
    if value is NOTHING:
        value = source()
        keep(recorder, place, name, value)
    return value  # type: ignore[no-any-return]
