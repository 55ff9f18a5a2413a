"""Which thread takes which item of a `queue.Queue`, so that each worker meets its own clock reads and ids again."""

import sys
from _thread import _local, get_ident
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from ledger.activity import Patience
from ledger.tap.ambient import items, readers, tape, waits
from ledger.tap.frames import called_by_study
from ledger.tap.hooks import when_imported, wraps
from ledger.tap.position import MUTED, Position, at, here
from ledger.tap.recorder import Recorder

PATIENCE_S = 2.0
"""How long the study may be idle while an item waits for the thread that took it when recorded.
After that, the queue is first come."""
_GLANCE_S = 0.05


class _Thread(_local):
    number = 0
    """How many items had left the queue before the one that this thread took last."""


_thread = _Thread()


def install(recorder: Recorder) -> None:
    when_imported("queue", lambda module: _patch(recorder, module))
    for name in ("queue", "asyncio.queues") if recorder.config.rules >= 2 else ():
        when_imported(name, lambda module: items.follow(module.Queue, module.LifoQueue, module.PriorityQueue))
    for package in ("multiprocessing", "multiprocess") if recorder.config.rules >= 2 else ():
        when_imported(f"{package}.queues", lambda module: items.follow_between_processes(module.Queue))


def _counted(take: Callable[[Any], Any]) -> Any:
    def take_and_count(queue: Any) -> Any:  # under the queue's own lock
        _thread.number = queue._taken
        queue._taken += 1
        return take(queue)

    return take_and_count


def _patch(recorder: Recorder, module: Any) -> None:
    get, put = module.Queue.get, module.Queue.put
    moved = module.threading.Condition()
    module.Queue._taken, module.Queue._in_order, module.Queue._stuck = 0, True, None
    for kind in (module.Queue, module.LifoQueue, module.PriorityQueue):
        kind._get = _counted(kind._get)

    def await_turn(queue: Any, number: int) -> None:
        with at(MUTED), moved:
            while queue._in_order and (taken := queue._taken) < number:
                if moved.wait(_GLANCE_S) or queue._taken != taken or not queue._qsize():
                    continue
                if queue._stuck is None or queue._stuck[0] != taken:
                    queue._stuck = taken, Patience(PATIENCE_S), get_ident()
                elif queue._stuck[2] == get_ident() and queue._stuck[1].is_up():  # one waiter watches for all
                    queue._in_order = False

    def get_late(queue: Any) -> Any:
        """An item that was there at once when recorded may still be on its way."""
        with suppress(module.Empty):
            return get(queue, True, _GLANCE_S)
        with at(MUTED):
            patience = Patience(PATIENCE_S)
            while not patience.is_up():
                with suppress(module.Empty):
                    return get(queue, True, _GLANCE_S)
        raise module.Empty

    def timed_get(queue: Any, block: bool, timeout: float | None) -> Any:
        return waits.limited(
            timeout if block else None,
            lambda seconds: get(queue, block, seconds),
            lambda: get(queue, False),
            module.Empty,
        )

    def is_librarys_worker(position: Position, block: bool, timeout: float | None) -> bool:
        """A library's thread that waits for work with no time limit. One that has a limit may stop at any item."""
        waits_for_work = block and timeout is None and position.lane.rpartition("/")[2].startswith("t")
        return waits_for_work and recorder.config.rules >= 2 and readers.find(sys._getframe(2)) is not None

    @wraps(get)
    def get_in_turn(queue: Any, block: bool = True, timeout: float | None = None) -> Any:
        if (position := here()).quiet or not (called_by_study("queue") or is_librarys_worker(position, block, timeout)):
            return timed_get(queue, block, timeout)
        number = tape.recorded(recorder, position, "queue")
        if number is not tape.NOTHING:
            await_turn(queue, abs(number) - 1)
        outcome = 0
        try:
            late = number is not tape.NOTHING and number > 0 and not block
            item = get_late(queue) if late else timed_get(queue, block, timeout)
            outcome = _thread.number + 1
            return item
        except module.Empty:
            outcome = -queue._taken - 1
            raise
        finally:
            if number is not tape.NOTHING:
                with moved:
                    moved.notify_all()
            elif outcome:
                tape.keep(recorder, position, "queue", outcome)

    @wraps(put)
    def timed_put(queue: Any, item: Any, block: bool = True, timeout: float | None = None) -> Any:
        return waits.limited(
            timeout if block else None,
            lambda seconds: put(queue, item, block, seconds),
            lambda: put(queue, item, False),
            module.Full,
        )

    module.Queue.get, module.Queue.put = get_in_turn, timed_put
