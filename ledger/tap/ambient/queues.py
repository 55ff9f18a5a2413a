"""Which thread takes which item of a `queue.Queue`, so that each worker meets its own clock reads and ids again."""

import sys
from collections.abc import Callable
from functools import partial
from typing import Any

from ledger.activity import Patience
from ledger.tap.ambient import items, process_queues, readers, tape, waits
from ledger.tap.ambient.queue_order import FIELDS, GLANCE_S, PATIENCE_S, QueueEnd
from ledger.tap.frames import called_by_study
from ledger.tap.hooks import when_imported
from ledger.tap.position import MUTED, Position, at, here
from ledger.tap.recorder import Recorder
from ledger.tap.wrappers import wraps


class _ThreadsEnd(QueueEnd):
    """`moved` is the condition that waiting threads hold, and are woken by."""

    def __init__(self, moved: Any) -> None:
        super().__init__([0] * FIELDS)
        self._moved = moved

    def _pause(self, waited_s: float) -> float:
        return waited_s if self._moved.wait(GLANCE_S) else waited_s + GLANCE_S

    def _patience(self) -> Patience:
        return Patience(PATIENCE_S)


def install(recorder: Recorder) -> None:
    when_imported("queue", lambda module: _patch(recorder, module))
    for name in ("queue", "asyncio.queues") if recorder.config.rules >= 2 else ():
        when_imported(name, lambda module: items.follow(module.Queue, module.LifoQueue, module.PriorityQueue))
    if recorder.config.rules >= 2:
        process_queues.install(recorder)


def _patch(recorder: Recorder, module: Any) -> None:
    get, put = module.Queue.get, module.Queue.put
    moved = module.threading.Condition()

    def end_of(queue: Any) -> QueueEnd:
        return vars(queue).get("_sealtrail_end") or vars(queue).setdefault("_sealtrail_end", _ThreadsEnd(moved))  # type: ignore[no-any-return]

    def counted(take: Callable[[Any], Any]) -> Any:
        def take_and_count(queue: Any) -> Any:  # under the queue's own lock
            end_of(queue).count()
            return take(queue)

        return take_and_count

    for kind in (module.Queue, module.LifoQueue, module.PriorityQueue):
        kind._get = counted(kind._get)

    def glance(queue: Any) -> Any:
        with at(MUTED):
            return get(queue, True, GLANCE_S)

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
        end, number = end_of(queue), tape.recorded(recorder, position, "queue")
        if number is tape.NOTHING:
            return end.take_and_keep(recorder, position, partial(timed_get, queue, block, timeout), module.Empty)
        with at(MUTED), moved:
            end.await_turn(abs(number), queue._qsize)
        try:
            if number > 0 and not block:
                return end.take_late(partial(glance, queue), module.Empty)
            return timed_get(queue, block, timeout)
        finally:
            with moved:
                moved.notify_all()

    @wraps(put)
    def timed_put(queue: Any, item: Any, block: bool = True, timeout: float | None = None) -> Any:
        return waits.limited(
            timeout if block else None,
            lambda seconds: put(queue, item, block, seconds),
            lambda: put(queue, item, False),
            module.Full,
        )

    module.Queue.get, module.Queue.put = get_in_turn, timed_put
