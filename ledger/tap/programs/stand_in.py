"""What takes the place of a program whose outcome comes from the record.

The study gets a real process, which it can poll, wait for and kill. That process only waits to be told its exit
code. Threads of the study's own process check the input, write the output and change the files.
"""

import os
import select
import shutil
from _thread import allocate_lock
from contextlib import suppress

from blake3 import blake3

from ledger.state import records as r
from ledger.tap.position import MUTED, at
from ledger.tap.programs.real import is_file
from ledger.tap.programs.streams import in_background, leads_nowhere, wait_for, write_all
from ledger.tap.round_trip import Answer, RoundTrip, drive
from ledger.tap.turns import end_turn
from ledger.wire import messages as m
from ledger.wire.programs import STDIN, Change, Outcome
from ledger.wire.replies import Chunk

_IDLE_INPUT_MS = 5000
"""How long a stand-in waits for the rest of an input that has begun to differ."""


class StandIn:
    """`intent` is what an action has to ask the engine, with its arguments. Other programs have none."""

    arguments = ("/bin/sh", "-c", 'read code; exit "${code:-0}"')
    owner = 0

    def __init__(
        self, call: RoundTrip, outcome: Outcome, intent: tuple[r.Intent, bytes] | None, given: list[int], line: str
    ) -> None:
        self._call, self._recorder, self._outcome, self._intent = call, call.recorder, outcome, intent
        self._line = line
        self._failure: BaseException | None = None
        self._settled = allocate_lock()
        self._settled.acquire()
        self.signalled, self.has_ended = False, outcome.code is not None
        with at(MUTED):
            self._stale = [name for name, digest in outcome.reads.items() if not self._holds(name, digest)]
        chosen = [fd if fd != -1 or stream == STDIN else stream for stream, fd in enumerate(given)]
        self._streams = {stream: os.dup(fd) for stream, fd in enumerate(chosen) if fd != -1 and not leads_nowhere(fd)}
        control, self._release = os.pipe()
        self.descriptors = [control, *given[1:]]

    def _holds(self, name: str, digest: str) -> bool:
        try:
            with open(os.path.join(self._recorder.config.root, name), "rb") as file:
                data = file.read()
        except OSError:
            return False
        return blake3(data).hexdigest() == digest or blake3(self._recorder.clean(data)).hexdigest() == digest

    def started(self) -> None:
        os.close(self.descriptors[STDIN])
        if self._intent is None:  # nothing orders it, so its files are there before its output
            with at(MUTED):
                self._settle()
        else:
            in_background(self._settle)
        in_background(self._play)

    def _settle(self) -> None:
        """Waits for the action's turn in the recorded order, and then makes its changes."""
        try:
            if self._intent is not None:
                answer = drive(self._call.begin(*self._intent))
                if not isinstance(answer, Answer):
                    raise RuntimeError(f"The record of `{self._line}` can't be used.")
                for name in self._stale:  # an action that ran beside it may have written the file meanwhile
                    if not self._holds(name, self._outcome.reads[name]):
                        self._differ(f"`{self._line}` read {name}, which is now different.")
            for change in sorted(self._outcome.changes, key=_removals_first):
                self._make(change)
        except BaseException as error:
            self._failure = error
        finally:
            self._settled.release()
            end_turn()

    def _differ(self, text: str) -> None:
        self._call.leave_record(f"{text} Its recorded outcome no longer applies.")

    def _make(self, change: Change) -> None:
        path = os.path.join(self._recorder.config.root, change.path)
        is_folder = os.path.isdir(path) and not os.path.islink(path)
        if is_folder and not change.folder:
            shutil.rmtree(path)
        elif not is_folder and os.path.lexists(path) and (change.file is None or not os.access(path, os.W_OK)):
            os.unlink(path)
        if change.folder or change.file or change.link:
            os.makedirs(path if change.folder else os.path.dirname(path), exist_ok=True)
        if change.link is not None:
            os.symlink(change.link, path)
        elif change.file is not None:
            with open(path, "wb") as file:
                while isinstance(chunk := self._fetch(change.file, file.tell()), Chunk) and file.write(chunk.data):
                    pass
            os.chmod(path, (change.file.mode or 0o644) & 0o777)

    def _fetch(self, file: r.File, offset: int) -> object:
        return self._recorder.ask(m.FetchChange(file=file, offset=offset), MUTED)

    def _play(self) -> None:
        outcome, streams = self._outcome, self._streams
        try:
            received = b""
            for stream, piece in outcome.streams:
                data = piece.encode() if isinstance(piece, str) else piece
                if stream == STDIN:
                    received = self._expect(data, received)
                elif stream in streams:
                    with suppress(BrokenPipeError):
                        write_all(streams[stream], data)
            if received or self._more_input():
                self._differ(f"`{self._line}` is given more input than was recorded.")
        except BaseException as error:
            self._failure = self._failure or error
        for descriptor in streams.values():
            os.close(descriptor)
        with self._settled:
            ended_by_itself = outcome.code is not None and not outcome.signalled
        if ended_by_itself or self._failure is not None:  # else it lasts until the study ends it, as it did
            with suppress(OSError):
                os.write(self._release, b"%d\n" % ((outcome.code or 0) & 0xFF))
            os.close(self._release)

    def _expect(self, expected: bytes, received: bytes) -> bytes:
        """Reads the recorded input. Returns what came after it."""
        clean, source = self._recorder.clean, self._streams.get(STDIN)
        while not (seen := clean(received)).startswith(expected):
            patience_ms = None if expected.startswith(seen) else _IDLE_INPUT_MS  # half a credential may have come
            data = b""
            while source is not None and len(data) <= len(received) and wait_for(source, select.POLLIN, patience_ms):
                if not (block := os.read(source, 1 << 16)):
                    break
                data, patience_ms = data + block, 0
            if not data:
                self._differ(f"`{self._line}` is given other input than was recorded.")
            received += data
        return seen[len(expected) :]

    def _more_input(self) -> bool:
        """Only if the program read its input to the end, as far as the record shows."""
        source = self._streams.get(STDIN)
        if source is None or not self._outcome.input_ended or is_file(source):
            return False
        wait_for(source, select.POLLIN)
        return bool(os.read(source, 1))

    def finish(self, code: int | None, error: Exception | None = None) -> int | None:
        """Returns the recorded exit code."""
        end_turn()
        with self._settled:
            pass
        if self._failure is not None:
            raise self._failure
        if self._outcome.signalled:
            with suppress(OSError):
                os.close(self._release)
        return code if self._outcome.code is None else self._outcome.code


def _removals_first(change: Change) -> tuple[bool, str]:
    return bool(change.file or change.folder or change.link), change.path
