"""Sleeps and timeouts. Each one that falls is recorded, and falls again in its turn, with no real waiting.

One that didn't fall when it was recorded stays a real wait, which the study again ends first.
"""

import time
from _thread import TIMEOUT_MAX
from collections.abc import Callable
from functools import partial
from operator import not_
from typing import Any, TypeVar

from ledger.activity import Patience
from ledger.state.records import Tick
from ledger.tap import position as positions
from ledger.tap import recorder as recorders
from ledger.tap.ambient import polling, tape, virtual
from ledger.tap.frames import site
from ledger.tap.hooks import when_imported
from ledger.tap.position import MUTED, Position, at, here
from ledger.tap.recorder import Recorder
from ledger.tap.turns import end_turn
from ledger.tap.wrappers import wraps
from ledger.wire.messages import AwaitRecord, AwaitTimer, TimerFell
from ledger.wire.replies import timer_key

T = TypeVar("T")
MAX_TICKS = 10_000
"""Of one function's sleeps in one lane. A replay skips later ones without putting them in order."""
SPARE_S = 2.0
"""Added in a replay to a timeout that never fell, so that a slow moment doesn't make it fall now."""
IDLE_S = 0.25
"""After that, it still falls only once the process has been idle this long."""
_GLANCE_S = 0.05
UNRECORDED_SLEEP_S = 0.01
NEVER_S = 1e8

alarm_is_set = False


class Timer:
    """`recorded`: it fell when the study was recorded."""

    def __init__(self, recorder: Recorder, position: Position, seconds: float, *, sleep: bool) -> None:
        self._recorder, self._position = recorder, position
        self.task, self._site = position.task.id, site()
        self._number = position.count(f"wait {self._site}")
        self._due = virtual.now() + seconds
        self._kept = not sleep or self._number < MAX_TICKS
        fell = (position.lane, self._site, self._number) in tape.history(recorder, position.task)[1]
        self.recorded = fell or (recorder.config.replay and not self._kept)
        self.seconds = min(seconds + SPARE_S, TIMEOUT_MAX) if recorder.config.replay and not sleep else seconds
        """How long to wait if it isn't recorded."""

    @property
    def is_unrecorded_in_replay(self) -> bool:
        return self._recorder.config.replay and not self.recorded

    def _tick(self) -> Tick:
        return Tick(lane=self._position.lane, site=self._site, number=self._number)

    def _fall(self) -> TimerFell | None:
        if self._recorder.config.replay or not self._kept:
            return None
        return TimerFell(task=self._position.task.id, tick=self._tick())

    def fell(self) -> None:
        """Records that, and waits for the returns that were recorded before it to have their effect."""
        if (fall := self._fall()) is not None:
            self._recorder.link.ask(fall)

    def fell_on(self, loop: Any, then: Callable[[], None], *, in_turn: bool) -> None:
        """A timeout can't wait for its turn: by then it may have been called off."""
        if (fall := self._fall()) is not None and in_turn:
            self._recorder.link.ask_on(loop, fall, lambda _: then())
            return
        if fall is not None:
            self._recorder.link.post(fall)
        then()

    def _question(self, *, blocking: bool) -> AwaitTimer:
        tick = self._tick()
        return AwaitTimer(task=self._position.task.id, tick=tick, blocking=blocking, key=timer_key(tick))

    def take_turn_on(self, loop: Any, then: Callable[[object], None]) -> None:
        self._recorder.link.ask_on(loop, self._question(blocking=False), then, self._position.lane)

    def skip(self) -> None:
        virtual.reach(self._due)

    def take_turn(self) -> None:
        self._recorder.link.ask(self._question(blocking=True), self._position.lane)
        self.skip()


def start(seconds: float | None, *, sleep: bool = False) -> Timer | None:
    if seconds is None or not seconds > 0 or recorders.active is None or (position := here()).quiet:
        return None
    if sleep and polling.sleeps_past_its_record(position):
        return None
    return Timer(recorders.active, position, seconds, sleep=sleep)


def in_turn(recorder: Recorder, position: Position) -> None:
    """Gives this moment a place in the recorded order, as if a sleep of no time had ended."""
    timer = Timer(recorder, position, 0, sleep=True)
    timer.take_turn() if timer.recorded else timer.fell()


def limited(
    timeout: float | None,
    wait: Callable[[float | None], T],
    fall: Callable[[], T],
    raised: type[Exception] | tuple[()] = (),
    has_fallen: Callable[[T], bool] = lambda result: False,
) -> T:
    """One timer for a whole operation, however often it waits inside, so that each timer keeps its number.

    `wait` does it with a timeout, and tells of its fall by `raised` or `has_fallen`. `fall` acts out that fall.
    """
    timer = start(timeout)
    if timer is None:
        return wait(timeout)
    if timer.recorded:
        timer.take_turn()
        return fall()
    seconds, may_retry = timer.seconds, timer.is_unrecorded_in_replay
    while True:
        try:
            with at(MUTED):
                result = wait(seconds)
        except raised:
            if not (may_retry and _was_only_slow()):
                timer.fell()
                raise
        else:
            if not has_fallen(result):
                return result
            if not (may_retry and _was_only_slow()):
                timer.fell()
                return result
        seconds, may_retry = _GLANCE_S, False


