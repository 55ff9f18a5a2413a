"""A program that really runs, and what is recorded of it."""

import os
import stat
import sys
from contextlib import suppress
from itertools import groupby
from typing import Any

from ledger.credentials.signing_in import outline
from ledger.exceptions import Stopped
from ledger.state import records as r
from ledger.tap import errors
from ledger.tap.position import Position
from ledger.tap.programs.streams import MAX_KEPT_BYTES, Tee, Transcript, leads_nowhere
from ledger.tap.recorder import Recorder
from ledger.tap.round_trip import RoundTrip, drive
from ledger.text import storable
from ledger.wire import messages as m
from ledger.wire.programs import STDERR, STDIN, STDOUT, Outcome
from ledger.wire.replies import Launched

tees: list[Tee] = []
"""Those of this process that may still be open."""


class RealProgram:
    """`given` are the descriptors that the study chose, or -1 where the program inherits one.

    `piped` says which of those are pipes to the study. The program gets `descriptors` instead.
    """

    arguments = None

    def __init__(
        self, call: RoundTrip, position: Position, launched: Launched, given: list[int], piped: list[bool]
    ) -> None:
        self._call, self._position, self._launched, self._piped = call, position, launched, piped
        self._recorder: Recorder = call.recorder
        self.owner, self.signalled = launched.number, False
        self.descriptors = list(given)
        self._transcript, self._tees = Transcript(), dict[int, Tee]()
        self._has_input = given[STDIN] != -1 and not leads_nowhere(given[STDIN])
        self._files: list[int] = []
        rerun = launched.role == "rerun"  # it may still turn out to be a service, whose output the study reads
        if self._has_input and not rerun and not is_file(given[STDIN]) and not os.isatty(given[STDIN]):
            self._tee(STDIN, given[STDIN])
            if launched.takes_commands:
                self._tees[STDIN].before_passing = self._tell_input
        output, error = (fd if fd != -1 else stream for stream, fd in enumerate(given) if stream != STDIN)
        if (not rerun or piped[STDOUT]) and not leads_nowhere(output):
            self._tee(STDOUT, output)
        if STDOUT in self._tees and not leads_nowhere(error) and os.path.sameopenfile(output, error):
            self.descriptors[STDERR] = self.descriptors[STDOUT]
        elif given[STDERR] != -1 and (not rerun or piped[STDERR]) and not leads_nowhere(error):
            self._tee(STDERR, error)

    def _tee(self, stream: int, descriptor: int) -> None:
        tee = self._tees[stream] = Tee(stream, descriptor, self._transcript)
        self.descriptors[stream] = tee.inner
        if is_file(descriptor):
            self._files.append(os.fstat(descriptor).st_ino)

    def _tell_input(self, data: bytes) -> None:
        """A shell that is given a model's command becomes an action before it sees the command."""
        text = storable(data.decode(errors="replace"))
        self._recorder.ask(m.LaunchInput(number=self.owner, text=text), self._position)

    def started(self) -> None:
        tees[:] = [*(tee for tee in tees if tee.is_open), *self._tees.values()]
        for tee in self._tees.values():
            tee.start()

    def finish(self, code: int | None, error: Exception | None = None) -> int | None:
        """Records the outcome, if that is to stand in for the program. Returns the exit code."""
        input_ended = self._transcript.input_ended
        for stream, tee in self._tees.items():
            if stream != STDIN:
                tee.catch_up(deliver=not self._piped[stream])
        recorder, call, cut_short = self._recorder, self._call, self._transcript.size > MAX_KEPT_BYTES
        ended = m.LaunchEnded(number=self.owner, piped=self._has_input, cut_short=cut_short, streams=self._files)
        verdict = recorder.ask(ended, self._position)
        if verdict.role == "rerun":
            return code
        raised = None if error is None else errors.capture(error)
        passed = self._streams(), input_ended, cut_short
        outcome = Outcome(code, raised, self.signalled, *passed, verdict.reads, verdict.changes).encode()
        if not verdict.call:
            recorder.send(m.LaunchOutcome(number=self.owner, outcome=outcome), self._position)
            return code
        call.seq = verdict.call
        if isinstance(unwinding := sys.exception(), Stopped | KeyboardInterrupt) and self.signalled:
            call.end_at_once(call.failure(unwinding))  # nobody knows how much of its effect it had
        elif code is None and error is None:
            call.end_at_once(r.Return(), outcome)
        else:
            drive(call.end(r.Return(), outcome))
        return code

    def _streams(self) -> list[tuple[int, Any]]:
        """Without credentials. The order between two output streams counts only if there was input in between."""
        streams: list[tuple[int, Any]] = []
        for _, run in groupby(list(self._transcript.pieces), key=lambda piece: piece[0] == STDIN):
            for stream, pieces in groupby(sorted(run, key=lambda piece: piece[0]), key=lambda piece: piece[0]):
                data = b"".join(piece for _, piece in pieces)
                if self._launched.prints_token and stream == STDOUT:
                    data = outline(self._recorder.secrets, data).encode()
                self._recorder.secrets.search(data)
                streams.append((stream, _as_text(self._recorder.clean(data))))
        return streams


def is_file(descriptor: int) -> bool:
    return stat.S_ISREG(os.fstat(descriptor).st_mode)


def _as_text(data: bytes) -> str | bytes:
    with suppress(UnicodeDecodeError):
        return data.decode()
    return data
