"""Telling a study that is slow from one that is stuck, by asking the kernel what its threads are doing.

A thread that waits for a processor is busy, however long it waits. Without `/proc`, every study counts as idle.
"""

import posix
from _thread import get_native_id
from time import monotonic

SLOWDOWN = 20
"""A study that spins is never idle. It is taken as stuck once it has been this many times slower than expected."""
_MIN_SPIN_S = 30
_BUSY_STATES = (b"R", b"D")  # running or waiting to run; waiting for the disk
_TICK_S = 1 / posix.sysconf("SC_CLK_TCK")
_BUSY_SHARE = 0.4
"""A study that used this share of a processor since the last sample is busy, wherever the sample finds it."""


class Activity:
    """Follows the process `pid`, and with `descendants` all that it has started. The calling thread doesn't count.

    `idle_s` grows while the study is idle, and shrinks while it is busy. `cpu_s` is the processor time that the
    study has used between the samples.
    """

    def __init__(self, pid: int, *, descendants: bool = False) -> None:
        self._pid, self._descendants = pid, descendants
        self._parents: dict[int, int] = {}
        self._ticks = self._read_ticks()
        self._sampled = monotonic()
        self.idle_s = self.cpu_s = 0.0
        self.was_busy = False

    def sample(self) -> None:
        before, self._ticks, now = self._ticks, self._read_ticks(), monotonic()
        elapsed_s, self._sampled = now - self._sampled, now
        used_s = sum(max(0, ticks - before.get(pid, 0)) for pid, ticks in self._ticks.items()) * _TICK_S
        self.cpu_s += used_s
        busy = used_s > _BUSY_SHARE * elapsed_s or any(map(_has_busy_thread, self._ticks))
        self.was_busy |= busy
        self.idle_s = max(0.0, self.idle_s - elapsed_s) if busy else self.idle_s + elapsed_s

    def _read_ticks(self) -> dict[int, int]:
        """By process, the processor time that it has used."""
        pids = [self._pid]
        if self._descendants:
            known = self._parents
            self._parents = {pid: known.get(pid) or _parent(pid) for pid in _numbered("/proc")}
            children: dict[int, list[int]] = {}
            for pid, parent in self._parents.items():
                children.setdefault(parent, []).append(pid)
            for pid in pids:
                pids += children.pop(pid, ())
        return {pid: int(fields[11]) + int(fields[12]) for pid in pids if (fields := _status(f"/proc/{pid}"))}


class Patience:
    """A time limit for this process that runs only while its other threads are idle, or else much more slowly.

    With `family_of`, that process and all that it has started have to be idle.
    """

    def __init__(self, seconds: float, *, family_of: int = 0) -> None:
        self._seconds, self._process = seconds, Activity(family_of or posix.getpid(), descendants=bool(family_of))

    @property
    def was_busy(self) -> bool:
        return self._process.was_busy

    def is_up(self) -> bool:
        self._process.sample()
        return self._process.idle_s >= self._seconds or self._process.cpu_s >= _MIN_SPIN_S + SLOWDOWN * self._seconds


def _has_busy_thread(pid: int) -> bool:
    own, folder = get_native_id(), f"/proc/{pid}/task"
    others = (_status(f"{folder}/{thread}") for thread in _numbered(folder) if thread != own)
    return any(fields[0] in _BUSY_STATES for fields in others if fields)


def _parent(pid: int) -> int:
    return int(fields[1]) if (fields := _status(f"/proc/{pid}")) else 0


def _numbered(folder: str) -> list[int]:
    try:
        return [int(name) for name in posix.listdir(folder) if name.isdecimal()]
    except OSError:
        return []


def _status(folder: str) -> list[bytes]:
    """The fields of proc_pid_stat(5) from the state on. There are none if the process is gone."""
    try:
        fd = posix.open(f"{folder}/stat", posix.O_RDONLY)
        try:
            return posix.read(fd, 1024).rpartition(b")")[2].split()
        finally:
            posix.close(fd)
    except OSError:
        return []
