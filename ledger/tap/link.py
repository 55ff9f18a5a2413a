"""One process's connection to the runner, shared by all of its threads and event loops."""

import _socket
import posix
from _queue import SimpleQueue
from _thread import RLock, allocate_lock, get_ident, start_new_thread
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from contextvars import Context
from itertools import count
from struct import pack
from typing import Any, NoReturn
from weakref import WeakKeyDictionary, WeakSet

from ledger.state.records import Overtaken
from ledger.state.records import encode as encode_record
from ledger.tap.signal_handlers import interruptibly, uninterrupted
from ledger.tap.turns import LoopQueue, Turn, Turns, end_turn, forget_in_child
from ledger.wire import messages as m
from ledger.wire.config import UNIX_PROTOCOL
from ledger.wire.frames import Frames, frame, reply_decoder
from ledger.wire.replies import AnyReply, Prefetched, Proceed, Recorded, Refused, Reply

MAX_BATCHED = 4096
_TOLD_AT_ONCE = 16

Message = m.Message[Reply]
_ENDS_A_TURN = (m.Intent, m.Ending, m.TimerFell, m.AwaitTimer, m.FarmOut)
"""These may wait for other lanes. Every other question is answered at once, so its thread keeps its turn."""
_MAY_BE_PREFETCHED = (m.Intent, m.AwaitTimer)


class _Waiter:
    __slots__ = ("queue", "reply", "thread", "turn")

    def __init__(self) -> None:
        self.queue: SimpleQueue[None] = SimpleQueue()
        self.thread = get_ident()
        self.reply: AnyReply | None = None
        self.turn: Turn | None = None


