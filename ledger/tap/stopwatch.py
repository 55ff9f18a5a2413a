"""A task's wall time in exclusive categories."""

from _thread import allocate_lock
from time import perf_counter_ns

CATEGORIES = ("provider", "recall", "recorder", "actions", "rest")
"""Where a task's time can go. While it does several of these at once, the time counts for the first."""
PROVIDER, RECALL, RECORDER, ACTIONS, REST = range(5)


class Stopwatch:
    """Splits a task's wall time into categories. Its time also counts for the tasks around it."""

    def __init__(self, outer: "Stopwatch | None") -> None:
        self._outer = outer
        self._lock = allocate_lock()
        self._active = [0, 0, 0, 0, 1]
        self._spent_ns = [0] * 5
        self._current = REST
        self._since = perf_counter_ns()

    def change(self, category: int, by: int) -> None:
        """Notes that an activity of this category has begun (`by` is 1) or ended (-1)."""
        if self._lock.acquire(timeout=0.05):  # a signal handler may come back in here
            try:
                now, active = perf_counter_ns(), self._active
                self._spent_ns[self._current] += now - self._since
                self._since = now
                active[category] += by
                current = 0
                while active[current] <= 0:
                    current += 1
                self._current = current
            finally:
                self._lock.release()
        if self._outer is not None:
            self._outer.change(category, by)

    def credit(self, category: int, microseconds: int) -> None:
        """Adds the time that a call took when it was recorded, now that it is answered from the record."""
        self._spent_ns[category] += microseconds * 1000
        if self._outer is not None:
            self._outer.credit(category, microseconds)

    def microseconds(self) -> dict[str, int]:
        self.change(REST, 0)
        return {name: spent // 1000 for name, spent in zip(CATEGORIES, self._spent_ns, strict=True)}
