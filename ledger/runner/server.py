"""Serving a study until it ends or is stopped, without losing a call that is in flight."""

import fcntl
import os
import select
import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from time import monotonic
from typing import TYPE_CHECKING

from ledger.runner.processes import Processes
from ledger.wire import shims
from ledger.wire.ending import DRAINED, FAILED, NOTICE, OUTPUT_CLOSED, RUNNER, STOP_SIGNALS, STOPPING, UNTAPPED, WORKING
from seals.findings import USAGE

if TYPE_CHECKING:
    from ledger.chain.store import Store
    from ledger.runner.session import Session
    from ledger.state.revision import Revision

HANDLER_S = {signal.SIGINT: 5.0, signal.SIGTERM: 30.0, signal.SIGHUP: 30.0}
"""How long the study may take to end by itself after each signal, before it is killed."""
BACKGROUND_S = 2.0
"""After a program exits, how long its background jobs may be without a working Python process."""
_PASSED_ON = (signal.SIGUSR1, signal.SIGUSR2)
_POLL_S = 0.05


class Study(Processes):
    """The first stop signal admits no new call, waits for those in flight, and then goes on to the study.
    Only a second Ctrl-C cuts that short."""

    _shims: str | None = None

    def shims(self, revision: "Revision", store: "Store") -> str:
        if self._shims is None:
            from ledger.runner.programs.shimming import make_shims

            self._shims = make_shims(revision, store, self._folder, self._variables.get("PATH", os.defpath))
        return self._shims

    def serve(
        self,
        session: "Session",
        on_turn: Callable[[], None] = lambda: None,
        on_idle: Callable[[], bool] = lambda: False,
    ) -> int:
        """Returns the study's exit code, which is negative if a signal ended it.

        `on_idle` does a little of some other work while the study computes, and says whether more is left.
        """
        self._interrupted = self._announced = self._forced = False
        self._owed: set[signal.Signals] = set()
        """The stop signals that the study hasn't been sent yet."""
        self._spared_until = 0.0

        def serve_while(condition: Callable[[], object], longest_sleep_s: float = _POLL_S) -> None:
            while not self._forced and condition():
                sleep_s = min(session.advance(), longest_sleep_s)
                self.turn(session, 0 if on_idle() else sleep_s)
                on_turn()
                if self._received or self._owed:
                    self._answer_signals(session)

        def goes_on() -> bool:
            return not session.should_end or monotonic() < self._spared_until

        with self._catching_signals():
            if self.relay is not None:
                self.relay.on_closed = self._output_closed
            if self._program and session.revision.rules >= 2:
                self._executable = shims.add(session.shims(), self._variables, self._arguments[0])
            self.start()
            self.process.poll()
            serve_while(lambda: self.process.returncode is None and goes_on(), float("inf"))
            if self.process.returncode:
                self._mark(FAILED)
            if self._program and self.process.returncode is not None:
                background = self._background_jobs(session)
                serve_while(lambda: goes_on() and next(background, False))
            while not self._forced and session.engine.in_flight() and self.turn(session, 0):
                pass  # the connections of the processes that have exited are closed first
            serve_while(session.engine.in_flight)  # of processes that outlived the command, of workers, and lookups
            self.finish(session)
            self._read_notices(session)
            serve_while(session.engine.in_flight)
        session.exited(None if self.killed else self.process.returncode)
        return self.process.returncode

    def _output_closed(self) -> None:
        self._mark(OUTPUT_CLOSED)
        self._received.append(NOTICE)
        self.wake()

    @contextmanager
    def _catching_signals(self) -> Iterator[None]:
        self._received: list[int] = []

        def receive(number: int, _: object) -> None:
            self._received.append(number)
            if number in STOP_SIGNALS:
                self._mark(STOPPING)

        fatal = (number for number in _PASSED_ON if signal.getsignal(number) == signal.SIG_DFL)
        numbers = (*STOP_SIGNALS, *fatal, NOTICE, signal.SIGCHLD)
        before = {number: signal.getsignal(number) for number in numbers}
        for number, handler in before.items():
            if handler != signal.SIG_IGN or number != signal.SIGHUP:  # nohup keeps its meaning
                signal.signal(number, receive)
        signal.set_wakeup_fd(self._bell.fileno(), warn_on_full_buffer=False)
        told = [os.getpid()]
        with suppress(OSError):
            told.append(os.fstat(2).st_ino)
        self._mark(RUNNER, " ".join(map(str, told)))
        try:
            yield
        finally:
            signal.set_wakeup_fd(-1)
            for number, handler in before.items():
                # After a stop signal, its repeats must not cut the sealing short.
                signal.signal(number, signal.SIG_IGN if self._interrupted and number in STOP_SIGNALS[1:] else handler)

    def _mark(self, name: str, text: str = "") -> None:
        with suppress(OSError):
            Path(self._folder, name).write_text(text)

    def _answer_signals(self, session: "Session") -> None:
        while self._received:
            number = signal.Signals(self._received.pop(0))
            if number == signal.SIGCHLD:
                self.process.poll()
            elif number in _PASSED_ON:
                self.process.send_signal(number)
            elif number == NOTICE:
                self._read_notices(session)
            else:
                self._forced |= number == signal.SIGINT and self._interrupted
                self._stop_signal(session, number)
        if self._owed and not session.engine.in_flight():
            _end_of_evidence(session)
            self._mark(STOPPING)
            self._mark(DRAINED)
            self._spared_until = monotonic() + max(HANDLER_S[number] for number in self._owed)
            while self._owed:
                with suppress(ProcessLookupError, PermissionError):
                    os.killpg(self.process.pid, self._owed.pop())

    def _read_notices(self, session: "Session") -> None:
        with suppress(OSError):
            session.stop("error", Path(self._folder, UNTAPPED).read_text(errors="replace"), USAGE)
        if Path(self._folder, OUTPUT_CLOSED).exists():  # which would have ended the script under plain Python
            self._interrupt(session, "Its output was closed.")
            if not self._interrupted and not self._spared_until:
                self._owed.add(signal.SIGTERM)

    def _stop_signal(self, session: "Session", number: signal.Signals) -> None:
        self._interrupted = True
        self._interrupt(session, "The run was interrupted.")
        if not self._spared_until:
            self._owed.add(number)
        if number != signal.SIGINT:
            _end_of_evidence(session)
            if not self._program and session.engine.in_flight():  # its handler may have only seconds to save its work
                self.process.send_signal(number)

    def _interrupt(self, session: "Session", message: str) -> None:
        session.stop("interrupted", message)
        if not self._announced and (flying := session.engine.in_flight()):
            self._announced = True
            session.warn(
                f"Interrupted. Waiting for the calls in flight ({flying}); a second Ctrl-C leaves them ambiguous."
            )

    def _background_jobs(self, session: "Session") -> Iterator[bool]:
        """Goes on while the jobs that a script started with `&`, and didn't wait for, are at work."""
        holders = select.poll()  # a shell's children inherit the lifeline, so it breaks when the last has gone
        holders.register(self._lifeline or 0, 0)
        began = worked = monotonic()
        warned = False
        while not holders.poll(0):
            now = monotonic()
            if self._is_working() or session.engine.in_flight():
                worked = now
                if not warned and now - began > BACKGROUND_S:
                    warned = True
                    session.warn(
                        "The command has ended. Waiting for the Python processes that it left in the background."
                    )
            elif now - worked > BACKGROUND_S:
                session.warn("The command left programs running. The run ends without waiting for them.")
                return
            yield True

    def _is_working(self) -> bool:
        try:
            with open(f"{self._folder}/{WORKING}", "rb") as file:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError as error:
            return isinstance(error, BlockingIOError)
        return False


def _end_of_evidence(session: "Session") -> None:
    """What the study does in a signal handler, or as it unwinds, isn't recorded."""
    from ledger.engine.inputs import Signalled  # this module loads before the study starts, so it imports little

    session.feed(Signalled())
