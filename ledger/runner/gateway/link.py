"""The gateway's connection to the runner."""

import socket
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from ledger.tap.link import Link
from ledger.wire.messages import Message
from ledger.wire.replies import AnyReply


class _AtOnce:
    """Stands in for the event loop, which is the very thread that reads."""

    def call_soon_threadsafe(self, callback: Callable[..., None], *arguments: Any) -> None:
        callback(*arguments)

    call_soon = call_soon_threadsafe


class LoopLink(Link):
    """The gateway's one event loop reads the replies itself. A tap needs a thread for that, which costs time."""

    def ask_on(
        self, loop: Any, message: Message[Any], callback: Callable[[AnyReply], None], lane: str | None = None
    ) -> None:
        if not self._has_thread:
            self._has_thread = True
            loop.add_reader(self._connection(), self._read_if_any)
        super().ask_on(_AtOnce(), message, callback, lane)

    def _read_if_any(self) -> None:
        with suppress(BlockingIOError):  # a blocking question may have read it meanwhile
            with suppress(ConnectionError):
                self._connection().recv(1, socket.MSG_PEEK | socket.MSG_DONTWAIT)
            self._read()

    def _on_loop(self, loop: Any, callback: Callable[[AnyReply], None], reply: AnyReply) -> None:
        callback(reply)
