"""What a Python process prints, lane by lane, and what the study reads from standard input."""

import builtins
import io
import os
import select
import sys
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from stat import S_ISCHR
from typing import Any

from ledger.state.records import Printed
from ledger.tap.ambient import tape
from ledger.tap.frames import called_by_study
from ledger.tap.position import MUTED, Position, at, here
from ledger.tap.recorder import Recorder
from ledger.tap.wrappers import replace, wraps
from ledger.text import storable
from ledger.wire.stdout import BEGIN, END

MAX_HELD_WRITES = 8192
_PIECE_BYTES = select.PIPE_BUF - len(BEGIN + END)
"""No other process can cut into a write of this size."""

on_piped: Callable[[bytes], None] | None = None
"""Hears what is printed while standard output leads elsewhere than to the study's own: to a pipe or a file."""
_relay: tuple[int, int] | None = None


class _Input(io.TextIOWrapper):
    """A loop over a subclass goes through `readline`."""

    mode = "r"


def install(recorder: Recorder) -> None:
    global _relay
    settings = recorder.config.stdout
    _relay = None if settings is None else settings.relay
    if sys.stdout is not None:
        _Printer(recorder).install()
        sys.stdout.isatty = _taped("isatty", sys.stdout.isatty)  # type: ignore[method-assign]
    if settings is not None and settings.stderr is not None and sys.stderr is not None:
        _through_relay(sys.stderr.buffer, lambda: _leads_to(2, settings.stderr) and _leads_to(1, _relay))
    if settings is not None and settings.attached:
        replace(os, "get_terminal_size", _terminal_size)
    if sys.stdin is not None and not _input_is_from_outside(recorder):
        return
    if sys.stdin is not None:
        sys.stdin = _Input(sys.stdin.buffer, sys.stdin.encoding, sys.stdin.errors, "\n", sys.stdin.isatty())
        for name in ("read", "readline", "readlines", "isatty"):
            setattr(sys.stdin, name, _taped(f"stdin.{name}", getattr(sys.stdin, name)))
    builtins.input = _taped("input", builtins.input, prompts=True)


def _input_is_from_outside(recorder: Recorder) -> bool:
    """A pipe or a file that the study itself gave this process is read for real, so that its writer is checked too."""
    status = os.fstat(0)
    return S_ISCHR(status.st_mode) or status.st_ino in recorder.config.streams


@contextmanager
def unrecorded() -> Iterator[None]:
    """Keeps what C code and other programs print meanwhile out of the record, as it won't happen in a replay."""
    marked = _leads_to(1, _relay)
    if marked:
        with suppress(OSError):
            _write_all(BEGIN)
    try:
        yield
    finally:
        if marked and _leads_to(1, _relay):
            with suppress(OSError):
                _write_all(END)


def _taped(name: str, function: Callable[..., Any], *, prompts: bool = False) -> Any:
    @wraps(function)
    def read(*args: Any) -> Any:
        def unprinted() -> Any:  # a prompt is shown only when there is someone to answer it
            with at(MUTED), unrecorded() if prompts else nullcontext():
                return function(*args)

        if not called_by_study("json", "csv", "fileinput"):
            return function(*args)
        return tape.read(name, unprinted)

    return read


def _terminal_size(original: Callable[..., os.terminal_size], /, *fd: int) -> os.terminal_size:
    """Tables are laid out for the window as it was at that moment."""

    def measured() -> list[int] | None:
        try:
            return list(original(*fd))
        except OSError:
            return None

    size = tape.read(f"terminal size {fd[0] if fd else 1}", measured)
    if size is None:
        raise OSError("not a terminal")
    return os.terminal_size(size)


def _leads_to(descriptor: int, file: tuple[int, int] | None, fstat: Callable[[int], Any] = os.fstat) -> bool:
    try:
        status = fstat(descriptor)
    except OSError:
        return False
    return (status.st_dev, status.st_ino) == file


def _write_all(data: bytes, write: Callable[[int, bytes], int] = os.write) -> None:
    while data:
        try:
            data = data[write(1, data) :]
        except BlockingIOError:  # another program has made the shared pipe non-blocking
            select.select([], [1], [])


def _through_relay(buffer: Any, applies: Callable[[], bool]) -> None:
    """Marks what the stream sends to the system, so that the relay doesn't record it."""
    raw = getattr(buffer, "raw", buffer)
    write = raw.write

    def write_marked(data: Any) -> Any:
        if not applies():
            return write(data)
        data = bytes(data)
        for start in range(0, len(data), _PIECE_BYTES):
            _write_all(BEGIN + data[start : start + _PIECE_BYTES] + END)
        return len(data)

    raw.write = write_marked


class _Printer:
    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self._held: deque[tuple[Position, bytes]] = deque()
        self._latest: Any = sys.stdout

    def install(self) -> None:
        self._watch(sys.stdout)
        replace(builtins, "print", self._print)
        self._recorder.buffers.append(self._send)
        os.register_at_fork(after_in_child=self._held.clear)

    def _print(self, original: Callable[..., None], /, *values: Any, **options: Any) -> None:
        """Scripts wrap standard output anew, to change its encoding or its buffering."""
        if (stream := sys.stdout) is not self._latest:
            self._latest = stream
            with suppress(OSError, ValueError, AttributeError):
                if type(stream) is io.TextIOWrapper and stream.fileno() == 1:
                    self._watch(stream)
        original(*values, **options)

    def _watch(self, stream: Any) -> None:
        """Text goes on to the buffer at once, so that the buffer's hook runs in the lane that wrote it."""
        stream.reconfigure(write_through=True)
        buffer, recorder = stream.buffer, self._recorder
        if "write" in vars(buffer):
            return
        _through_relay(buffer, lambda: _leads_to(1, _relay))
        write = buffer.write

        def write_and_keep(data: Any) -> Any:
            ours = _relay is None or _leads_to(1, _relay)
            # After `ledger.restart()`, the new process doesn't print again what the last one did.
            silent = ours and recorder.restarts_passed < recorder.config.silent_until_restart
            written = len(data) if silent else write(data)
            if ours:
                self._keep(bytes(data))
            elif on_piped is not None:
                on_piped(bytes(data))
            return written

        buffer.write = write_and_keep

    def _keep(self, data: bytes) -> None:
        if not (position := here()).quiet and not (b"\x1b[2K" in data and _redraws()):
            self._held.append((position, data))
            if len(self._held) > MAX_HELD_WRITES and data.endswith(b"\n"):
                self._send()

    def _send(self) -> None:
        recorder = self._recorder
        texts: dict[tuple[int | None, str], list[bytes]] = {}
        with suppress(IndexError):
            while True:
                position, data = self._held.popleft()
                texts.setdefault((position.task.id, position.lane), []).append(data)
        for (task, lane), parts in texts.items():
            if text := storable(b"".join(parts).decode(errors="surrogateescape")):
                recorder.note(Printed(lane=lane, text=text), task)


def _redraws() -> bool:
    """Is this rich's thread that draws a progress display again, several times a second?"""
    threading = sys.modules.get("threading")
    return threading is not None and type(threading.current_thread()).__module__ == "rich.live"
