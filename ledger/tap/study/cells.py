"""`ledger.map` and `amap`: a schedule of cells, each of which ends with a status."""

import random
import sys
from binascii import crc32
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from inspect import isawaitable, iscoroutinefunction
from typing import Any, Generic, TypeVar

from msgspec import Struct, json

from ledger.exceptions import Stopped
from ledger.state import records as r
from ledger.state.entities import schedule_digest
from ledger.tap import errors, frames
from ledger.tap import recorder as recorders
from ledger.tap.position import Position, RunningTask, at, here
from ledger.tap.recorder import Recorder, stamp
from ledger.tap.round_trip import drive, is_cancellation
from ledger.tap.study.tasks import label_trees, result_message
from ledger.values import from_tree, to_tree
from ledger.wire import messages as m
from ledger.wire.replies import Reply, TaskStatus
from seals.errors import Unusable

T = TypeVar("T")
R = TypeVar("R", bound=Reply)


class Outcome(Struct, Generic[T], frozen=True):
    """How one cell ended. Only a `completed` cell has a value. `error` is what the cell's own code raised, as text."""

    cell: Mapping[str, Any]
    status: str
    value: T | None = None
    error: str | None = None


class Schedule:
    """The cells of one `map`. All of them are recorded when it is made, before any runs."""

    def __init__(
        self, function: Callable[..., Any], cells: Iterable[Mapping[str, Any]], concurrency: int | None
    ) -> None:
        if concurrency is not None and (type(concurrency) is not int or concurrency < 1):
            raise Unusable(f"concurrency must be a whole number of at least 1, not {concurrency!r}.")
        self.function, self.cells = function, list(cells)
        self.labels = [label_trees(cell) for cell in self.cells]
        self.outer = outer = here()
        self.recorder = recorder = None if outer.muted else recorders.active
        self.remote = recorder is not None and recorder.config.on_cluster and outer.within is None
        self.concurrency = concurrency or (max(2, len(self.cells)) if self.remote else 1)
        self.first: int | None = None
        self.apart = False
        """Each cell has generators of its own, as it has on a cluster."""
        if recorder is not None:
            labels = recorder.secrets.scrub_tree(self.labels)
            if recorder.config.root != recorder.config.project:  # paths are recorded as the project had them
                labels = json.decode(recorder.clean(json.encode(labels)))
            record = r.Schedule(
                size=len(labels),
                digest=schedule_digest(labels),
                concurrency=self.concurrency,
                cluster=self.remote,
                **stamp(outer),
            )
            scheduled = recorder.ask(m.Schedule(line=recorder.line(record), cells=labels), outer)
            self.first, self.apart = scheduled.first, scheduled.apart
            if self.apart and recorder.config.replay:
                self.concurrency = 1

    async def run(self, index: int, *, blocking: bool) -> Outcome[Any]:
        task_id = None if self.first is None else self.first + index
        position = self.outer.inside(RunningTask(task_id, self.outer.task, self.labels[index]))
        with seeded_apart(position) if self.apart else nullcontext():
            return await run_cell(self.function, self.cells[index], position, blocking=blocking, apart=self.apart)

    async def farm_out(self, recorder: Recorder, *, blocking: bool) -> list[Outcome[Any]]:
        from ledger.tap.cluster import handles, reach, shipping

        message = m.FarmOut(
            first=self.first or 0,
            size=len(self.cells),
            concurrency=self.concurrency,
            apart=self.apart,
            function=shipping.pack(self.function, recorder),
            packages=reach.late_imports(self.function),
            variables=shipping.variables(),
        )
        recorder.drain()
        with handles.shared_with_cells(recorder.config.root):
            reply = recorder.ask(message, self.outer) if blocking else await recorder.ask_async(message, self.outer)
        recorder.restarts_passed += reply.restarts
        return [
            Outcome(cell, each.status, from_tree(each.value, classes=True), each.error)
            for cell, each in zip(self.cells, reply.outcomes, strict=True)
        ]


@contextmanager
def seeded_apart(position: Position) -> Iterator[None]:
    """Seeds the global generators for one cell, so that its draws don't depend on which cells ran before it."""
    generators = [(random.getstate, random.setstate, random.seed)]
    if numpy := sys.modules.get("numpy.random"):
        generators.append((numpy.get_state, numpy.set_state, numpy.seed))
    states = [get_state() for get_state, _, _ in generators]
    registered = recorders.active.config.seed if recorders.active else 0
    for _, _, seed in generators:
        seed(crc32(f"{registered} cell {position.task.id}".encode()))
    try:
        yield
    finally:
        for (_, set_state, _), state in zip(generators, states, strict=True):
            set_state(state)


