"""Handing replies to the study one at a time, so that what follows from them happens in the recorded order.

A thread's turn lasts until it blocks or its work item ends. In a live run the next reply waits for that only
briefly, so that a study which computes for a while keeps its concurrency. If it overtakes, that is recorded.
A reply from the record overtakes just where it did then, and otherwise waits however long the turn takes.

An event loop takes the next reply once it has nothing else to run.
"""

import time
from _thread import _local, allocate_lock, get_ident
from collections import deque
from collections.abc import Callable
from math import inf
from posix import getpid
from time import clock_gettime
from typing import Any

from ledger.activity import SLOWDOWN, Activity
from ledger.state.records import Overtaken
from ledger.tap.position import MUTED, at
from ledger.wire import replies

HOLD_S = 0.05
"""A live reply waits until the turn before it has used this much processor time, or has been idle this long."""
STUCK_S = 1.0
"""A turn that is idle this much longer than it can have been in the run is waiting for the turn after it."""
MAX_IDLE_S = 30
MAX_LOOP_TURNS = 100
_SAMPLE_S = 0.025


def _cpu_clock() -> int:
    """The id of the calling thread's CPU clock, on systems where another thread can read it."""
    of_thread = getattr(time, "pthread_getcpuclockid", None)
    return of_thread(get_ident()) if of_thread else time.CLOCK_PROCESS_CPUTIME_ID


class Turns:
    """The turns of one process. `report` records that a turn was overtaken."""

    def __init__(self, report: Callable[[Overtaken], None]) -> None:
        self.report = report
        self.running: dict[Turn, None] = {}
        self._last: Turn | None = None

    def add(self, given: replies.Turn, thread: int) -> "Turn":
        turn = self._last = Turn(self, given, thread, self._last)
        return turn


class Turn:
    __slots__ = ("_before", "_begun", "_clock", "_cpu_s", "_ended", "_given", "_overtaken", "_thread", "_turns")

    def __init__(self, turns: Turns, given: replies.Turn, thread: int, before: "Turn | None") -> None:
        self._turns, self._given, self._thread, self._before = turns, given, thread, before
        self._begun, self._ended = _Flag(), _Flag()
        self._overtaken: Overtaken | None = None
        """What this process has reported so far about this turn being overtaken."""
        self._clock, self._cpu_s = 0, 0.0

    def take(self) -> None:
        while self._before is not None and not self._before._begun.wait(STUCK_S) and not self._behind_itself():
            pass
        self._before = None
        running = self._turns.running
        for other in list(running) if running else ():
            self._wait_for(other)
        if _thread.clock is None:
            _thread.clock = _cpu_clock()
        self._clock, self._cpu_s = _thread.clock, clock_gettime(_thread.clock)
        _thread.turn, running[self] = self, None
        self._begun.set()

    def _behind_itself(self) -> bool:
        """Whether this thread holds an earlier turn, as when a signal handler makes a call during a wait."""
        turn = self._before
        while turn is not None and not turn._begun.is_set:
            if turn._thread == self._thread:
                return True
            turn = turn._before
        return False

    def _wait_for(self, other: "Turn") -> None:
        given, recorded = self._given, other._given.overtaken
        if given.live:
            if other._overtaken is not None or not other._wait(HOLD_S, idle_s=HOLD_S):
                other._overtake(given.seq)
        elif recorded is not None and given.seq <= (recorded.until or inf):
            if other._overtaken is None and not other._wait(recorded.microseconds / 1e6, idle_s=HOLD_S):
                other._overtaken = Overtaken(turn=other._given.seq, microseconds=recorded.microseconds)
        else:
            lasted_s = max(0, given.time - other._given.time) / 1e6
            if not other._wait(SLOWDOWN * (STUCK_S + lasted_s), idle_s=STUCK_S + min(lasted_s, MAX_IDLE_S)):
                self._turns.running.pop(other, None)

    def _wait(self, cpu_s: float, *, idle_s: float) -> bool:
        """Waits for its end. False if it has used `cpu_s` of processor time first, or has been idle."""
        if self._ended.wait(_SAMPLE_S):
            return True
        with at(MUTED):
            process = Activity(getpid())
            while self._used_s() < cpu_s and process.idle_s + _SAMPLE_S < idle_s:
                if self._ended.wait(max(_SAMPLE_S, process.idle_s / 8)):
                    return True
                process.sample()
                if process.cpu_s > cpu_s + SLOWDOWN * idle_s:  # the other threads spin
                    break
        return self._ended.is_set

    def _used_s(self) -> float:
        try:
            return clock_gettime(self._clock) - self._cpu_s
        except OSError:  # its thread is gone
            return inf

    def _overtake(self, seq: int) -> None:
        if self._overtaken is None or self._overtaken.until is None:
            microseconds = round(min(self._used_s(), 1e9) * 1e6)
            self._turns.report(Overtaken(turn=self._given.seq, microseconds=microseconds))
            self._overtaken = Overtaken(turn=self._given.seq, microseconds=microseconds)
        self._overtaken.until = seq

    def end(self) -> None:
        self._turns.running.pop(self, None)
        if self._overtaken is not None and self._overtaken.until is not None:
            self._turns.report(self._overtaken)
        self._begun.set()
        self._ended.set()


class _Flag:
    """A small event. `threading.Event` can't be used here, because the tap patches it."""

    __slots__ = ("_lock", "is_set")

    def __init__(self) -> None:
        self.is_set = False
        self._lock = allocate_lock()
        self._lock.acquire()

    def set(self) -> None:
        if not self.is_set:
            self.is_set = True
            self._lock.release()

    def wait(self, seconds: float) -> bool:
        if not self.is_set and self._lock.acquire(timeout=seconds):
            self._lock.release()
        return self.is_set


class _Thread(_local):
    turn: Turn | None = None
    clock: int | None = None


_thread = _Thread()


def end_turn() -> None:
    if (turn := _thread.turn) is not None:
        _thread.turn = None
        turn.end()


def forget_in_child() -> None:
    """A forked child has none of its parent's turns, and its thread has another clock."""
    _thread.turn = _thread.clock = None


class LoopQueue:
    """Runs callbacks on one event loop, each when the loop has done all that followed from the last."""

    def __init__(self) -> None:
        self._callbacks: deque[Callable[[], None]] = deque()

    def add(self, loop: Any, callback: Callable[[], None]) -> None:
        self._callbacks.append(callback)
        if len(self._callbacks) == 1:
            self._run(loop, 0)

    def _run(self, loop: Any, turns: int) -> None:
        if getattr(loop, "_ready", None) and turns < MAX_LOOP_TURNS:
            loop.call_soon(self._run, loop, turns + 1)
            return
        try:
            self._callbacks.popleft()()
        finally:
            if self._callbacks:
                loop.call_soon(self._run, loop, 0)
