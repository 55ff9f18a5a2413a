"""This process's side of the recorder: what every part of the tap sends its records through."""

import os
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NoReturn

from ledger.credentials import Secrets
from ledger.exceptions import Stopped
from ledger.state import records as r
from ledger.tap.link import Link
from ledger.tap.position import Position, here
from ledger.tap.stopwatch import RECORDER
from ledger.text import storable
from ledger.wire.config import Config
from ledger.wire.messages import AWAITS, BLOCKS, Message, Remark, Reply, Wait


class Recorder:
    def __init__(self, config: Config, socket_path: str) -> None:
        self.config, self._socket_path = config, socket_path
        self.secrets = Secrets(os.environ, rules=config.rules)
        self.secrets.command(sys.orig_argv)
        self.link = Link(socket_path, self._pack)
        self.buffers: list[Callable[[], None]] = []
        """Each sends what a part of the tap has held back."""
        self.on_step: Callable[[], None] | None = None
        self.on_stored: Callable[[bytes], None] | None = None
        """Is shown all that leaves for the ledger, once its credentials are removed."""
        self.restarts_passed = 0
        self._moved = config.root != config.project
        self._root, self._project = config.root.encode(), config.project.encode()

    def reconnect(self) -> None:
        self.link.abandon()
        self.link = Link(self._socket_path, self._pack)

    def clean(self, data: bytes) -> bytes:
        """Without credentials, and with paths as they were recorded."""
        data = self.secrets.scrub(data)
        if self.on_stored is not None:
            self.on_stored(data)
        if not self._moved:
            return data
        data = data.replace(self._root, self._project)
        return data.replace(self.config.mirror.encode(), b"") if self.config.mirror else data

    def message(
        self,
        record: r.Record,
        task: int | None,
        payload: bytes = b"",
        ref: int | None = None,
        extra: Any = None,
    ) -> Message:
        if self.on_step is not None and isinstance(record, r.Step):
            self.on_step()
        if payload and not isinstance(record, r.Ending):
            payload = self.clean(payload)
        return Message(0, task, record.kind, self.clean(r.encode(record)), payload, ref, extra)

    def _pack(self, readings: list[tuple[Position, str, Any]]) -> list[Message]:
        tapes: dict[tuple[int | None, str, str], list[Any]] = {}
        for position, name, value in readings:
            tapes.setdefault((position.task.id, position.lane, name), []).append(value)
        return [
            self.message(r.Ambient(lane=lane, name=name, values=values), task)
            for (task, lane, name), values in tapes.items()
        ]

    def post(self, record: r.Record, position: Position, payload: bytes = b"", ref: int | None = None) -> None:
        stopwatch = position.task.stopwatch
        if stopwatch is not None:
            stopwatch.change(RECORDER, 1)
        self.link.post(self.message(record, position.task.id, payload, ref))
        if stopwatch is not None:
            stopwatch.change(RECORDER, -1)

    def ask(self, message: Message, position: Position, category: int = RECORDER) -> Reply:
        """Raises Stopped if the runner says so."""
        message.id = self.link.next_id()
        if (loops := sys.modules.get("_asyncio")) is not None and loops._get_running_loop() is not None:
            message.on_loop = BLOCKS
        stopwatch = position.task.stopwatch
        if stopwatch is not None:
            stopwatch.change(category, 1)
        try:
            return self._obey(self.link.ask(message))
        except Stopped as stop:
            if message.on_loop and stop.ends == "run":
                self._hide_until_drained(position)
            raise
        finally:
            if stopwatch is not None:
                stopwatch.change(category, -1)

    def _hide_until_drained(self, position: Position) -> None:
        """Whatever awaits this asyncio task would cancel the other calls in flight, so it hears of the stop later."""
        task = sys.modules["asyncio"].current_task()
        listeners = list(getattr(task, "_callbacks", None) or ())
        for listener, _ in listeners:
            task.remove_done_callback(listener)

        def tell(_: Reply) -> None:
            for listener, context in listeners:
                task.add_done_callback(listener, context=context)

        if listeners:
            message = self.message(Wait(lane=position.lane, site="", blocking=False), position.task.id)
            message.id = self.link.next_id()
            self.link.ask_on(task.get_loop(), message, tell)

    async def ask_async(self, message: Message, position: Position) -> Reply:
        loop = sys.modules["asyncio"].get_running_loop()
        future = loop.create_future()
        message.id, message.on_loop = self.link.next_id(), AWAITS
        stopwatch = position.task.stopwatch
        if stopwatch is not None:
            stopwatch.change(RECORDER, 1)
        try:
            self.link.ask_on(loop, message, lambda reply: future.done() or future.set_result(reply))
            return self._obey(await future)
        finally:
            if stopwatch is not None:
                stopwatch.change(RECORDER, -1)

    def step(self, record: r.Record, position: Position, payload: bytes = b"", extra: Any = None) -> Reply:
        return self.ask(self.message(record, position.task.id, payload, None, extra), position)

    def _obey(self, reply: Reply) -> Reply:
        if reply.verb == "stop" and reply.value[1] != "call":
            self.drain()  # the runner may end this process at any moment now
            raise Stopped(*reply.value)
        return reply

    def remark(self, topic: Any, text: str) -> None:
        self.post(Remark(topic=topic, text=storable(text)), here())

    def give_up(self, topic: Any, text: str, position: Position, ref: int | None = None) -> NoReturn:
        """Reports a "difference" or an "error" that the study can't go on from."""
        self.ask(self.message(Remark(topic=topic, text=storable(text)), position.task.id, ref=ref), position)
        raise Stopped(text)

    def drain(self) -> None:
        """Sends everything that is held back."""
        for send in self.buffers:
            send()
        self.link.flush(last=True)
        with suppress(Exception):
            sys.stdout.flush()


active: Recorder | None = None
"""None outside `ledger run`."""


def stamp(position: Position) -> dict[str, Any]:
    """The fields that say where a step was taken."""
    return {"lane": position.lane, "born": position.born, "within": position.within}