async def run_cell(
    function: Callable[..., Any], cell: Mapping[str, Any], position: Position, *, blocking: bool, apart: bool = False
) -> Outcome[Any]:
    """`apart`: it was recorded on a cluster worker, where `sys.exit` could not end the script or the other cells."""
    recorder = None if position.task.id is None else recorders.active

    async def ask(recorder: Recorder, message: m.Message[R]) -> R:
        return recorder.ask(message, position) if blocking else await recorder.ask_async(message, position)

    if recorder is not None and isinstance(refused := await ask(recorder, m.Admit()), TaskStatus):
        return Outcome(cell, refused.status)
    value, tree, error = None, None, None
    try:
        with at(position, item=blocking):
            value = function(**cell)
            if not blocking and isawaitable(value):
                value = await value
        tree = to_tree(value)
    except Unusable as misuse:  # every other cell would pay for its calls, and then fail the same way
        if recorder is None:
            raise
        recorder.give_up("error", frames.locate(misuse), position)
    except BaseException as raised:
        exits_alone = apart and isinstance(raised, SystemExit) and recorder is not None and recorder.config.replay
        if not (exits_alone or _ends_only_the_cell(raised, blocking=blocking)):
            raise
        error = _stop_in(raised) or raised
        if isinstance(error, ModuleNotFoundError) and recorder is not None and recorder.config.worker:
            recorder.give_up(
                "error", f"{frames.locate(error)} on the worker {recorder.config.worker}. Install it.", position
            )
        if isinstance(error, Stopped) and error.ends == "run":
            raise error from None
    status = "failed" if error else "completed"
    if recorder is not None:
        status = (await ask(recorder, result_message(recorder, position, tree, error))).status
    text = None if error is None or isinstance(error, Stopped) else f"{type(error).__name__}: {errors.text_of(error)}"
    return Outcome(cell, status, value if status == "completed" else None, text)


def _ends_only_the_cell(error: BaseException, *, blocking: bool) -> bool:
    """Whether this error fails just the cell, and not the whole `map`.

    A cancellation does if it came from something that the cell awaited, and nobody cancelled the cell itself.
    """
    if is_cancellation(error):
        return blocking or not sys.modules["asyncio"].current_task().cancelling()
    return isinstance(error, Exception | Stopped | BaseExceptionGroup)


def _stop_in(error: BaseException) -> Stopped | None:
    if isinstance(error, BaseExceptionGroup):
        return next(filter(None, (_stop_in(each) for each in error.exceptions)), None)
    return error if isinstance(error, Stopped) else None


def map(
    function: Callable[..., T], cells: Iterable[Mapping[str, Any]], concurrency: int | None = None
) -> list[Outcome[T]]:
    """Calls `function(**cell)` for each cell, and returns their outcomes in the cells' order.

    At most `concurrency` run at a time, in threads. The default is one, or on a cluster as many as it has room for.
    """
    if iscoroutinefunction(function):
        raise Unusable(f"{function.__name__} is async: use `await ledger.amap(...)`.")
    schedule = Schedule(function, cells, concurrency)
    if schedule.remote and schedule.recorder is not None:
        return drive(schedule.farm_out(schedule.recorder, blocking=True))
    indexes = range(len(schedule.cells))
    if schedule.concurrency == 1:
        return [drive(schedule.run(index, blocking=True)) for index in indexes]
    from concurrent.futures import ThreadPoolExecutor

    pool = ThreadPoolExecutor(schedule.concurrency, thread_name_prefix="ledger.map")
    try:
        return list(pool.map(lambda index: drive(schedule.run(index, blocking=True)), indexes))
    finally:
        pool.shutdown(cancel_futures=True)


async def amap(
    function: Callable[..., Awaitable[T]], cells: Iterable[Mapping[str, Any]], concurrency: int | None = None
) -> list[Outcome[T]]:
    """`map` for an async function, in tasks of the running loop."""
    schedule = Schedule(function, cells, concurrency)
    if schedule.remote and schedule.recorder is not None:
        return await schedule.farm_out(schedule.recorder, blocking=False)
    indexes = iter(range(len(schedule.cells)))
    outcomes: dict[int, Outcome[T]] = {}

    async def work() -> None:
        for index in indexes:
            outcomes[index] = await schedule.run(index, blocking=False)

    workers = [work() for _ in range(min(schedule.concurrency, len(schedule.cells)))]
    for error in await sys.modules["asyncio"].gather(*workers, return_exceptions=True):
        if error is not None:
            raise error
    return [outcomes[index] for index in range(len(schedule.cells))]
