"""Serving a study until it ends, or is stopped."""

import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from ledger.runner.processes import Processes

if TYPE_CHECKING:
    from ledger.runner.session import Session

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


class Study(Processes):
    @contextmanager
    def _signals(self) -> Iterator[list[int]]:
        received: list[int] = []
        before = {number: signal.getsignal(number) for number in (*_STOP_SIGNALS, signal.SIGCHLD)}
        for number, handler in before.items():
            if handler != signal.SIG_IGN or number != signal.SIGHUP:  # nohup keeps its meaning
                signal.signal(number, lambda number, _: received.append(number))
        signal.set_wakeup_fd(self._bell.fileno(), warn_on_full_buffer=False)
        try:
            yield received
        finally:
            signal.set_wakeup_fd(-1)
            for number, handler in before.items():
                signal.signal(number, handler)

    def serve(self, session: "Session", on_turn: Callable[[], None] = lambda: None) -> int:
        """Returns the study's exit code, which is negative if a signal ended it."""
        with self._signals() as signals:
            self.start()
            interrupts, exited = 0, self.process.poll() is not None
            while not exited and interrupts < 2 and not session.should_end:
                self.turn(session, session.advance())
                on_turn()
                while signals:
                    if signals.pop() != signal.SIGCHLD:
                        interrupts += 1
                        _interrupt(session, interrupts)
                    exited = self.process.poll() is not None
            self.finish(session)
            while interrupts < 2 and session.engine.in_flight():  # lookups, and the calls of cluster workers
                self.turn(session, min(session.advance(), 0.05))
                interrupts += sum(number != signal.SIGCHLD for number in signals)
                signals.clear()
        session.exited(None if self.killed else self.process.returncode)
        return self.process.returncode


def _interrupt(session: "Session", count: int) -> None:
    session.stop("interrupted", "The run was interrupted.")
    if count == 1 and (flying := session.engine.in_flight()):
        session.warn(f"Interrupted. Waiting for the calls in flight ({flying}); a second Ctrl-C leaves them ambiguous.")
