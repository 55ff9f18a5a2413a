"""The order in which processes put into a `multiprocessing` queue of the study's, and take from it.

Items are counted where they enter and leave the queue's pipe, since the queue holds a lock of its own there.
"""

import posix
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from importlib import import_module
from math import inf
from typing import Any

from ledger.activity import Patience
from ledger.tap import position as positions
from ledger.tap.ambient import items, tape
from ledger.tap.ambient.queue_order import FIELDS, GLANCE_S, PATIENCE_S, QueueEnd
from ledger.tap.frames import called_by_study
from ledger.tap.hooks import when_imported
from ledger.tap.position import MUTED, Position, at, here
from ledger.tap.recorder import Recorder
from ledger.tap.wrappers import wraps
from ledger.wire.messages import AwaitRecord

MAX_SENT_AT_ONCE = 10_000
"""Of one queue's items. A worker may be terminated at any moment, so it sends their numbers without delay."""
_FIRST_GLANCE_S = 0.0002
_END_BYTES = 8 * FIELDS


class _SharedEnd(QueueEnd):
    """`memory` is an arena, which both a forked and a spawned child can inherit. `owner` made the queue."""

    def __init__(self, memory: Any, offset: int, owner: int, lock: Any) -> None:
        super().__init__(memoryview(memory.buffer)[offset : offset + _END_BYTES].cast("q"))
        self._memory, self._offset, self._owner, self.lock = memory, offset, owner, lock

    def __reduce__(self) -> tuple[Any, ...]:
        return _SharedEnd, (self._memory, self._offset, self._owner, self.lock)

    def _pause(self, waited_s: float) -> float:
        time.sleep(seconds := min(_FIRST_GLANCE_S + waited_s / 4, GLANCE_S))
        return waited_s + seconds

    def _patience(self) -> Patience:
        return Patience(PATIENCE_S, family_of=self._owner)

    def keep(self, recorder: Recorder, position: Position, name: str, number: int) -> None:
        super().keep(recorder, position, name, number)
        if 0 < number <= MAX_SENT_AT_ONCE and positions.main().lane:
            recorder.link.flush()


def install(recorder: Recorder) -> None:
    for package in ("multiprocessing", "multiprocess"):
        when_imported(f"{package}.connection", partial(_patch_pipe, recorder))
        when_imported(f"{package}.queues", partial(_patch_queues, recorder, package))


def _end_of(pipe: Any) -> _SharedEnd | None:
    return getattr(pipe, "_sealtrail_end", None)


def _patch_pipe(recorder: Recorder, module: Any) -> None:
    send, receive = module._ConnectionBase.send_bytes, module._ConnectionBase.recv_bytes

    @wraps(receive)
    def receive_and_count(pipe: Any, *args: Any, **kwargs: Any) -> Any:
        data = receive(pipe, *args, **kwargs)
        if (end := _end_of(pipe)) is not None:
            end.count()
        return data

    @wraps(send)
    def send_in_turn(pipe: Any, *args: Any, **kwargs: Any) -> Any:
        if (end := _end_of(pipe)) is not None:
            _count_in_turn(recorder, end)
        return send(pipe, *args, **kwargs)

    module._ConnectionBase.send_bytes, module._ConnectionBase.recv_bytes = send_in_turn, receive_and_count


def _count_in_turn(recorder: Recorder, end: _SharedEnd) -> None:
    """Runs in the thread that writes to the pipe. It has the lock for that, which those before it need first."""
    position = here()
    number = tape.NOTHING if position.quiet else tape.recorded(recorder, position, "queue put")
    if number is not tape.NOTHING and end.is_early(number):
        end.lock.release()
        try:
            end.await_turn(number, lambda: True)
        finally:
            end.lock.acquire()
    end.count()
    if number is tape.NOTHING and not position.quiet:
        end.keep(recorder, position, "queue put", end.last_number())


def _patch_queues(recorder: Recorder, package: str, module: Any) -> None:
    for kind in (module.Queue, module.SimpleQueue):
        _give_ends(package, kind)
        kind.get = _in_turn(recorder, module, kind.get)
        items.follow_between_processes(kind)


def _give_ends(package: str, kind: Any) -> None:
    create, get_state, set_state = kind.__init__, kind.__getstate__, kind.__setstate__

    def attach(queue: Any, ends: tuple[_SharedEnd | None, _SharedEnd | None]) -> None:
        queue._reader._sealtrail_end, queue._writer._sealtrail_end = ends

    @wraps(create)
    def create_with_ends(queue: Any, *args: Any, **kwargs: Any) -> None:
        create(queue, *args, **kwargs)
        if called_by_study(f"{package}.context", f"{package}.queues"):
            with at(MUTED), suppress(OSError):  # with no file descriptor to spare, the queue is first come
                memory, owner = import_module(f"{package}.heap").Arena(2 * _END_BYTES), posix.getpid()
                taking = _SharedEnd(memory, 0, owner, None)
                attach(queue, (taking, _SharedEnd(memory, _END_BYTES, owner, queue._wlock)))

    def get_state_with_ends(queue: Any) -> tuple[Any, ...]:
        return *get_state(queue), (_end_of(queue._reader), _end_of(queue._writer))

    def set_state_with_ends(queue: Any, state: tuple[Any, ...]) -> None:
        set_state(queue, state[:-1])
        attach(queue, state[-1])

    kind.__init__, kind.__getstate__, kind.__setstate__ = create_with_ends, get_state_with_ends, set_state_with_ends


def _in_turn(recorder: Recorder, module: Any, get: Callable[..., Any]) -> Any:
    def glance(queue: Any) -> Any:
        with at(MUTED):
            if queue.empty():
                time.sleep(GLANCE_S / 10)
        return get(queue, False)

    @wraps(get)
    def get_in_turn(queue: Any, *args: Any, **kwargs: Any) -> Any:
        take, end = partial(get, queue, *args, **kwargs), _end_of(queue._reader)
        if end is None or (position := here()).quiet or queue._reader.closed or vars(queue).get("_closed"):
            return take()
        number, blocks = tape.recorded(recorder, position, "queue"), args[0] if args else kwargs.get("block", True)
        if number is tape.NOTHING:
            if recorder.config.replay and blocks:  # it was still waiting when its process ended
                end.await_turn(inf, lambda: not queue.empty())
            elif recorder.config.history and not recorder.config.replay and not position.count("queue resumed"):
                recorder.ask(AwaitRecord(), position)  # the next items may be those that others took before the resume
            return end.take_and_keep(recorder, position, take, module.Empty)
        end.await_turn(abs(number), lambda: not queue.empty())
        return end.take_late(partial(glance, queue), module.Empty) if number > 0 and not blocks else take()

    return get_in_turn
