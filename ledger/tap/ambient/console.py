"""What the study's own code prints, and what it reads from standard input."""

import builtins
import os
import sys
from collections import deque
from collections.abc import Callable
from typing import Any

from ledger.state.records import Printed
from ledger.tap.ambient import tape
from ledger.tap.frames import STUDY, caller, owner
from ledger.tap.hooks import wraps
from ledger.tap.place import Place, here
from ledger.tap.recorder import Recorder, storable

MAX_HELD_WRITES = 8192

_inside: list[str] = []  # `input` itself reads standard input


def install(recorder: Recorder) -> None:
    if sys.stdout is not None:
        _stdout(recorder, sys.stdout)
        sys.stdout.isatty = _taped("isatty", sys.stdout.isatty)  # type: ignore[method-assign]
    if sys.stdin is not None:
        for name in ("read", "readline", "readlines", "isatty"):
            setattr(sys.stdin, name, _taped(f"stdin.{name}", getattr(sys.stdin, name)))
    builtins.input = _taped("input", builtins.input)


def _taped(name: str, function: Callable[..., Any]) -> Any:
    @wraps(function)
    def read(*args: Any) -> Any:
        if _inside or owner(sys._getframe(1)) != STUDY:
            return function(*args)
        _inside.append(name)
        try:
            return tape.read(name, lambda: function(*args))
        finally:
            _inside.pop()

    return read


def _stdout(recorder: Recorder, stream: Any) -> None:
    write = stream.write
    held: deque[tuple[Place, str]] = deque()
    silent_until = recorder.config.silent_until_restart

    def send() -> None:
        texts: dict[tuple[int | None, str], list[str]] = {}
        try:
            while True:
                place, text = held.popleft()
                texts.setdefault((place.task.id, place.lane), []).append(text)
        except IndexError:
            pass
        for (task, lane), parts in texts.items():
            recorder.link.post(recorder.message(Printed(lane=lane, text=storable("".join(parts))), task))

    def write_and_keep(text: str) -> Any:
        # After `ledger.restart()`, the new process doesn't print again what the last one did.
        written = write(text) if recorder.restarts_passed >= silent_until else len(text)
        frame = caller(sys._getframe(1))
        if frame is not None and owner(frame) == STUDY and not (place := here()).quiet:
            held.append((place, text))
            if len(held) > MAX_HELD_WRITES and text.endswith("\n"):
                send()
        return written

    stream.write = write_and_keep
    recorder.buffers.append(send)
    os.register_at_fork(after_in_child=held.clear)
