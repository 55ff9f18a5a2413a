"""The two things that the engine times: a study that has stalled, and one that doesn't end after its stop.

Neither goes by the wall clock, which would take a slow machine for a stuck study. They go by how long the study
has been idle, as the runner samples it.
"""

from ledger.engine.effects import Sample
from ledger.engine.inputs import Sampled
from ledger.engine.outbox import Outbox

SAMPLE_US = 50_000
SLOWDOWN = 20
MIN_SPIN_S = 30.0
"""A study that spins is never idle. It has stalled once it has used this much processor time in silence, and
`SLOWDOWN` times the longest pause in its record."""

GRACE_S = 1.5
"""How long a stopped study may be idle before it is ended. Pools swallow `Stopped`, or hang on it."""
MAX_GRACE_US = 10_000_000


class Silence:
    """The time since the study last made progress."""

    def __init__(self, out: Outbox) -> None:
        self._out = out
        self._since = self._asked = 0
        self._first_cpu_s: float | None = None
        self.idle_s = self.cpu_s = 0.0

    def end(self) -> None:
        self._since = self._asked = self._out.now
        self._first_cpu_s, self.idle_s, self.cpu_s = None, 0.0, 0.0

    def spins(self) -> None:
        """The study isn't idle, though it has made no progress."""
        self._since, self.idle_s = self._out.now, 0.0

    def sampled(self, sample: Sampled) -> None:
        if self._first_cpu_s is None:
            self._first_cpu_s = sample.cpu_s
        self.idle_s = min(sample.idle_s, abs(self._out.now - self._since) / 1e6)
        self.cpu_s = sample.cpu_s - self._first_cpu_s

    def has_stalled(self, patience_s: float, longest_gap_s: float) -> bool:
        return self.idle_s >= patience_s or self.cpu_s >= MIN_SPIN_S + SLOWDOWN * longest_gap_s

    def measure(self) -> int:
        """Asks for a sample if one is due. Returns when the next one is."""
        out = self._out
        interval = max(SAMPLE_US, round(self.idle_s * 1e6 / 4))
        if abs(out.now - self._asked) >= interval:
            self._asked = out.now
            out.after_commit.append(Sample())
        return self._asked + interval
