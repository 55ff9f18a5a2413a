"""Handing a program its replies one at a time, so that it sees them in the order in which they are recorded."""

import asyncio
from time import monotonic

from ledger.runner.gateway.callers import Caller

LIVE_DELAY_S = 0.25
"""The most that a live reply waits for a busy program. The order of replies that wait longer may not replay."""
REPLAY_PATIENCE_S = 2
_POLL_S = 0.001


class Turns:
    """The turns of one process. It has dealt with a reply when all of its threads are asleep again."""

    def __init__(self, caller: Caller, *, replay: bool) -> None:
        self._caller, self._replay = caller, replay
        self._queue = asyncio.Lock()
        self.handed_over = 0

    async def take(self, handed_over_at_start: int) -> None:
        """Returns when a reply may be written. One whose call began after the last reply has nothing to wait for."""
        deadline = monotonic() + LIVE_DELAY_S
        async with self._queue:
            if self._replay:
                deadline = monotonic() + REPLAY_PATIENCE_S
            while self.handed_over > handed_over_at_start and monotonic() < deadline and self._caller.is_busy():
                await asyncio.sleep(_POLL_S)
            self.handed_over += 1
