"""The life of one intent and its ending, shared by HTTP requests and actions, blocking and async.

It is written once, as coroutines. Those of a blocking call never suspend, so `drive` runs them to their end.
"""

from collections.abc import Callable, Coroutine, Iterable
from time import perf_counter_ns
from typing import Any, NoReturn, TypeVar

from msgspec import Struct

from ledger.activity import Patience
from ledger.credentials import prompts
from ledger.exceptions import Stopped
from ledger.state import records as r
from ledger.state.entities import match_key
from ledger.tap import errors, loops
from ledger.tap.ambient import polling, virtual
from ledger.tap.http import unread
from ledger.tap.loops import is_cancellation as is_cancellation
from ledger.tap.position import MUTED, Position, at
from ledger.tap.recorder import Recorder
from ledger.tap.turns import end_turn
from ledger.wire import messages as m
from ledger.wire.replies import Go, ReadAhead, Recorded, Refused, Reply, SendBody

T = TypeVar("T")
R = TypeVar("R", bound=Reply)
CANCEL_PATIENCE_S = 10
LONG_REQUEST_BYTES = 16 << 10

in_flight: set["RoundTrip"] = set()
"""This process's calls, from just before the intent is sent until the ending has been."""
on_flight: Callable[[], None] | None = None
"""Hears of each change to `in_flight`."""


def drive(coroutine: Coroutine[Any, Any, T]) -> T:
    try:
        coroutine.send(None)
    except StopIteration as done:
        return done.value  # type: ignore[no-any-return]
    raise RuntimeError("a blocking call tried to suspend")


class Answer(Struct):
    """How a call ended, from the record. If it was `cancelled` then, the study has to cancel it again."""

    ending: r.Ending
    payload: bytes
    cancelled: bool


