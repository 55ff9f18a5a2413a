"""Work for another core, done in a fork of this process.

A fork only ever reports success. If it fails in any way, the caller does the same work itself, and so meets the error
where it would have met it without a fork.
"""

import gc
import os
import sys
import threading
import warnings
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from typing import BinaryIO, TypeVar

_T = TypeVar("_T")

FROM_EVENTS = 10_000
"""With a shorter ledger, a fork saves too little."""

_PIPE_BYTES = 1 << 20
_allowed = False


class Unfinished(Exception):
    """A fork couldn't start, raised an error or was killed."""


def allow() -> None:
    """A command calls this. As a library, sealtrail never forks the program that imported it."""
    global _allowed
    _allowed = True


def worthwhile(events: int) -> bool:
    """Should work on this many events be shared? Another thread might hold a lock that the fork needs."""
    if not _allowed or events < FROM_EVENTS or sys.platform != "linux":
        return False
    return len(os.sched_getaffinity(0)) > 1 and threading.active_count() == 1


def ahead(produce: Callable[[], Iterable[_T]], events: int) -> Generator[_T, None, None]:
    """The items of `produce`, which must give the same ones each time. A fork makes them while the caller uses them."""
    done = 0
    if worthwhile(events):
        with suppress(Unfinished), forked(produce) as items:
            for item in items:
                yield item
                done += 1
            return
    yield from islice(produce(), done, None)


@contextmanager
def forked(produce: Callable[[], Iterable[_T]]) -> Iterator[Iterator[_T]]:
    """Starts `produce` in a fork, and gives its items in order. They end with Unfinished unless it came to its end.

    The fork must not use an SQLite connection of this process. It is killed when the block is left.
    """
    if sys.platform != "linux":
        raise Unfinished
    import fcntl
    import signal

    try:
        reading, writing = os.pipe()
    except OSError:
        raise Unfinished from None
    with open(reading, "rb") as items:
        with open(writing, "wb") as pipe:
            with suppress(OSError):
                fcntl.fcntl(writing, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)
            mask = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())  # the fork runs no handler of ours
            try:
                with warnings.catch_warnings(action="ignore"):  # of BLAKE3's idle threads, which no fork uses
                    pid = os.fork()
                if not pid:
                    try:
                        gc.disable()  # or it would close and delete what this process's garbage holds
                        items.close()
                        _send(produce(), pipe)
                    finally:
                        os._exit(0)
            except OSError:
                raise Unfinished from None
            finally:
                signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        try:
            yield _receive(items)
        finally:
            with suppress(ProcessLookupError, ChildProcessError):  # where SIGCHLD is ignored, it leaves no trace
                if not os.waitpid(pid, os.WNOHANG)[0]:
                    os.kill(pid, signal.SIGKILL)
                    os.waitpid(pid, 0)


def _send(items: Iterable[object], pipe: BinaryIO) -> None:
    """Each item goes in a list, and an empty list says that all went well."""
    import pickle

    pickler = pickle.Pickler(pipe, pickle.HIGHEST_PROTOCOL)
    pickler.fast = True  # it keeps no table of what it has sent
    for item in items:
        pickler.dump([item])
        pipe.flush()
    pickler.dump([])
    pipe.flush()


def _receive(pipe: BinaryIO) -> Iterator[_T]:
    import pickle

    try:
        while message := pickle.load(pipe):
            yield message.pop()
    except (EOFError, pickle.UnpicklingError):
        raise Unfinished from None
