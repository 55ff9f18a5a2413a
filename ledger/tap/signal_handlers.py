"""Keeping the study's signal handlers out of the middle of a send to the runner.

There a handler could get no reply, and what it raised would cut a message short. So it runs once the send is over.
"""

import _signal  # type: ignore[import-not-found]
from collections.abc import Callable
from functools import partial
from types import FrameType
from typing import Any

from ledger.tap.hooks import replace
from ledger.tap.recorder import Recorder


class _BetweenSends:
    def __init__(self, recorder: Recorder, handler: Callable[[int, FrameType | None], object]) -> None:
        self._recorder, self.handler = recorder, handler

    def __call__(self, number: int, frame: FrameType | None) -> None:
        self._recorder.link.between_sends(partial(self.handler, number, frame))


def _as_given(handler: Any) -> Any:
    return handler.handler if isinstance(handler, _BetweenSends) else handler


def install(recorder: Recorder) -> None:
    def signal(original: Any, number: Any, handler: Any, /) -> Any:
        return _as_given(original(number, _BetweenSends(recorder, handler) if callable(handler) else handler))

    replace(_signal, "signal", signal)
    replace(_signal, "getsignal", lambda original, number, /: _as_given(original(number)))
