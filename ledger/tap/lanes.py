"""Giving each thread, pool item, asyncio task and forked or spawned process its lane."""

import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from contextvars import copy_context
from functools import partial
from itertools import count
from typing import Any

from ledger.tap import position as positions
from ledger.tap import recorder as recorders
from ledger.tap.ambient import seeds, variables
from ledger.tap.frames import site
from ledger.tap.hooks import when_imported
from ledger.tap.position import Position, at, here
from ledger.tap.recorder import Recorder
from ledger.tap.turns import end_turn
from ledger.tap.wrappers import wraps

_ages = count(1)


def _aged(future: Any, position: Position | None) -> Any:
    """Numbers a future as it is made, so that a set of futures can be walked in the same order each time.

    It is also named after the position that works for it.
    """
    with suppress(AttributeError):
        future._sealtrail_age = next(_ages)
        if position is not None:
            future._sealtrail_name = position.item.name if position.item else position.lane
    return future


class Item:
    """A pool's work item with its position. It can be pickled if its function can."""

    def __init__(self, position: Position, function: Callable[..., Any]) -> None:
        self._position, self._function, self._submitter = position, function, os.getpid()

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        try:
            with at(self._position, item=True):
                return self._function(*args, **kwargs)
        finally:
            if self._submitter != os.getpid() and recorders.active is not None:
                recorders.active.drain()  # a pool ends its workers without warning


def adopt(position: Position) -> None:
    """Gives this child process the position that its parent made for it, with that lane's seeds and variables."""
    positions.set_main(position)
    seeds.reseed(position.lane, position.task.id)
    variables.begin_process(position)


class _Adopt:
    """Unpickling this in a spawned child sets its position before the study's script is imported there."""

    def __init__(self, position: Position) -> None:
        self._position = position

    def __reduce__(self) -> tuple[Any, ...]:
        return adopt, (self._position,)


def install(recorder: Recorder) -> None:
    def child(sort: str, parent: Position | None = None) -> Position:
        return (parent or here()).child(sort, site(), recorder.link.last_seen)

    when_imported("threading", partial(_threads, child))
    when_imported("concurrent.futures.thread", partial(_thread_pool, child))
    when_imported("concurrent.futures.process", lambda module: _submit(child, module.ProcessPoolExecutor))
    newer = recorder.config.rules >= 2  # earlier revisions gave these pools' items no lanes
    for name in ("loky.process_executor", "joblib.externals.loky.process_executor") if newer else ():
        when_imported(name, lambda module: _submit(child, module.ProcessPoolExecutor))
    if newer:
        when_imported("pebble", partial(_pebble, child))
    for package in ("multiprocessing", "multiprocess") if newer else ("multiprocessing",):
        when_imported(f"{package}.pool", partial(_pool, child))
        when_imported(f"{package}.spawn", partial(_spawn, child))
    when_imported("asyncio.base_events", partial(_asyncio, child))
    _fork(child, recorder)


Child = Callable[..., Position]


def _threads(child: Child, threading: Any) -> None:
    start = threading.Thread.start

    @wraps(start)
    def start_in_lane(thread: Any) -> None:
        position, run = child("t"), thread.run

        def run_in_lane() -> None:
            try:
                with at(position):
                    run()
            finally:
                vars(thread).pop("run", None)
                end_turn()

        thread.run = run_in_lane
        start(thread)

    threading.Thread.start = start_in_lane


def _submit(child: Child, executor: Any) -> None:
    submit = executor.submit

    @wraps(submit)
    def submit_in_lane(self: Any, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        position = child("i")
        return _aged(submit(self, Item(position, function), *args, **kwargs), position)

    executor.submit = submit_in_lane


def _pebble(child: Child, pebble: Any) -> None:
    def in_lane(schedule: Any) -> Any:
        @wraps(schedule)
        def schedule_in_lane(self: Any, function: Any, *args: Any, **kwargs: Any) -> Any:
            position = child("i")
            return _aged(schedule(self, Item(position, function), *args, **kwargs), position)

        return schedule_in_lane

    for pool in (pebble.ProcessPool, pebble.ThreadPool):
        pool.schedule = in_lane(pool.schedule)


def _thread_pool(child: Child, module: Any) -> None:
    _submit(child, module.ThreadPoolExecutor)
    run = module._WorkItem.run

    def run_then_pass(*args: Any) -> None:
        try:
            run(*args)  # which also sets the future's result
        finally:
            end_turn()

    module._WorkItem.run = run_then_pass


def _pool(child: Child, module: Any) -> None:
    pool = module.Pool
    generate, apply_async = pool._guarded_task_generation, pool.apply_async

    def generate_in_lanes(self: Any, job: Any, function: Any, items: Any) -> Iterator[Any]:
        batch = child("i")  # now, since the pool's own thread draws the items
        return (
            (job, index, Item(batch.child("i", "", batch.born), each), *rest)
            for job, index, each, *rest in generate(self, job, function, items)
        )

    @wraps(apply_async)
    def apply_in_lane(self: Any, func: Any, *args: Any, **kwargs: Any) -> Any:
        return apply_async(self, Item(child("i"), func), *args, **kwargs)

    pool._guarded_task_generation, pool.apply_async = generate_in_lanes, apply_in_lane


def _spawn(child: Child, module: Any) -> None:
    prepare = module.get_preparation_data
    module.get_preparation_data = lambda name: {**prepare(name), "sealtrail": _Adopt(child("p"))}


def _asyncio(child: Child, module: Any) -> None:
    create_task = module.BaseEventLoop.create_task

    @wraps(create_task)
    def create_in_lane(loop: Any, coro: Any, *, context: Any = None, **kwargs: Any) -> Any:
        # A coroutine handed over from another thread keeps that thread's task.
        handed_over = positions.variable.get(None) if loop.is_running() else None
        if context is None:
            context = copy_context()
            context.run(positions.variable.set, child("a", handed_over))
        elif not loop.is_running():  # `asyncio.run`, whose caller waits: it goes on in the caller's lane
            context.run(positions.variable.set, here())
        return _aged(create_task(loop, coro, context=context, **kwargs), context.get(positions.variable))

    module.BaseEventLoop.create_task = create_in_lane


def _fork(child: Child, recorder: Recorder) -> None:
    forking: list[Position] = []

    def in_child() -> None:
        recorder.reconnect()
        positions.set_main(forking[-1])
        seeds.reseed(forking[-1].lane, forking[-1].task.id, numpy=False)  # NumPy's state is inherited
        variables.forked(forking[-1])

    def before() -> None:
        forking[:] = [child("p")]

    os.register_at_fork(before=before, after_in_child=in_child)
    leave = os._exit

    @wraps(leave)
    def drain_and_leave(status: int) -> None:
        recorder.drain()
        leave(status)

    os._exit = drain_and_leave
