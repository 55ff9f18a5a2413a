"""Reading a stream to its end on behalf of a study that has left it unread.

Under a ceiling, a request may wait for a stream whose reader is waiting for that request. The runner then has the
request's thread read the stream into memory, where its own reader finds it later.
"""

import sys
import time
from collections.abc import Iterable
from contextlib import suppress
from typing import Any, Protocol

from ledger.exceptions import Stopped
from ledger.tap import loops
from ledger.tap.position import MUTED, at

_POLL_S = 0.01


class Readers:
    """Keeps a reply's own reader and a stand-in apart. Each sets its flag before it looks at the other's."""

    __slots__ = ("_left_alone", "_own", "_stand_in", "loop")

    def __init__(self, *, blocking: bool) -> None:
        self.loop: Any = None if blocking else loops.running()
        self._own = self._stand_in = self._left_alone = False

    async def own_begins(self) -> None:
        self._own, self._left_alone = True, False
        try:
            while self._stand_in:
                with at(MUTED):
                    time.sleep(_POLL_S) if self.loop is None else await loops.real_sleep(_POLL_S)
        except BaseException:
            self._own = False
            raise

    def own_ends(self) -> None:
        self._own = False

    def stand_in_begins(self) -> bool:
        """True only if the study hasn't touched the reply since the last time that this was asked."""
        if self._stand_in:
            return False
        self._stand_in = True
        self._stand_in = may_begin = self._left_alone and not self._own
        self._left_alone = not self._own
        return may_begin

    def stand_in_ends(self) -> None:
        self._stand_in = False


class LiveReply(Protocol):
    readers: Readers

    async def receive_the_rest(self) -> None: ...


async def finish(replies: Iterable[LiveReply]) -> None:
    """Finishes the replies that nobody is reading. One on an asyncio loop gets a task of its own there."""
    for reply in list(replies):
        loop = reply.readers.loop
        if loop is None:
            if reply.readers.stand_in_begins():
                await _read(reply)
        elif hasattr(loop, "create_task") and not loop.is_closed() and reply.readers.stand_in_begins():
            with at(MUTED):
                sys.modules["asyncio"].run_coroutine_threadsafe(_read(reply), loop)


async def _read(reply: LiveReply) -> None:
    try:
        with suppress(Stopped):  # its own reader gets that
            await reply.receive_the_rest()
    finally:
        reply.readers.stand_in_ends()
