"""Keeping the study's signal handlers out of the middle of an exchange with the runner.

There a handler could get no reply, and what it raised would cut a message short, or drop another thread's reply. So it
is put off until the exchange waits or ends.
"""

import _signal  # type: ignore[import-not-found]
from _thread import _local
from collections import deque
from collections.abc import Callable
from functools import partial
from types import FrameType
from typing import Any, ParamSpec, TypeVar

from ledger.tap.wrappers import replace

P = ParamSpec("P")
R = TypeVar("R")


class _Thread(_local):
    def __init__(self) -> None:
        self.holds_handlers = False
        self.put_off: deque[Callable[[], object]] = deque()


_thread = _Thread()


def _let_handlers_run() -> None:
    _thread.holds_handlers = False
    while _thread.put_off:
        _thread.put_off.popleft()()


def uninterrupted(function: Callable[P, R]) -> Callable[P, R]:
    """No handler runs inside the function, except where it calls `interruptibly`."""

    def holding_handlers(*args: P.args, **kwargs: P.kwargs) -> R:
        if _thread.holds_handlers:
            return function(*args, **kwargs)
        try:
            _thread.holds_handlers = True
            return function(*args, **kwargs)
        finally:
            _let_handlers_run()

    return holding_handlers


def interruptibly(wait: Callable[..., object], *args: object) -> None:
    """Runs the handlers that were put off, and lets others run during the wait."""
    held = _thread.holds_handlers
    try:
        _let_handlers_run()
        wait(*args)
    finally:
        _thread.holds_handlers = held


class _Handler:
    def __init__(self, handler: Callable[[int, FrameType | None], object]) -> None:
        self.handler = handler

    def __call__(self, number: int, frame: FrameType | None) -> None:
        if _thread.holds_handlers:
            _thread.put_off.append(partial(self.handler, number, frame))
        else:
            self.handler(number, frame)


def _as_given(handler: Any) -> Any:
    return handler.handler if isinstance(handler, _Handler) else handler


def install() -> None:
    def signal(original: Any, number: Any, handler: Any, /) -> Any:
        return _as_given(original(number, _Handler(handler) if callable(handler) else handler))

    replace(_signal, "signal", signal)
    replace(_signal, "getsignal", lambda original, number, /: _as_given(original(number)))
