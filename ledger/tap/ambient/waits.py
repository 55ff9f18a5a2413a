"""Sleeps and timeouts. Each one that falls is recorded, and falls again in its turn, with no real waiting.

One that didn't fall when it was recorded stays a real wait, which the study again ends first.
"""

import time
from collections.abc import Callable
from functools import partial
from typing import Any

from ledger.state.records import Tick
from ledger.tap.ambient import tape, virtual
from ledger.tap.baton import pass_on
from ledger.tap.frames import site
from ledger.tap.hooks import when_imported, wraps
from ledger.tap.place import Place, here
from ledger.tap.recorder import Recorder
from ledger.wire import Message, Wait

MAX_TICKS = 10_000
"""Of one function in one lane. A replay skips later waits without putting them in order."""
SPARE_S = 2.0
"""Added in a replay to a timeout that never fell, so that a slow moment doesn't make it fall now."""
UNRECORDED_SLEEP_S = 0.01
_NEVER_S = 1e8


class _Timer:
    def __init__(self, recorder: Recorder, place: Place, seconds: float) -> None:
        self._recorder, self._place = recorder, place
        self._site = site()
        self._number = place.count(f"wait {self._site}")
        self._due = virtual.now() + seconds
        fell = (place.lane, self._site, self._number) in tape.history(recorder, place.task)[1]
        self.recorded = fell or (recorder.config.replay and self._number >= MAX_TICKS)

    def fell(self) -> None:
        if not self._recorder.config.replay and self._number < MAX_TICKS:
            self._recorder.post(Tick(lane=self._place.lane, site=self._site, number=self._number), self._place)

    def message(self, *, blocking: bool) -> Message:
        wait = Wait(lane=self._place.lane, site=self._site, number=self._number, blocking=blocking)
        message = self._recorder.message(wait, self._place.task.id)
        message.id = self._recorder.link.next_id()
        return message

    def skip(self) -> None:
        virtual.reach(self._due)

    def take_turn(self) -> None:
        self._recorder.link.ask(self.message(blocking=True))
        self.skip()


Start = Callable[[float | None], _Timer | None]


def install(recorder: Recorder) -> None:
    def start(seconds: float | None) -> _Timer | None:
        if seconds is None or not seconds > 0 or (place := here()).quiet:
            return None
        return _Timer(recorder, place, seconds)

    time.sleep = _Sleep(start, recorder.config.replay)  # type: ignore[assignment]
    when_imported("threading", partial(_threading, start))
    when_imported("asyncio.base_events", partial(_asyncio, start, recorder))


class _Sleep:
    """An object, so that like the builtin it doesn't bind as a method."""

    __name__ = __qualname__ = "sleep"
    __module__ = "time"

    def __init__(self, start: Start, replay: bool) -> None:
        self._start, self._replay, self._real = start, replay, time.sleep

    def __call__(self, seconds: float, /) -> None:
        pass_on()
        timer = self._start(seconds)
        if timer is None:
            self._real(seconds)
        elif timer.recorded:
            timer.take_turn()
        elif self._replay and not here().lane.rpartition("/")[2].startswith("t"):  # a thread may be a watchdog
            self._real(min(seconds, UNRECORDED_SLEEP_S))
            timer.skip()
        else:
            self._real(seconds)
            timer.fell()

    def __reduce__(self) -> str:
        return "sleep"


def _threading(start: Start, threading: Any) -> None:
    wait, join = threading.Condition.wait, threading.Thread.join

    @wraps(wait)
    def timed_wait(condition: Any, timeout: float | None = None) -> Any:
        pass_on()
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
        pass_on()
        timer = start(timeout)
        if timer is not None and timer.recorded:
            timer.take_turn()
            return
        join(thread, timeout)
        if timer is not None and thread.is_alive():
            timer.fell()

    threading.Condition.wait, threading.Thread.join = timed_wait, timed_join


def _asyncio(start: Start, recorder: Recorder, base_events: Any) -> None:
    call_at = base_events.BaseEventLoop.call_at

    @wraps(call_at)
    def timed_call_at(loop: Any, when: float, callback: Any, *args: Any, context: Any = None) -> Any:
        timer = start(max(when - virtual.now(), 1e-9)) if when is not None else None
        if timer is None:
            return call_at(loop, when, callback, *args, context=context)
        if timer.recorded:
            handle = call_at(loop, when + _NEVER_S, callback, *args, context=context)

            def fall(_: object) -> None:
                if not handle.cancelled():
                    timer.skip()
                    handle._run()
                    handle.cancel()

            recorder.link.ask_on(loop, timer.message(blocking=False), fall)
            return handle

        def falling(*args: Any) -> None:
            timer.fell()
            callback(*args)

        is_sleep = getattr(callback, "__name__", "") == "_set_result_unless_cancelled"
        spare_s = SPARE_S if recorder.config.replay and not is_sleep else 0
        return call_at(loop, when + spare_s, falling, *args, context=context)

    base_events.BaseEventLoop.call_at = timed_call_at
