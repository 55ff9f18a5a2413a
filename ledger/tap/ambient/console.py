"""What the study's own code prints, and what it reads from standard input."""

import builtins
import io
import os
import sys
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from types import FrameType
from typing import Any

from ledger.state.records import Printed
from ledger.tap.ambient import tape
from ledger.tap.frames import STUDY, called_by_study, caller, owner
from ledger.tap.hooks import replace, wraps
from ledger.tap.position import MUTED, Position, at, here
from ledger.tap.recorder import Recorder
from ledger.text import storable

MAX_HELD_WRITES = 8192


class _Input(io.TextIOWrapper):
    """A loop over a subclass goes through `readline`."""

    mode = "r"


def install(recorder: Recorder) -> None:
    if sys.stdout is not None:
        _stdout(recorder, sys.stdout)
        sys.stdout.isatty = _taped("isatty", sys.stdout.isatty)  # type: ignore[method-assign]
    if sys.stdin is not None:
        sys.stdin = _Input(sys.stdin.buffer, sys.stdin.encoding, sys.stdin.errors, "\n", sys.stdin.isatty())
        for name in ("read", "readline", "readlines", "isatty"):
            setattr(sys.stdin, name, _taped(f"stdin.{name}", getattr(sys.stdin, name)))
    builtins.input = _taped("input", builtins.input)


def _taped(name: str, function: Callable[..., Any]) -> Any:
    @wraps(function)
    def read(*args: Any) -> Any:
        def unprinted() -> Any:  # a prompt is shown only when there is someone to answer it
            with at(MUTED):
                return function(*args)

        if not called_by_study("json", "csv", "fileinput"):
            return function(*args)
        return tape.read(name, unprinted)

    return read


def _by_study(frame: FrameType | None) -> bool:
    frame = caller(frame)
    if frame is not None and frame.f_code.co_qualname == "tqdm.write":  # the way to print beside a progress bar
        frame = caller(frame.f_back)
    return frame is not None and owner(frame) == STUDY


def _stdout(recorder: Recorder, first: Any) -> None:
    held: deque[tuple[Position, str]] = deque()
    silent_until, latest = recorder.config.silent_until_restart, first

    def send() -> None:
        texts: dict[tuple[int | None, str], list[str]] = {}
        try:
            while True:
                position, text = held.popleft()
                texts.setdefault((position.task.id, position.lane), []).append(text)
        except IndexError:
            pass
        for (task, lane), parts in texts.items():
            recorder.link.post(recorder.message(Printed(lane=lane, text=storable("".join(parts))), task))

    def keep(text: str) -> None:
        if not (position := here()).quiet:
            held.append((position, text))
            if len(held) > MAX_HELD_WRITES and text.endswith("\n"):
                send()

    def watch(stream: Any) -> None:
        write = stream.write

        def write_and_keep(text: str) -> Any:
            # After `ledger.restart()`, the new process doesn't print again what the last one did.
            written = write(text) if recorder.restarts_passed >= silent_until else len(text)
            if _by_study(sys._getframe(1)):
                keep(text)
            return written

        stream.write = write_and_keep

    def print_watched(real_print: Callable[..., None], /, *values: Any, **options: Any) -> None:
        """Scripts wrap standard output anew to change its encoding."""
        nonlocal latest
        if (stream := sys.stdout) is not latest:
            latest = stream
            with suppress(OSError, ValueError):
                if type(stream) is io.TextIOWrapper and "write" not in vars(stream) and stream.fileno() == 1:
                    watch(stream)
        real_print(*values, **options)

    watch(first)
    replace(builtins, "print", print_watched)
    recorder.buffers.append(send)
    os.register_at_fork(after_in_child=held.clear)