class RoundTrip:
    """One call, from its intent to its ending. Its time counts under the stopwatch's `category`."""

    def __init__(self, recorder: Recorder, position: Position, category: int, *, blocking: bool) -> None:
        self.recorder, self.position, self._category, self._blocking = recorder, position, category, blocking
        self.seq = 0
        self.prompt_secrets: list[bytes] = []
        self._began_ns = 0

    async def ask(self, message: m.Message[R]) -> R:
        if self._blocking:
            if (hub := loops.of_gevent()) is not None:
                return await self.recorder.ask_async(message, self.position, hub)
            return self.recorder.ask(message, self.position)
        return await self.recorder.ask_async(message, self.position)

    async def _ask_to_begin(self, message: m.Intent, unfinished: Iterable[unread.LiveReply]) -> Go | Recorded:
        """A replay needs a request itself only to say how it differs, so the match key goes first.

        A short one that is awaited goes with its key, since it may be cancelled before it could be sent again.
        """
        payload = message.payload
        if self.recorder.config.replay:
            message.key = match_key(r.read(r.Intent, message.line), payload)
            if self._blocking or len(payload) > LONG_REQUEST_BYTES:
                message.payload = b""
        while isinstance(reply := await self.ask(message), SendBody | ReadAhead):
            if isinstance(reply, ReadAhead):
                await unread.finish(unfinished)
            message.payload, message.key = payload, b""
        return reply

    async def begin(
        self,
        intent: r.Intent,
        payload: bytes,
        credentials: dict[str, str] | None = None,
        unfinished: Iterable[unread.LiveReply] = (),
    ) -> Go | Answer | Refused:
        """With `Go` the intent is on disk, and the call may be made. A `Refused` ends only this call."""
        recorder = self.recorder
        polling.end(self.position)
        stored = recorder.clean(payload)
        if stored is not payload and intent.action is None and not recorder.config.replay:
            self.prompt_secrets = recorder.secrets.in_prompt(payload)
            intent.prompt_secrets = prompts.digest(self.prompt_secrets)
        if self.position.item is not None and recorder.config.rules >= 2:
            intent.item = self.position.item.name
        message = m.Intent(line=recorder.line(intent), payload=stored, credentials=credentials, can_read_ahead=True)
        asked_at, self.position.lead.last_s = virtual.now(), 0.0
        self._fly(True)
        try:
            reply = await self._ask_to_begin(message, unfinished)
        except BaseException as error:
            self._fly(False)
            if isinstance(error, Stopped) and error.ends == "call":
                return Refused(message.id, str(error), "call")
            if is_cancellation(error) or isinstance(error, Exception | KeyboardInterrupt):
                recorder.send(m.Withdraw(question=message.id), self.position)
            raise
        if isinstance(reply, Go):
            self.seq, self._began_ns = reply.call, perf_counter_ns()
            return reply
        self._fly(False)
        self.seq = reply.turn.seq if reply.turn else 0
        ending = r.read(r.Return, reply.line) if reply.kind == "return" else r.read(r.Failure, reply.line)
        if not reply.cancelled:
            virtual.reach(asked_at + ending.microseconds / 1e6)
            if isinstance(ending, r.Return) and ending.drawn_microseconds:
                self.position.lead.add(ending.drawn_microseconds / 1e6 - (virtual.now() - asked_at))
        if (stopwatch := self.position.task.stopwatch) is not None:
            stopwatch.credit(self._category, ending.microseconds)
        return Answer(ending, reply.payload, reply.cancelled)

    def _fly(self, flying: bool) -> None:
        in_flight.add(self) if flying else in_flight.discard(self)
        if on_flight is not None:
            on_flight()

    def start_clock(self) -> None:
        """For a call whose intent the runner may come to state."""
        self._began_ns = perf_counter_ns()

    def timing(self, by: int) -> None:
        """Call with 1 as the study starts to wait for the outside world, and with -1 as it stops."""
        if (stopwatch := self.position.task.stopwatch) is not None:
            stopwatch.change(self._category, by)

    def _ending(self, ending: r.Ending, payload: bytes) -> m.Ending:
        ending.microseconds = (perf_counter_ns() - self._began_ns) // 1000
        return m.Ending(call=self.seq, kind=ending.kind, line=self.recorder.line(ending), payload=payload)

    async def end(self, ending: r.Ending, payload: bytes = b"") -> None:
        """Returns once the ending is on disk and the study may see it."""
        message = self._ending(ending, payload)
        try:
            await self.ask(message)
        except BaseException as error:
            if is_cancellation(error):
                self.unseen()
            raise
        finally:
            self._fly(False)

    def unseen(self) -> None:
        """The study cancelled the call after its ending was sent, and so never had it."""
        self.recorder.send(m.Unseen(call=self.seq), self.position)

    def end_at_once(self, ending: r.Ending, payload: bytes = b"") -> None:
        """Sends an ending without waiting for the runner, because the study cancelled the call or dropped it."""
        self.recorder.send(self._ending(ending, payload), self.position)
        self._fly(False)

    def failure(self, error: BaseException, *, unsent: bool = False) -> r.Failure:
        if is_cancellation(error) or isinstance(error, GeneratorExit):
            return r.Failure(cancelled=True)
        return r.Failure(unsent=unsent, error=errors.capture(error))

    async def await_cancellation(self, ending: r.Ending) -> NoReturn:
        """Waits for the study to cancel this call, as it did when it was recorded. If it doesn't, that is a
        difference.
        """
        end_turn()
        if not self._blocking:
            with at(MUTED):
                await loops.real_sleep(1)  # as a rule the cancellation has come by then
                patience = Patience(ending.microseconds / 1e6 + CANCEL_PATIENCE_S)
                while not patience.is_up():
                    await loops.real_sleep(1)
        self.leave_record("The study cancelled this call when it was recorded, and now waits for its end.")

    def leave_record(self, text: str) -> NoReturn:
        self.recorder.give_up("difference", text, self.position, self.seq or None)
