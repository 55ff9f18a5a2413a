"""`ledger.map` and `amap`: a schedule of cells, each of which ends with a status."""

import sys
from collections.abc import Awaitable, Callable, Iterable, Mapping
from inspect import isawaitable, iscoroutinefunction
from typing import Any, Generic, TypeVar

from msgspec import Struct

from ledger.chain.values import to_tree
from ledger.exceptions import Stopped
from ledger.state import records as r
from ledger.state.entities import schedule_digest
from ledger.tap import errors, frames
from ledger.tap import recorder as recorders
from ledger.tap.call import drive
from ledger.tap.place import Place, Task, at, here
from ledger.tap.recorder import stamp
from ledger.tap.study.tasks import label_trees, result_message
from ledger.wire import Admit, Message
from seals.errors import Unusable

T = TypeVar("T")


class Outcome(Struct, Generic[T], frozen=True):
    """Only a `completed` cell has a value. `error` is what a cell's own code raised, as text."""

    cell: Mapping[str, Any]
    status: str
    value: T | None = None
    error: str | None = None


class Schedule:
    """Records all of its cells when it is made."""

    def __init__(self, function: Callable[..., Any], cells: Iterable[Mapping[str, Any]], concurrency: int) -> None:
        if type(concurrency) is not int or concurrency < 1:
            raise Unusable(f"concurrency must be a whole number of at least 1, not {concurrency!r}.")
        self.function, self.cells = function, list(cells)
        self.labels = [label_trees(cell) for cell in self.cells]
        self.outer = outer = here()
        self.recorder = recorder = None if outer.muted else recorders.active
        self.first: int | None = None
        if recorder is not None:
            labels = recorder.secrets.scrub_tree(self.labels)
            record = r.Schedule(
                size=len(labels), digest=schedule_digest(labels), concurrency=concurrency, **stamp(outer)
            )
            self.first = recorder.step(record, outer, extra=labels).value

    def place(self, index: int) -> Place:
        task_id = None if self.first is None else self.first + index
        return self.outer.inside(Task(task_id, self.outer.task, self.labels[index]))

    async def run(self, index: int, *, blocking: bool) -> Outcome[Any]:
        return await run_cell(self.function, self.cells[index], self.place(index), blocking=blocking)


async def run_cell(
    function: Callable[..., Any], cell: Mapping[str, Any], place: Place, *, blocking: bool
) -> Outcome[Any]:
    recorder = None if place.task.id is None else recorders.active

    async def ask(message: Message) -> Any:
        if recorder is None:
            return None
        return (recorder.ask(message, place) if blocking else await recorder.ask_async(message, place)).value

    if recorder is not None and (status := await ask(recorder.message(Admit(), place.task.id))):
        return Outcome(cell, status)
    value, tree, error = None, None, None
    try:
        with at(place, item=blocking):
            value = function(**cell)
            if not blocking and isawaitable(value):
                value = await value
        tree = to_tree(value)
    except Unusable as misuse:  # every other cell would pay for its calls, and then fail the same way
        if recorder is None:
            raise
        recorder.give_up("error", frames.locate(misuse), place)
    except (Exception, Stopped, BaseExceptionGroup) as raised:
        error = _stop_in(raised) or raised
        if isinstance(error, Stopped) and error.ends == "run":
            raise error from None
    status = "failed" if error else "completed"
    if recorder is not None:
        status = await ask(result_message(recorder, place, tree, error))
    text = None if error is None or isinstance(error, Stopped) else f"{type(error).__name__}: {errors.text_of(error)}"
    return Outcome(cell, status, value if status == "completed" else None, text)


def _stop_in(error: BaseException) -> Stopped | None:
    if isinstance(error, BaseExceptionGroup):
        return next(filter(None, (_stop_in(each) for each in error.exceptions)), None)
    return error if isinstance(error, Stopped) else None


def map(function: Callable[..., T], cells: Iterable[Mapping[str, Any]], concurrency: int = 1) -> list[Outcome[T]]:
    """Calls `function(**cell)` for each cell, `concurrency` at a time in threads. Outcomes are in the cells' order."""
    if iscoroutinefunction(function):
        raise Unusable(f"{function.__name__} is async: use `await ledger.amap(...)`.")
    schedule = Schedule(function, cells, concurrency)
    indexes = range(len(schedule.cells))
    if concurrency == 1:
        return [drive(schedule.run(index, blocking=True)) for index in indexes]
    from concurrent.futures import ThreadPoolExecutor

    pool = ThreadPoolExecutor(concurrency, thread_name_prefix="ledger.map")
    try:
        return list(pool.map(lambda index: drive(schedule.run(index, blocking=True)), indexes))
    finally:
        pool.shutdown(cancel_futures=True)


async def amap(
    function: Callable[..., Awaitable[T]], cells: Iterable[Mapping[str, Any]], concurrency: int = 1
) -> list[Outcome[T]]:
    """`map` for an async function, in tasks of the running loop."""
    schedule = Schedule(function, cells, concurrency)
    indexes = iter(range(len(schedule.cells)))
    outcomes: dict[int, Outcome[T]] = {}

    async def work() -> None:
        for index in indexes:
            outcomes[index] = await schedule.run(index, blocking=False)

    workers = [work() for _ in range(min(concurrency, len(schedule.cells)))]
    for error in await sys.modules["asyncio"].gather(*workers, return_exceptions=True):
        if error is not None:
            raise error
    return [outcomes[index] for index in range(len(schedule.cells))]
