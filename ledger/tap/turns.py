"""Handing returns to the study one at a time, so that their effects fall in the recorded order.

A thread keeps its turn until it blocks or its work item ends. An event loop takes the next return once it
has nothing else to run. Neither wait is long, so a study that computes for a while is never held up by it.
"""

from _thread import _local, allocate_lock
from collections import deque
from collections.abc import Callable
from time import monotonic
from typing import Any

HOLD_S = 0.05
MAX_LOOP_TURNS = 100


class Turn:
    __slots__ = ("_before", "_lock", "done", "taken_at")
    done: bool

    def __init__(self, before: "Turn | None") -> None:
        self._before = before if before is not None and not before.done else None
        self._lock = allocate_lock()
        self._lock.acquire()
        self.done = False
        self.taken_at = 0.0

    def take(self) -> None:
        before, self._before = self._before, None
        while before is not None and not before.done:
            left_s = before.taken_at + HOLD_S - monotonic() if before.taken_at else HOLD_S
            if left_s <= 0:
                break
            before._lock.acquire(timeout=left_s)
        self.taken_at = monotonic()
        _thread.turn = self

    def end(self) -> None:
        if not self.done:
            self.done = True
            self._lock.release()


class _Thread(_local):
    turn: Turn | None = None


_thread = _Thread()


def end_turn() -> None:
    if (turn := _thread.turn) is not None:
        _thread.turn = None
        turn.end()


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
