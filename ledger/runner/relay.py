"""Passing the study's standard output on, and keeping the part of it that no tap reports."""

import os
import re
import select
import sys
import termios
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Self

import msgspec

from ledger.state.records import Ambient, Printed
from ledger.text import storable
from ledger.wire.stdout import BEGIN, END, OTHER_PROGRAMS, TERMINAL, VARIABLES, Stdout, Terminal

if TYPE_CHECKING:
    from ledger.credentials import Secrets
    from ledger.evidence.journal import Journal

_MARKS = re.compile(b"(%b|%b)" % (re.escape(BEGIN), re.escape(END)))
_BLOCK_BYTES = 1 << 16
_LOOK_S = 0.25
"""How often the size of the user's terminal is passed on."""
_AFTER_MARKS_S = 0.01
"""Each action writes two marks. Pausing after a block of nothing else spares the runner a wake-up for each."""
_MAX_TAIL_BLOCKS = 64
"""How much is read after the study has ended. A daemon that it left behind may never stop printing."""


class Relay:
    """The study writes to `inlet`: a terminal if `terminal` has a size, and else a pipe."""

    def __init__(self, terminal: Terminal, forward_to: int | None = None) -> None:
        self._terminal, self._target = terminal, forward_to
        self._outlet, self.inlet = os.pipe() if terminal.size is None else _open_terminal(terminal.size)
        self.settings = Stdout(_identity(self.inlet), terminal.attached)
        with suppress(OSError):
            if forward_to is not None and _identity(forward_to) == _identity(2):
                self.settings.stderr = _identity(2)
        self.on_closed: Callable[[], None] = lambda: None
        """Called, on the relay's thread, when nobody reads the output any more."""
        self._kept: list[bytes] = []
        self._partial, self._depth = b"", 0
        self._alarm, self._bell = os.pipe()
        self._thread = threading.Thread(target=self._pump, daemon=True)
        self._open = [self._outlet, self.inlet, self._alarm, self._bell]

    @classmethod
    def to_own_output(cls) -> Self:
        variables = {name: storable(os.environ[name]) for name in VARIABLES if name in os.environ}
        size = termios.tcgetwinsize(1) if os.isatty(1) else None
        return cls(Terminal(size, any(map(os.isatty, (0, 1, 2))), variables), None if sys.stdout is None else 1)

    def start(self) -> None:
        self._thread.start()

    def finish(self) -> None:
        """Passes on what is left, once the study has ended."""
        if self._thread.is_alive():
            os.write(self._bell, b".")
            self._thread.join()
        while self._open:
            os.close(self._open.pop())

    def printed(self) -> list[Printed]:
        """What C code and other programs printed."""
        text = b"".join(self._kept).decode(errors="surrogateescape")
        return [Printed(lane=OTHER_PROGRAMS, text=storable(text))] if text else []

    def record(self, journal: "Journal", secrets: "Secrets") -> None:
        self.finish()
        journal.record(Ambient(name=TERMINAL, values=[msgspec.to_builtins(self._terminal)]))
        for printed in self.printed():
            journal.record(Printed(lane=printed.lane, text=secrets.scrub_text(printed.text)))

    def _pump(self) -> None:
        tail = _MAX_TAIL_BLOCKS
        try:
            while tail:
                ready = select.select([self._outlet, self._alarm], [], [], self._terminal.size and _LOOK_S)[0]
                if self._terminal.size is not None and self._target is not None:
                    with suppress(termios.error):
                        termios.tcsetwinsize(self._outlet, termios.tcgetwinsize(self._target))
                if self._alarm in ready:
                    tail = tail - 1 if self._outlet in ready else 0
                if self._outlet in ready:
                    self._take(block := os.read(self._outlet, _BLOCK_BYTES))
                    if not _MARKS.sub(b"", block):
                        select.select([self._alarm], [], [], _AFTER_MARKS_S)
            self._take(b"")
        except OSError:  # so that the study can't block on a full pipe
            self._open.remove(self._outlet)
            os.close(self._outlet)

    def _take(self, data: bytes) -> None:
        """An end that may be the beginning of a mark waits for the next block. An empty block is the last."""
        last, data, self._partial = not data, self._partial + data, b""
        pieces = _MARKS.split(data)
        for size in range(len(BEGIN) - 1, 0, -1) if not last and b"\x1b" in pieces[-1][-len(BEGIN) :] else ():
            if pieces[-1].endswith((BEGIN[:size], END[:size])):
                pieces[-1], self._partial = pieces[-1][:-size], pieces[-1][-size:]
                break
        for piece in pieces:
            if piece in (BEGIN, END):
                self._depth = self._depth + 1 if piece == BEGIN else max(0, self._depth - 1)
            elif piece and not self._depth:
                self._kept.append(piece)
        if self._target is not None:
            rest = memoryview(b"".join(pieces[::2]))
            try:
                while rest:
                    select.select([], [self._target], [])
                    with suppress(BlockingIOError):
                        rest = rest[os.write(self._target, rest) :]
            except OSError:  # the study isn't told, since the error would cancel its calls in flight
                self._target = None
                self.on_closed()


def _identity(descriptor: int) -> tuple[int, int]:
    status = os.fstat(descriptor)
    return status.st_dev, status.st_ino


def _open_terminal(size: tuple[int, int]) -> tuple[int, int]:
    """One that leaves line ends alone. The user's terminal translates them, if it wants to."""
    outlet, inlet = os.openpty()
    settings = termios.tcgetattr(inlet)
    settings[1] &= ~termios.OPOST
    termios.tcsetattr(inlet, termios.TCSANOW, settings)
    termios.tcsetwinsize(inlet, size)
    return outlet, inlet
