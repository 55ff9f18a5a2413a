"""Keeping a process alive until its paid calls are stored, when the whole job is told to end.

While the runner waits for the calls in flight, a stop signal can't end this process. The study's own handler for
SIGTERM or SIGHUP runs at once, so that it can save its work, but whatever it raises is put off. When the calls have
ended, the runner sends the signal again, and it takes its usual course. At any other time, signals act as usual.
"""

import _signal  # type: ignore[import-not-found]
import os
import posix
import sys
from contextlib import suppress
from time import monotonic, sleep  # bound before the tap replaces them
from types import FrameType
from typing import TYPE_CHECKING, Any

from ledger.streams import outlive_reader
from ledger.tap import round_trip
from ledger.tap.hooks import when_audited, when_imported
from ledger.tap.position import MUTED, at
from ledger.tap.sockets import INTERNET
from ledger.tap.wrappers import replace, wraps
from ledger.wire.ending import DRAINED, NOTICE, OUTPUT_CLOSED, RUNNER, STOP_SIGNALS, STOPPING

if TYPE_CHECKING:
    from ledger.tap.signal_switch import Switch

RUNNER_LAG_S = 1.0
"""How long the runner may take to notice a signal that was sent to every process of the job."""


class _Signals:
    def __init__(self, folder: str, *, first_process: bool) -> None:
        self._folder, self._first_process = folder, first_process
        self._set_handler = _signal.signal
        self._switch: Switch | None = None
        self._chosen = {number: _signal.getsignal(number) for number in STOP_SIGNALS}
        """The handlers that the study has set, or began with."""
        self._armed = False
        self._ran: dict[object, float] = {}
        self._put_off: BaseException | None = None

    def marked(self, name: str) -> bool:
        return posix.access(f"{self._folder}/{name}", os.F_OK)

    def _stopping(self) -> bool:
        deadline = monotonic() + (RUNNER_LAG_S if round_trip.in_flight else 0)
        while not self.marked(STOPPING):
            if monotonic() >= deadline:
                return False
            sleep(0.01)
        return True

    def _is_repeat(self, key: object, stopping: bool) -> bool:
        """Whether the handler has already run for this signal, which can come both from a job manager and from the
        runner.
        """
        now, last = monotonic(), self._ran.get(key)
        self._ran[key] = float("inf") if stopping else now
        return stopping and last is not None and now - last < RUNNER_LAG_S

    def _handle(self, number: int, frame: FrameType | None) -> None:
        handler, stopping = self._chosen[number], self._stopping()
        if stopping and not self.marked(DRAINED):
            if callable(handler) and number != _signal.SIGINT and not self._is_repeat(number, stopping):
                try:
                    handler(number, frame)
                except BaseException as error:
                    self._put_off = error
        elif self._put_off is not None:
            put_off, self._put_off = self._put_off, None
            raise put_off
        elif not callable(handler):
            self._set_handler(number, handler)
            _signal.raise_signal(number)
        elif not self._is_repeat(number, stopping):
            handler(number, frame)

    def _apply(self, number: int, handler: Any) -> None:
        guarded = callable(handler) or (self._armed and handler is _signal.SIG_DFL)
        self._set_handler(number, self._handle if guarded else handler)
        if guarded and self._armed and self._switch is None and not self._first_process:
            with at(MUTED):
                from ledger.tap.signal_switch import Switch

            self._switch = Switch(number)

    def arm(self, armed: bool = True) -> None:
        """Catches the stop signals that would otherwise end this process at once.

        Only a process that may make calls is armed, because a Python handler can't end one that is busy in C code.
        """
        if armed != self._armed:
            self._armed = armed
            try:
                for number, handler in self._chosen.items():
                    if handler is _signal.SIG_DFL:
                        self._apply(number, handler)
            except ValueError:  # only the main thread may set handlers
                self._armed = not armed
            self.follow_calls()

    def begin_child(self) -> None:
        self._first_process = False
        round_trip.in_flight.clear()
        self.arm(False)

    def follow_calls(self) -> None:
        """An armed child catches the signals only while it has calls in flight.

        Python misses a signal that comes just as it begins to wait for a lock, and `Pool.terminate` would then hang.
        """
        if self._switch is not None and self._armed:
            for number in STOP_SIGNALS:
                self._switch.turn(number, self._should_catch)

    def _should_catch(self, number: int) -> bool:
        return self._chosen[number] is not _signal.SIG_DFL or bool(round_trip.in_flight)

    def signal(self, original: Any, number: Any, handler: Any, /) -> Any:
        if number not in self._chosen:
            return original(number, handler)
        self._apply(number, handler)
        before, self._chosen[number] = self._chosen[number], handler
        self.follow_calls()
        return before

    def getsignal(self, original: Any, number: Any, /) -> Any:
        return self._chosen[number] if number in self._chosen else original(number)

    def patch_threads(self, threading: Any) -> None:
        """Arms the process when it starts a thread, because only the main thread can set a signal handler."""
        start = threading.Thread.start

        @wraps(start)
        def arm_and_start(thread: Any) -> None:
            self.arm()
            start(thread)

        threading.Thread.start = arm_and_start

    def patch_event_loop(self, module: Any) -> None:
        """A handler on an event loop may cancel the calls in flight, so the whole of it is put off."""
        handle = module._UnixSelectorEventLoop._handle_signal

        @wraps(handle)
        def handle_when_drained(loop: Any, number: int) -> None:
            stopping = number in self._chosen and self.marked(STOPPING)
            if (not stopping or self.marked(DRAINED)) and not self._is_repeat(("loop", number), stopping):
                handle(loop, number)

        module._UnixSelectorEventLoop._handle_signal = handle_when_drained


def _tell_runner(folder: str, fd: int) -> bool:
    """Tells the runner if `fd` is the run's own output, and returns whether it is.

    A pipe inside the study, as in `python a.py 2>&1 | head`, breaks as it does under plain Python.
    """
    with suppress(OSError, ValueError), at(MUTED), open(f"{folder}/{RUNNER}") as file:
        runner, *inodes = map(int, file.read().split())
        if os.fstat(fd).st_ino in inodes:
            open(f"{folder}/{OUTPUT_CLOSED}", "wb").close()
            posix.kill(runner, NOTICE)
            return True
    return False


def install(folder: str, *, first_process: bool) -> None:
    signals = _Signals(folder, first_process=first_process)
    replace(_signal, "signal", signals.signal)
    replace(_signal, "getsignal", signals.getsignal)
    if callable(handler := _signal.getsignal(_signal.SIGINT)):
        _signal.signal(_signal.SIGINT, handler)
    signals.arm(first_process)
    os.register_at_fork(after_in_child=signals.begin_child)
    round_trip.on_flight = signals.follow_calls
    when_audited("socket.connect", lambda sock, _: signals.arm() if sock.family in INTERNET else None)
    when_imported("threading", signals.patch_threads)
    when_imported("asyncio.unix_events", signals.patch_event_loop)
    for stream in (sys.stdout, sys.stderr):  # the signal may have ended a `tee` of the study's own
        outlive_reader(stream, lambda fd: signals.marked(STOPPING) or _tell_runner(folder, fd))
    show = sys.excepthook

    def excepthook(kind: type[BaseException], error: BaseException, traceback: Any) -> None:
        if kind is not KeyboardInterrupt or not signals.marked(STOPPING):
            show(kind, error, traceback)

    sys.excepthook = excepthook