class Link:
    """The connection to the runner.

    Whichever thread or event loop is waiting for a reply reads for all of them. Once a loop waits that can't watch a
    socket for us, a thread of ours takes over.

    `pack` turns the items given to `batch` into messages. They are sent ahead of the next message.
    """

    def __init__(self, path: str, pack: Callable[[list[Any]], list[Message]]) -> None:
        self._path, self._pack = path, pack
        self._socket: _socket.socket | None = None
        self._outbox: deque[Any] = deque()
        self._sending, self._reading = RLock(), allocate_lock()
        self._is_sender: Callable[[], bool] = self._sending._is_owned  # type: ignore[attr-defined]
        self._reader = 0
        self._received: deque[bytes] = deque()
        self._frames = Frames()
        self._waiters: dict[int, _Waiter] = {}
        self._callbacks: dict[int, tuple[Any, Callable[[AnyReply], None]]] = {}
        self._queues: WeakKeyDictionary[Any, LoopQueue] = WeakKeyDictionary()
        self._turns = Turns(self._report)
        self._prefetched: tuple[object, Message | None, deque[Prefetched]] = None, None, deque()
        """The task, lane and thread that last asked in a replay, its question, and the replies sent ahead to it."""
        self._reading_loops: WeakSet[Any] = WeakSet()
        self._has_thread = False
        self._next_id = count(1).__next__
        self.last_seen = 0
        """The latest event that the study has been handed."""

    def abandon(self) -> None:
        """Closes a forked child's copy of the socket, which would keep its parent's connection alive."""
        if self._socket is not None:
            descriptor = self._socket.fileno()
            self._socket.close()  # first, since the parent shares each loop's selector, and has to stay in it
            for loop in self._reading_loops:
                loop.remove_reader(descriptor)
        forget_in_child()

    def batch(self, item: Any) -> None:
        self._outbox.append(item)
        if len(self._outbox) > MAX_BATCHED:
            self.flush()

    def post(self, message: Message, *, flush: bool = True) -> None:
        message.seen = self.last_seen
        self._outbox.append(frame(message))
        if flush:
            self.flush()

    def _report(self, overtaken: Overtaken) -> None:
        self.post(m.Note(kind=overtaken.kind, line=encode_record(overtaken)))

    @uninterrupted
    def flush(self, *, last: bool = False) -> None:
        """Sends what is in the outbox.

        If a send is under way, that one takes these messages too. Waiting for it could deadlock, because a finalizer
        may call this from inside that very send.
        """
        if self._is_sender():
            return
        outbox = self._outbox
        while outbox and (self._sending.acquire(timeout=5) if last else self._sending.acquire(False)):
            try:
                frames: list[bytearray] = []
                batched = []
                while outbox:
                    item = outbox.popleft()
                    if type(item) is not bytearray:
                        batched.append(item)
                    if batched and (type(item) is bytearray or not outbox):
                        frames += map(frame, self._pack(batched))
                        batched = []
                    if type(item) is bytearray:
                        frames.append(item)
                self._connection().sendall(frames[0] if len(frames) == 1 else b"".join(frames))
            except (ConnectionError, FileNotFoundError):
                _runner_lost()
            finally:
                self._sending.release()

    def _connection(self) -> _socket.socket:
        if self._socket is None:
            stream = _socket.socket(_socket.AF_UNIX, _socket.SOCK_STREAM, UNIX_PROTOCOL)
            stream.settimeout(None)
            stream.setsockopt(_socket.SOL_SOCKET, _socket.SO_SNDBUF, 1 << 20)
            stream.connect(self._path)
            self._socket = stream
        return self._socket

    def ask(self, message: Message, lane: str | None = None) -> AnyReply:
        """With the `lane` that asks, a replay may have the reply at hand."""
        waiter = _Waiter()
        if isinstance(message, _ENDS_A_TURN):
            end_turn()
        try:
            reply: AnyReply
            if lane is not None and (prefetched := self._take_prefetched(message, lane)) and prefetched.turn:
                reply, waiter.turn = prefetched, self._turns.add(prefetched.turn, waiter.thread)
            else:
                reply = self._exchange(message, waiter)
            if waiter.turn is not None:
                waiter.turn.take()
                self._handed_over(reply)
            return reply
        except BaseException:
            self.drop_prefetched()
            if waiter.turn is not None:
                waiter.turn.end()
            raise

    @uninterrupted
    def _exchange(self, message: Message, waiter: _Waiter) -> AnyReply:
        """Another thread reads on as soon as this one has its reply, since it may hold the turn that this one needs."""
        message.id = self._next_id()
        self._waiters[message.id] = waiter
        try:
            self.post(message)
            while self._socket is None:  # another thread is connecting
                self._await_connection()
            while waiter.reply is None:
                if self._reader == get_ident():
                    self._read_in_handler()
                elif self._reading.acquire(False):
                    self._lead(waiter)
                else:
                    interruptibly(waiter.queue.get)
            return waiter.reply
        finally:
            del self._waiters[message.id]
            self._pass_on_reading()

    def _pass_on_reading(self) -> None:
        if self._waiters and not self._reading.locked():
            for other in list(self._waiters.values()):
                if other.reply is None:
                    other.queue.put(None)
                    break

    def _take_prefetched(self, message: Message, lane: str) -> Prefetched | None:
        """If the reply was sent ahead, the runner is only told of the message.

        Waking it is slow, so it is told of several at once. No other lane waits for them before the last. If the study
        may skip that one, and then be killed, only those that it may also skip are held back.
        """
        if not isinstance(message, _MAY_BE_PREFETCHED) or not message.key:
            return None
        asker, (owner, _, replies) = (message.task, lane, get_ident()), self._prefetched
        if not (replies and owner == asker and replies[0].key == message.key and (turn := replies[0].turn)):
            self._prefetched = asker, message, deque()
            return None
        if isinstance(message, m.Intent):
            message.took = turn.seq
        reply = replies.popleft()
        self.post(message, flush=len(replies) % _TOLD_AT_ONCE == 0 or (reply.required and not replies[-1].required))
        return reply

    def drop_prefetched(self) -> None:
        self._prefetched = None, None, deque()

    def _await_connection(self) -> _socket.socket:
        with self._sending:
            connection = self._connection()
        self.flush()  # what was posted meanwhile is left to the lock's holder
        return connection

    def _lead(self, waiter: _Waiter) -> None:
        try:
            self._reader = get_ident()
            while waiter.reply is None:
                self._read()
        finally:
            self._reader = 0
            self._reading.release()

    @uninterrupted
    def ask_on(
        self, loop: Any, message: Message, callback: Callable[[AnyReply], None], lane: str | None = None
    ) -> None:
        """The loop runs `callback` with the reply. `lane` is as for `ask`."""
        if lane is None:
            self.drop_prefetched()
        elif prefetched := self._take_prefetched(message, lane):
            loop.call_soon(self._on_loop, loop, callback, prefetched)
            return
        message.id = self._next_id()
        self._callbacks[message.id] = loop, callback
        self.post(message)
        if not self._has_thread and loop not in self._reading_loops:
            self._start_reading(loop)

    def _start_reading(self, loop: Any) -> None:
        if hasattr(loop, "add_reader"):
            self._reading_loops.add(loop)
            connection = self._socket or self._await_connection()
            # In a context of its own, so that the callbacks aren't taken for part of the lane that asked first.
            Context().run(loop.add_reader, connection.fileno(), self._read_in_loop, loop)
        else:
            self._has_thread = True
            start_new_thread(self._read_for_good, ())

    @uninterrupted
    def _read_in_loop(self, loop: Any) -> None:
        if self._has_thread:
            loop.remove_reader(self._connection().fileno())
        elif self._reader == get_ident():
            self._read_in_handler(loop)
        elif self._reading.acquire(False):
            try:
                self._reader = get_ident()
                self._read(loop)
            finally:
                self._reader = 0
                self._reading.release()
                self._pass_on_reading()

    def _read_in_handler(self, in_loop: Any = None) -> None:
        """In a signal handler, inside this thread's own wait. That wait has to end soon, as this may take its reply."""
        self._deliver(in_loop)
        self._read(in_loop)
        self._limit_waiting(microseconds=1000)

    def _limit_waiting(self, microseconds: int) -> None:
        """For no limit, give 0. Python's own timeout wouldn't hold for a wait that has begun."""
        self._connection().setsockopt(_socket.SOL_SOCKET, _socket.SO_RCVTIMEO, pack("ll", 0, microseconds))

    def _read_for_good(self) -> None:
        self._await_connection()
        self._reading.acquire()
        while True:
            self._read()

    def _read(self, in_loop: Any = None) -> None:
        flags = 0 if in_loop is None else _socket.MSG_DONTWAIT
        try:
            # A signal handler may raise as soon as `recv` returns, so its bytes are stored with no Python in between.
            interruptibly(self._received.extend, map(self._connection().recv, [120_000], [flags]))
        except BlockingIOError:  # another reader has had it
            if in_loop is None:
                self._limit_waiting(microseconds=0)
        except ConnectionError:
            _runner_lost()
        finally:
            self._deliver(in_loop)

    def _deliver(self, in_loop: Any) -> None:
        """Hands each reply that has been received to whoever waits for it."""
        if not self._received:
            return
        for each in self._frames.feed(self._received.popleft() or _runner_lost()):
            reply = reply_decoder()(each)
            waiter = self._waiters.get(reply.id)
            if isinstance(reply, Prefetched):
                _, question, replies = self._prefetched
                if question is not None and question.id == reply.id:
                    replies.append(reply)
            elif waiter is not None:
                if isinstance(reply, Proceed | Recorded | Refused) and reply.turn is not None:
                    waiter.turn = self._turns.add(reply.turn, waiter.thread)
                waiter.reply = reply
                waiter.queue.put(None)
            elif reply.id in self._callbacks:
                loop, callback = self._callbacks.pop(reply.id)
                call_soon = loop.call_soon if loop is in_loop else loop.call_soon_threadsafe
                with suppress(RuntimeError):  # the loop is closed
                    call_soon(self._on_loop, loop, callback, reply)

    def _on_loop(self, loop: Any, callback: Callable[[AnyReply], None], reply: AnyReply) -> None:
        def hand_over() -> None:
            self._handed_over(reply)
            callback(reply)

        if isinstance(reply, Proceed | Recorded | Refused) and reply.turn is not None:
            self._queues.setdefault(loop, LoopQueue()).add(loop, hand_over)
        else:
            callback(reply)

    def _handed_over(self, reply: AnyReply) -> None:
        if isinstance(reply, Proceed | Recorded | Refused) and reply.turn is not None:
            self.last_seen = max(self.last_seen, reply.turn.seq)


def _runner_lost() -> NoReturn:
    """Ends this process at once. With the runner gone, nothing that it did could be recorded."""
    posix._exit(1)
