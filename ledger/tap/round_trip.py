"""The life of one intent and its ending, shared by HTTP requests and actions, blocking and async.

It is written once, as coroutines. Those of a blocking call never suspend, so `drive` runs them to their end.
"""

import sys
from collections.abc import Coroutine
from time import perf_counter_ns
from typing import Any, NoReturn, TypeVar

from ledger.state import records as r
from ledger.state.entities import match_key
from ledger.tap import errors
from ledger.tap.ambient import virtual
from ledger.tap.position import MUTED, Position, at
from ledger.tap.recorder import Recorder
from ledger.tap.turns import end_turn
from ledger.wire.messages import Message, Reply, Withdraw

T = TypeVar("T")
CANCEL_PATIENCE_S = 10
LONG_REQUEST_BYTES = 16 << 10


def drive(coroutine: Coroutine[Any, Any, T]) -> T:
    try:
        coroutine.send(None)
    except StopIteration as done:
        return done.value  # type: ignore[no-any-return]
    raise RuntimeError("a blocking call tried to suspend")


def is_cancellation(error: BaseException) -> bool:
    asyncio = sys.modules.get("asyncio")
    return asyncio is not None and isinstance(error, asyncio.CancelledError)


class RoundTrip:
    """`category` is where its time counts."""

    def __init__(self, recorder: Recorder, position: Position, category: int, *, blocking: bool) -> None:
        self.recorder, self.position, self._category, self._blocking = recorder, position, category, blocking
        self.seq = 0
        self._began_ns = 0

    async def _ask(self, message: Message) -> Reply:
        if self._blocking:
            return self.recorder.ask(message, self.position)
        return await self.recorder.ask_async(message, self.position)

    async def _ask_by_key(self, message: Message) -> Reply:
        """A replay needs a long request itself only to say how it differs."""
        payload, message.payload = message.payload, b""
        message.key = match_key(r.read(r.Intent, message.line), payload)
        if (reply := await self._ask(message)).verb != "again":
            return reply
        message.payload, message.key = payload, b""
        return await self._ask(message)

    async def begin(self, intent: r.Intent, payload: bytes, extra: Any = None) -> tuple[Reply, r.Ending | None]:
        """The runner's answer, and the ending if it is a recorded one. Live, the intent is on disk by now."""
        message = self.recorder.message(intent, self.position.task.id, payload, None, extra)
        asked_at = virtual.now()
        try:
            by_key = self.recorder.config.replay and len(payload) > LONG_REQUEST_BYTES
            reply = await (self._ask_by_key(message) if by_key else self._ask(message))
        except BaseException as error:
            if is_cancellation(error) or isinstance(error, Exception | KeyboardInterrupt):
                self.recorder.post(Withdraw(), self.position, ref=message.id)
            raise
        self.seq = reply.seq
        if not reply.kind:
            self._began_ns = perf_counter_ns()
            return reply, None
        ending: r.Ending = r.decode(reply.kind, reply.line)  # type: ignore[assignment]
        if reply.verb == "recorded":
            virtual.reach(asked_at + ending.microseconds / 1e6)
        if (stopwatch := self.position.task.stopwatch) is not None:
            stopwatch.credit(self._category, ending.microseconds)
        return reply, ending

    def timing(self, by: int) -> None:
        """1 as the study starts to wait for the outside, and -1 as it stops."""
        if (stopwatch := self.position.task.stopwatch) is not None:
            stopwatch.change(self._category, by)

    def _ending(self, ending: r.Ending, payload: bytes) -> Message:
        ending.microseconds = (perf_counter_ns() - self._began_ns) // 1000
        return self.recorder.message(ending, self.position.task.id, payload, self.seq)

    async def end(self, ending: r.Ending, payload: bytes = b"") -> None:
        """Returns once the ending is on disk and the study may see it."""
        message = self._ending(ending, payload)
        try:
            await self._ask(message)
        except BaseException as error:
            if is_cancellation(error):
                self.recorder.post(r.Unseen(), self.position, ref=self.seq)
            raise

    def end_at_once(self, ending: r.Ending, payload: bytes = b"") -> None:
        """For an ending that the study doesn't wait for: it cancelled the call, or dropped it."""
        self.recorder.link.post(self._ending(ending, payload))

    def failure(self, error: BaseException, *, unsent: bool = False) -> r.Failure:
        if is_cancellation(error) or isinstance(error, GeneratorExit):
            return r.Failure(cancelled=True)
        return r.Failure(unsent=unsent, error=errors.capture(error))

    async def await_cancellation(self, ending: r.Ending) -> NoReturn:
        """The study cancelled this call when it was recorded, and has to again."""
        end_turn()
        if not self._blocking:
            with at(MUTED):
                await virtual.real_sleep(ending.microseconds / 1e6 + CANCEL_PATIENCE_S)
        self.leave_record("The study cancelled this call when it was recorded, and now waits for its end.")

    def leave_record(self, text: str) -> NoReturn:
        self.recorder.give_up("difference", text, self.position, self.seq or None)
