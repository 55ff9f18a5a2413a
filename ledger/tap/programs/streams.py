"""Standing between a program and its standard streams, to keep a copy of what passes."""

import os
import select
import stat
from _thread import allocate_lock, start_new_thread
from collections.abc import Callable
from contextlib import suppress

from ledger.tap.position import MUTED, at
from ledger.wire.programs import STDIN

MAX_KEPT_BYTES = 32 << 20
_BLOCK_BYTES = 1 << 16


def in_background(function: Callable[[], None]) -> None:
    def muted() -> None:
        with at(MUTED, item=True):
            function()

    start_new_thread(muted, ())


def write_all(descriptor: int, data: bytes) -> None:
    view = memoryview(data)
    while view:
        try:
            view = view[os.write(descriptor, view) :]
        except BlockingIOError:
            wait_for(descriptor, select.POLLOUT)


def wait_for(descriptor: int, event: int, milliseconds: int | None = None) -> bool:
    poller = select.poll()
    poller.register(descriptor, event)
    return bool(poller.poll(milliseconds))


def leads_nowhere(descriptor: int) -> bool:
    """As /dev/null does, or a descriptor that is closed."""
    try:
        return stat.S_ISCHR(os.fstat(descriptor).st_mode) and not os.isatty(descriptor)
    except OSError:
        return True


def is_piped(descriptor: int) -> bool:
    with suppress(OSError):
        mode = os.fstat(descriptor).st_mode
        return stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode)
    return False


class Transcript:
    """The pieces that passed through one program's streams, in order."""

    def __init__(self) -> None:
        self.pieces: list[tuple[int, bytes]] = []
        self.size, self.input_ended = 0, False

    def add(self, stream: int, data: bytes) -> None:
        self.size += len(data)
        if self.size <= MAX_KEPT_BYTES:
            self.pieces.append((stream, data))


class Tee:
    """The program gets `inner` in place of the descriptor `outer`. A terminal is replaced by another terminal."""

    def __init__(self, stream: int, outer: int, transcript: Transcript) -> None:
        self._stream, self._transcript = stream, transcript
        self.before_passing: Callable[[bytes], object] | None = None
        if stream == STDIN:
            self._source, (self.inner, self._target) = os.dup(outer), os.pipe()
        else:
            (self._source, self.inner), self._target = (
                _terminal(outer) if os.isatty(outer) else os.pipe(),
                os.dup(outer),
            )
        self._reading, self._writing = allocate_lock(), allocate_lock()
        self._unsent: list[bytes] = []
        self._open = True

    def start(self) -> None:
        """Once the program has started, or has failed to."""
        os.close(self.inner)
        in_background(self._pump)

    def _read(self, blocks: int) -> bool:
        """Takes what is there, up to a limit. False at the end of the stream."""
        with self._reading:
            for _ in range(blocks):
                if not self._open or not wait_for(self._source, select.POLLIN, 0):
                    break
                try:
                    data = os.read(self._source, _BLOCK_BYTES)
                except OSError:  # a terminal's way to say that its other side is closed
                    data = b""
                if not data:
                    self._transcript.input_ended |= self._stream == STDIN
                    return False
                self._transcript.add(self._stream, data)
                self._unsent.append(data)
            return True

    def _write(self) -> None:
        with self._writing:
            while self._unsent and self._open:
                data = self._unsent.pop(0)
                if self.before_passing is not None:
                    self.before_passing(data)
                write_all(self._target, data)

    def _pump(self) -> None:
        with suppress(BaseException):  # the reader is gone, which the writer will now find out
            going = True
            while going:
                wait_for(self._source, select.POLLIN)
                going = self._read(1)
                self._write()
        with self._writing, self._reading:
            self._open = False
            os.close(self._source)
            os.close(self._target)

    def catch_up(self, *, deliver: bool) -> None:
        """The program has ended: copies its last words. Without `deliver`, the reader may be the caller itself."""
        self._read(32)  # a process that it left behind may never stop printing
        if deliver:
            with suppress(OSError):
                self._write()
        elif self._unsent:
            in_background(self._write_quietly)

    def _write_quietly(self) -> None:
        with suppress(OSError):
            self._write()

    def hand_over(self) -> None:
        """This process is about to end, and something that it started still prints: `cat` takes over."""
        with self._reading:
            if self._open and not _hung_up(self._source):
                actions = [(os.POSIX_SPAWN_DUP2, self._source, 0), (os.POSIX_SPAWN_DUP2, self._target, 1)]
                with suppress(OSError):
                    os.posix_spawnp("cat", ["cat"], {"PATH": os.defpath}, file_actions=actions)

    def forget(self) -> None:
        """In a fork, which must not keep the streams open."""
        if self._open:
            self._open = False
            os.close(self._source)
            os.close(self._target)

    @property
    def is_open(self) -> bool:
        return self._open


def _hung_up(descriptor: int) -> bool:
    return wait_for(descriptor, select.POLLHUP, 0)


def _terminal(like: int) -> tuple[int, int]:
    import termios

    ours, theirs = os.openpty()
    settings = termios.tcgetattr(theirs)
    settings[1] &= ~termios.OPOST  # the real terminal does that
    termios.tcsetattr(theirs, termios.TCSANOW, settings)
    termios.tcsetwinsize(theirs, termios.tcgetwinsize(like))
    return ours, theirs
