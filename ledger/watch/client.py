"""The runner's side of the watch: starting the tracer, and answering its reports."""

import gc
import marshal
import os
import re
import socket
import sys
from collections.abc import Callable
from contextlib import closing, suppress

from ledger.watch.access import Access
from seals.errors import Unusable

VARIABLE = "SEALTRAIL_WATCH"
_BATCH = 256

Handler = Callable[[Access], int | None]
"""Called before the access happens. It may return an errno, with which the access then fails, or `LATER`."""
LATER = -1
"""The access waits until the handler calls `Watch.answer`."""


def possible() -> bool:
    """Is a watch wanted, and worth trying? It needs Linux 5.3, and a process that nothing else traces."""
    setting = os.environ.get(VARIABLE, "").lower()
    if setting not in ("", "on", "off"):
        raise Unusable(f"{VARIABLE} is {setting!r}. Set it to `off` or `on`, or leave it unset.")
    if setting == "off" or sys.platform != "linux":
        return False
    version = tuple(map(int, re.findall(r"\d+", os.uname().release)[:2]))
    known = os.uname().machine in ("x86_64", "aarch64") and sys.maxsize > 2**32
    return known and version >= (5, 3) and b"TracerPid:\t0\n" in _read("/proc/self/status")


def available() -> bool:
    """Would a study that started now be watched?"""
    if not possible():
        return False
    with closing(Watch("/")) as watch:
        return watch.active


def _read(path: str) -> bytes:
    try:
        with open(path, "rb") as file:
            return file.read()
    except OSError:
        return b""


class Watch:
    """A tracer that waits for a process to `enter`."""

    def __init__(self, root: str) -> None:
        from ledger.watch import tracer

        self._socket, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        theirs.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 4 << 20)
        self._tracer = os.fork()
        if not self._tracer:
            try:
                gc.disable()  # the runner's objects must not close the descriptors that they once had
                tracer.main(theirs, root)
            finally:
                os._exit(0)
        theirs.close()
        self._attached: bool | None = None

    def enter(self) -> None:
        """Puts a new process under the watch, between its `fork` and its `exec`. Its parent then calls `entered`."""
        from ledger.watch import kernel

        with suppress(OSError):  # this fails where there is no Yama, and isn't needed there
            kernel.allow_tracing_by(self._tracer)
        self._socket.send(marshal.dumps(os.getpid()))
        if self._socket.recv(1) == b"+":
            kernel.install_filter()

    def entered(self) -> bool:
        self._attached = self._socket.recv(1) == b"+"
        return self._attached

    @property
    def active(self) -> bool:
        """Does the kernel allow the watch? Until the study has started, a short-lived process finds out."""
        if self._attached is not None:
            return self._attached
        if not (trial := os.fork()):
            try:
                self.enter()
            finally:
                os._exit(0)
        os.waitpid(trial, 0)
        return self.entered()

    def fileno(self) -> int:
        return self._socket.fileno()

    def serve(self, handler: Handler) -> bool:
        """Handles a batch of the reports that are waiting. False if the tracer was killed, and the study with it."""
        for _ in range(_BATCH):
            try:
                report = self._socket.recv(20_000, socket.MSG_DONTWAIT)
            except BlockingIOError:
                break
            except ConnectionResetError:
                continue
            if not report:
                return False
            awaited, *fields = marshal.loads(report)
            access = Access(*fields)
            errno = handler(access)
            if awaited and errno != LATER:
                self.answer(access.thread, errno or 0)
        return True

    def answer(self, thread: int, errno: int) -> None:
        with suppress(OSError):
            self._socket.send(marshal.dumps((thread, errno)))

    def close(self) -> None:
        """A process that outlives the study goes on unwatched, and the tracer ends with it."""
        self.answer(0, 0)
        self._socket.close()
        with suppress(ChildProcessError):
            os.waitpid(self._tracer, os.WNOHANG)
