"""A replay's clock, for libraries: real time, plus the waits that the replay skipped."""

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
