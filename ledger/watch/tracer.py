"""The watch's own process. It traces the study's processes, and reports their accesses to the runner.

A thread that is about to change a file stays stopped until the runner has saved the original. The others go on
meanwhile. The tracer lives until the last traced process ends, because a filtered call fails without a tracer.
"""

import fcntl
import marshal
import os
import signal
import socket
from contextlib import suppress

from ledger.watch import kernel, marks
from ledger.watch.access import FIRST_PROGRAM, STUDY
from ledger.watch.calls import Calls, inode_of
from ledger.watch.sieve import Sieve

AWAITED_READS = 1000
"""The runner seals this many files before the study reads them, and the rest while it does.

That is safe, since a later change to one of them waits its turn behind the read."""

_ALL_THREADS = 0x40000000
_STARTED, _FILTERED, _STOPPED = (1, 2, 3), 7, 128  # ptrace's events
_IN_CALL = signal.SIGTRAP | 0x80
_JOB_CONTROL = (signal.SIGSTOP, signal.SIGTSTP, signal.SIGTTIN, signal.SIGTTOU)
_WAKERS = {signal.SIGCHLD, signal.SIGIO}


class Tracer:
    def __init__(self, runner: socket.socket, root: str) -> None:
        self._runner, self._ptrace = runner, kernel.Ptrace()
        self._sieve = Sieve(root)
        self._readers = Calls(self._ptrace, self._sieve).readers
        numbers = kernel.MACHINE.calls if kernel.MACHINE else {}
        self._mark, self._stats = numbers.get("getsid"), {numbers.get(name) for name in kernel.STATS}
        self._reported: dict[tuple[str, int], set[str]] = {}
        self._reads = 0
        self._first = 0
        """The process that the runner started. The runner waits for its `exec`, and so can't answer that."""
        self._held: set[int] = set()
        self._makes: set[int] = set()
        self._finished = self._abandoned = False
        self._owners: dict[int, int] = {}
        """By thread, the action that started its process. Every thread that has begun has an entry."""
        self._cells: dict[int, int] = {}
        """By thread, the address at which it says whom it works for. `_lasting` has what it said last."""
        self._lasting: dict[int, int] = {}
        self._next: dict[int, int] = {}
        self._sockets: dict[int, int] = {}
        """By thread, the inode of the socket that the tap last accounted for. A signal can restart its `connect`."""
        self._unborn: set[int] = set()
        """New threads that stopped before their parent said that it had started them."""

    def serve(self) -> None:
        """Traces each process that asks, with all that it starts."""
        while not (self._finished or self._abandoned) and (request := self._runner.recv(64)):
            if not isinstance(pid := marshal.loads(request), int):
                continue  # an answer for a thread that has been killed
            try:
                self._ptrace.seize(pid)
                self._owners[pid], self._first = STUDY, pid
            except OSError:
                pass
            for _ in ("the process", "its parent"):
                self._runner.send(b"+" if pid in self._owners else b"-")
            self._trace()

    def _trace(self) -> None:
        with suppress(ChildProcessError):
            while True:
                if self._held:
                    self._hear()
                tid, status = os.waitpid(-1, _ALL_THREADS | (os.WNOHANG if self._held else 0))
                if not tid:
                    signal.sigwait(_WAKERS)
                elif status & 0xFF == 0x7F:
                    self._stopped(tid, status >> 8 & 0xFF, status >> 16)
                else:
                    self._ended(tid)

    def _resume(self, tid: int, number: int = 0) -> None:
        self._ptrace.resume(kernel.SYSCALL if tid in self._makes else kernel.CONT, tid, number)

    def _stopped(self, tid: int, number: int, event: int) -> None:
        if event == _FILTERED or number == _IN_CALL:
            try:
                held = not self._finished and self._call(tid, filtered=event == _FILTERED)
            except (OSError, ValueError):  # the thread was killed, or the call's arguments will make it fail
                held = False
            if not held:
                self._resume(tid)
        elif event in _STARTED:
            with suppress(OSError):
                self._started(tid, self._ptrace.child(tid), process=event != 3)
            self._resume(tid)
        elif event != _STOPPED:
            self._resume(tid, number)  # a signal on its way to the thread
        elif number in _JOB_CONTROL:
            self._ptrace.resume(kernel.LISTEN, tid)  # it stays stopped until SIGCONT, as it would untraced
        elif tid in self._owners:
            self._resume(tid)
        else:
            self._unborn.add(tid)

    def _started(self, parent: int, child: int, *, process: bool) -> None:
        self._owners[child] = self._owner(parent) if process else self._owners.get(parent, STUDY)
        if child in self._unborn:
            self._unborn.remove(child)
            self._resume(child)

    def _ended(self, tid: int) -> None:
        for table in (self._owners, self._cells, self._lasting, self._next, self._sockets):
            table.pop(tid, None)
        for threads in (self._held, self._makes, self._unborn):
            threads.discard(tid)
        for child in list(self._unborn):  # this may have been its parent, killed before it could say so
            self._started(tid, child, process=True)

    def _owner(self, tid: int) -> int:
        if tid in self._cells:
            with suppress(OSError):
                if (owner := marks.owner_in(self._ptrace.read(tid, self._cells[tid], marks.CELL.size))) is not None:
                    self._lasting[tid] = owner
        return self._next.pop(tid, STUDY) or self._lasting.get(tid) or self._owners.get(tid, STUDY)

    def _note_mark(self, tid: int, kind: int, number: int, address: int) -> None:
        if kind == marks.NEXT_OWNER:
            self._next[tid] = number
        elif kind == marks.SOCKET:
            self._sockets[tid] = inode_of(tid, number)
        else:
            self._cells[tid] = address

    def _call(self, tid: int, *, filtered: bool) -> bool:
        """Reports the call at which a thread is stopped. True if the thread has to wait for the runner."""
        stage, number, *arguments = self._ptrace.call(tid)
        if not filtered and (stage == 2 or number not in self._stats):
            return False
        if number == self._mark:
            self._note_mark(tid, *marks.read(arguments[0]), arguments[1])
            return False
        owner, reader = self._owner(tid), self._readers.get(number)
        if reader is None or (seen := reader(tid, *arguments)) is None:
            return False
        use, path, other = seen
        if use == "connect" and self._sockets.get(tid) == inode_of(tid, arguments[0]):
            return False
        if use == "mode" and owner < FIRST_PROGRAM:
            return False
        if owner < FIRST_PROGRAM and use not in ("temporary", "move", "connect", "run") and self._sieve.private(path):
            return False
        if use == "run":
            self._follow_if_make(tid, path)
        elif use in ("read", "look", "write", "update", "append"):
            reported = self._reported.setdefault((use, owner), set())
            if path in reported or not os.access(
                os.path.dirname(path) if use in ("write", "update", "append") else path, os.F_OK
            ):
                return False
            reported.add(path)
        self._reads += use == "read"
        awaited = use != "temporary" and (use != "read" or self._reads <= AWAITED_READS)
        awaited = awaited and (use != "run" or tid != self._first)
        try:
            self._runner.send(marshal.dumps((awaited, use, path, other, owner, tid)))
        except OSError:
            self._hear()
            if use not in ("read", "look", "run"):
                self._release_unanswered(tid)
            return False
        if awaited:
            self._held.add(tid)
        return awaited

    def _follow_if_make(self, tid: int, program: str) -> None:
        """What `make` does depends on the times of files that it never opens, so looking at one counts as a read."""
        if os.path.basename(program) in ("make", "gmake"):
            self._makes.add(tid)
        else:
            self._makes.discard(tid)

    def _hear(self) -> None:
        """Takes the runner's answers. Each is a thread and an error for its call. Thread 0 ends the watch."""
        while not (self._finished or self._abandoned):
            try:
                answer = self._runner.recv(64, socket.MSG_DONTWAIT)
            except BlockingIOError:
                return
            except ConnectionResetError:  # it left reports unread, and its last answers are still to come
                continue
            tid, errno = marshal.loads(answer) if answer else (0, 0)
            if not tid:
                self._finished, self._abandoned = bool(answer), not answer
            elif tid in self._held:
                self._held.remove(tid)
                with suppress(OSError):
                    if errno:
                        self._ptrace.fail(tid, errno)
                self._resume(tid)
        while self._held:
            self._release_unanswered(tid := self._held.pop())
            self._resume(tid)

    def _release_unanswered(self, tid: int) -> None:
        """If the runner died, nothing can save an original any more, so the study mustn't go on."""
        if self._abandoned:
            with suppress(OSError):
                os.kill(tid, signal.SIGKILL)


def main(runner: socket.socket, root: str) -> None:
    """Runs in a fork of the runner. It shares no terminal, signal or file with the study."""
    os.setsid()
    os.chdir("/")
    signal.set_wakeup_fd(-1)
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT):
        signal.signal(number, signal.SIG_IGN)
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    os.closerange(0, runner.fileno())
    os.closerange(runner.fileno() + 1, 1 << 20)
    signal.pthread_sigmask(signal.SIG_SETMASK, _WAKERS)
    fcntl.fcntl(runner, fcntl.F_SETOWN, os.getpid())
    fcntl.fcntl(runner, fcntl.F_SETFL, os.O_ASYNC)
    Tracer(runner, root).serve()
