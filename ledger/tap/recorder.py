"""This process's side of the recorder: what every part of the tap sends its records through."""

import os
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, Literal, NoReturn, TypeVar, cast

from ledger.credentials import Secrets
from ledger.exceptions import Stopped
from ledger.state import records as r
from ledger.tap import loops
from ledger.tap.link import Link
from ledger.tap.position import Position, here
from ledger.tap.stopwatch import RECORDER
from ledger.text import storable
from ledger.wire import messages as m
from ledger.wire.config import Config
from ledger.wire.replies import Ok, RecordedValue, Refused, Reply

R = TypeVar("R", bound=Reply)


class Recorder:
    def __init__(self, config: Config, socket_path: str) -> None:
        self.config, self._socket_path = config, socket_path
        self.secrets = Secrets(os.environ, rules=config.rules)
        self.secrets.command(sys.orig_argv)
        self.link = Link(socket_path, self._pack)
        self.buffers: list[Callable[[], None]] = []
        """Functions that send what a part of the tap has held back. `drain` calls them."""
        self.on_step: Callable[[], None] | None = None
        self.on_stored: Callable[[bytes], None] | None = None
        """Called with everything that leaves for the ledger, once its credentials are removed."""
        self.on_action: Callable[[int], None] | None = None
        """Hears the seq of each action's return that is answered from the record."""
        self.restarts_passed = 0
        self._moved = config.root != config.project
        self._root, self._project = config.root.encode(), config.project.encode()

    def reconnect(self) -> None:
        self.link.abandon()
        self.link = Link(self._socket_path, self._pack)

    def clean(self, data: bytes) -> bytes:
        """The data without credentials, and with paths as they were when the study was recorded."""
        data = self.secrets.scrub(data)
        if self.on_stored is not None:
            self.on_stored(data)
        if not self._moved:
            return data
        data = data.replace(self._root, self._project)
        return data.replace(self.config.mirror.encode(), b"") if self.config.mirror else data

    def line(self, record: r.Record) -> bytes:
        """The record as it may be stored."""
        if self.on_step is not None and isinstance(record, r.Step):
            self.on_step()
        return self.clean(r.encode(record))

    def _pack(self, readings: list[tuple[Position, str, Any]]) -> list[m.Message[Reply]]:
        tapes: dict[tuple[int | None, str, str], list[Any]] = {}
        for position, name, value in readings:
            tapes.setdefault((position.task.id, position.lane, name), []).append(value)
        return [
            m.Note(task=task, kind="ambient", line=self.line(r.Ambient(lane=lane, name=name, values=values)))
            for (task, lane, name), values in tapes.items()
        ]

    def send(self, message: m.Message[Reply], position: Position) -> None:
        """Sends a message that wants no reply."""
        message.task, stopwatch = position.task.id, position.task.stopwatch
        if stopwatch is not None:
            stopwatch.change(RECORDER, 1)
        self.link.post(message)
        if stopwatch is not None:
            stopwatch.change(RECORDER, -1)

    def note(self, record: r.Record, task: int | None = None) -> None:
        """Records an event that is no step of the study, such as a variable or printed text."""
        self.link.post(m.Note(task=task, kind=record.kind, line=self.line(record)))

    def post(self, step: r.Step, position: Position) -> None:
        """States a fact, a score or an abstention, without waiting for the answer."""
        self.send(m.Statement(kind=step.kind, line=self.line(step)), position)

    def state(self, step: r.Step, position: Position, payload: bytes = b"") -> Ok | RecordedValue:
        message = m.Statement(kind=step.kind, line=self.line(step), payload=payload and self.clean(payload))
        return self.ask(message, position)

    def ask(self, message: m.Message[R], position: Position, category: int = RECORDER) -> R:
        """Sends a message and waits for the reply. Raises Stopped if the runner refuses it."""
        message.task, stopwatch = position.task.id, position.task.stopwatch
        if loops.running() is not None:
            message.waiting = m.BLOCKS_LOOP
        if stopwatch is not None:
            stopwatch.change(category, 1)
        try:
            return self._obey(message, self.link.ask(message, position.lane))
        except Stopped as stop:
            if message.waiting == m.BLOCKS_LOOP and stop.ends == "run" and loops.of_asyncio():
                self._hide_until_drained(position)
            raise
        finally:
            if stopwatch is not None:
                stopwatch.change(category, -1)

    def _hide_until_drained(self, position: Position) -> None:
        """Keeps the stop from whatever awaits this asyncio task until the other calls in flight have ended.

        The waiter, such as `gather`, would otherwise cancel them.
        """
        task = sys.modules["asyncio"].current_task()
        listeners = list(getattr(task, "_callbacks", None) or ())
        for listener, _ in listeners:
            task.remove_done_callback(listener)

        def tell(_: Reply) -> None:
            for listener, context in listeners:
                task.add_done_callback(listener, context=context)

        if listeners:
            self.link.ask_on(task.get_loop(), m.AwaitStop(task=position.task.id, lane=position.lane), tell)

    async def ask_async(self, message: m.Message[R], position: Position, loop: Any = None) -> R:
        if (loop := loop or loops.running()) is None:  # one that we don't know, which then has to wait
            return self.ask(message, position)
        message.task, message.waiting, stopwatch = position.task.id, m.AWAITS, position.task.stopwatch
        if stopwatch is not None:
            stopwatch.change(RECORDER, 1)
        try:
            ask = partial(self.link.ask_on, loop, message, lane=position.lane)
            return self._obey(message, await loops.await_callback(loop, ask))
        finally:
            if stopwatch is not None:
                stopwatch.change(RECORDER, -1)

    def _obey(self, message: m.Message[R], reply: Reply) -> R:
        if isinstance(reply, Refused):
            self.link.drop_prefetched()
            if reply.ends != "call":
                self.drain()  # the runner may end this process at any moment now
            raise Stopped(reply.message, reply.ends)
        return cast(R, reply)

    def _clean_text(self, text: str) -> str:
        return self.clean(storable(text).encode()).decode(errors="replace")

    def remark(self, topic: m.Topic, text: str) -> None:
        self.send(m.Remark(topic=topic, text=self._clean_text(text)), here())

    def misused(self, text: str) -> None:
        """The study is ending because it misused the API."""
        self.send(m.GiveUp(why="error", text=self._clean_text(text)), here())

    def give_up(
        self, why: Literal["difference", "error"], text: str, position: Position, call: int | None = None
    ) -> NoReturn:
        """Reports a difference from the record, or an error, that the study can't go on from. Raises Stopped."""
        self.ask(m.GiveUp(why=why, text=self._clean_text(text), call=call), position)
        raise Stopped(text)

    def drain(self) -> None:
        """Sends everything that is held back."""
        for send in self.buffers:
            send()
        self.link.flush(last=True)
        with suppress(Exception):
            sys.stdout.flush()


active: Recorder | None = None
"""This process's recorder, or None outside `ledger run` and `replay`."""


def stamp(position: Position) -> dict[str, Any]:
    """The fields that say where a step was taken."""
    return {"lane": position.lane, "born": position.born, "within": position.within}