def _was_only_slow() -> bool:
    """Waits until the other threads are idle. True if they were still at work, so the wait deserves another look."""
    with at(MUTED):
        patience = Patience(IDLE_S)
        while not patience.is_up():
            time.sleep(_GLANCE_S)
    return patience.was_busy


def install(recorder: Recorder) -> None:
    time.sleep = _Sleep(recorder.config.replay)  # type: ignore[assignment]
    when_imported("threading", _threading)
    when_imported("concurrent.futures._base", _futures)
    when_imported("asyncio.base_events", partial(_asyncio, recorder))


def _may_be_cut_short() -> bool:
    """A sleep that never ended in the run may have been waiting to be killed, or for the study to end."""
    return alarm_is_set or bool(positions.main().lane) or here().lane.rpartition("/")[2].startswith("t")


class _Sleep:
    """An object, so that like the builtin it doesn't bind as a method."""

    __name__ = __qualname__ = "sleep"
    __module__ = "time"

    def __init__(self, replay: bool) -> None:
        self._replay, self._real = replay, time.sleep

    def __call__(self, seconds: float, /) -> None:
        end_turn()
        timer = start(seconds, sleep=True)
        if timer is None:
            self._real(seconds)
        elif timer.recorded:
            timer.take_turn()
        elif self._replay and not _may_be_cut_short():
            self._real(min(seconds, UNRECORDED_SLEEP_S))
            timer.skip()
        else:
            self._real(seconds)
            timer.fell()

    def __reduce__(self) -> str:
        return "sleep"


def _threading(threading: Any) -> None:
    wait, join = threading.Condition.wait, threading.Thread.join
    wait_for_event, acquire = threading.Event.wait, threading.Semaphore.acquire

    @wraps(wait)
    def timed_wait(condition: Any, timeout: float | None = None) -> Any:
        end_turn()
        timer = start(timeout)
        if timer is None:
            return wait(condition, timeout)
        if timer.recorded:
            saved = condition._release_save()
            try:
                timer.take_turn()
            finally:
                condition._acquire_restore(saved)
            return False
        notified = wait(condition, timeout)
        if not notified:
            timer.fell()
        return notified

    @wraps(join)
    def timed_join(thread: Any, timeout: float | None = None) -> None:
        end_turn()
        limited(timeout, partial(join, thread), lambda: None, (), lambda _: thread.is_alive())

    @wraps(wait_for_event)
    def timed_event(event: Any, timeout: float | None = None) -> Any:
        return limited(timeout, partial(wait_for_event, event), lambda: False, (), not_)

    @wraps(acquire)
    def timed_acquire(semaphore: Any, blocking: bool = True, timeout: float | None = None) -> Any:
        return limited(timeout, partial(acquire, semaphore, blocking), lambda: False, (), not_)

    threading.Condition.wait, threading.Thread.join = timed_wait, timed_join
    threading.Event.wait, threading.Semaphore.acquire = timed_event, timed_acquire


def _futures(module: Any) -> None:
    def timed(method: Any) -> Any:
        @wraps(method)
        def wait_for_end(future: Any, timeout: float | None = None) -> Any:
            def ends(seconds: float | None) -> bool:
                with future._condition:
                    return bool(future._condition.wait_for(future.done, seconds))

            if timeout is not None and not limited(timeout, ends, lambda: False, (), not_):
                raise TimeoutError
            return method(future)

        return wait_for_end

    module.Future.result, module.Future.exception = timed(module.Future.result), timed(module.Future.exception)


def _asyncio(recorder: Recorder, base_events: Any) -> None:
    call_at = base_events.BaseEventLoop.call_at

    @wraps(call_at)
    def timed_call_at(loop: Any, when: float, callback: Any, *args: Any, context: Any = None) -> Any:
        is_sleep = getattr(callback, "__name__", "") == "_set_result_unless_cancelled"
        timer = start(max(when - virtual.now(), 1e-9), sleep=is_sleep) if when is not None else None
        if timer is None:
            return call_at(loop, when, callback, *args, context=context)
        if timer.recorded:
            handle = call_at(loop, when + NEVER_S, callback, *args, context=context)

            def fall(_: object) -> None:
                if not handle.cancelled():
                    timer.skip()
                    handle._run()
                    handle.cancel()

            timer.take_turn_on(loop, fall)
            return handle

        def falling(*args: Any) -> None:
            fall_now = partial(timer.fell_on, loop, partial(callback, *args), in_turn=is_sleep)
            if recorder.config.history:  # the study may call it off yet, as it did when it was recorded
                asked = AwaitRecord(task=timer.task)
                recorder.link.ask_on(loop, asked, lambda _: None if handle.cancelled() else fall_now())
            else:
                fall_now()

        if recorder.config.replay and not is_sleep:  # `when` may come from the recorded clock, and be long past
            when = max(when, virtual.now()) + SPARE_S
        handle = call_at(loop, when, falling, *args, context=context)
        return handle

    base_events.BaseEventLoop.call_at = timed_call_at
