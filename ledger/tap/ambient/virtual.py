"""A replay's clock, for libraries: real time, plus the waits that the replay skipped."""

import sys
from time import monotonic

enabled = False
skew_s = 0.0


def now() -> float:
    return monotonic() + skew_s


def reach(time: float) -> None:
    """Moves the clock forward to `time`, if it isn't there yet."""
    global skew_s
    if enabled:
        skew_s = max(skew_s, time - monotonic())


async def real_sleep(seconds: float) -> None:
    end = monotonic() + seconds
    while (left := end - monotonic()) > 0:
        await sys.modules["asyncio"].sleep(left)
