"""What runs in a Dask worker. The study's code never does: it runs in a process that the worker starts.

That process outlives its task, so that the study is imported once and not once for each cell. It ends, and removes
its folder, when the runner says so or falls silent.
"""

import os
import shutil
import tempfile
import threading
from collections import deque
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import msgspec
from blake3 import blake3
from distributed import Client, Queue, get_worker

import ledger
from ledger.runner.cluster import channel
from ledger.runner.cluster.channel import Invitation, Up, queue_name
from ledger.runner.processes import Processes
from ledger.versions import interpreter, packages
from ledger.wire.frames import Peer
from ledger.wire.messages import AnyMessage, NextCell
from ledger.wire.replies import AnyReply, RunCell
from seals.errors import Unusable

_worker_processes: dict[str, list["_WorkerProcess"]] = {}
_lock = threading.Lock()


def build() -> str:
    """The version of sealtrail with a digest of its code, and the Python release whose bytecode it is sent."""
    hasher = blake3()
    for path in sorted(Path(ledger.__file__).parent.rglob("*.py")):
        hasher.update(path.read_bytes())
    python = interpreter().rpartition(".")[0]
    return f"sealtrail {packages().get('sealtrail')} ({hasher.hexdigest(4)}) on {python}"


def run_cell(invitation: bytes, cell: int | None) -> None:
    """The Dask task. With no cell, it only has the study imported."""
    invited = msgspec.msgpack.decode(invitation, type=Invitation)
    with _lock:
        process = next((process for process in _worker_processes.get(invited.token, ()) if process.take()), None)
    if process is None:
        process = _WorkerProcess(invited)
    try:
        process.run(cell)
    finally:
        process.busy.release()


def wait_until_gone(token: str) -> None:
    for process in list(_worker_processes.get(token, ())):
        process.listener.join(5)


class _WorkerProcess:
    def __init__(self, invited: Invitation) -> None:
        worker = get_worker()
        self._token, self._name, self._worker = invited.token, os.urandom(16).hex(), str(worker.name)
        self._address = worker.address
        if (own := build()) != invited.build:
            raise Unusable(f"The worker {worker.name} has {own}, and the runner {invited.build}. Install the same.")
        self.busy = threading.Lock()
        self.busy.acquire()
        self._ended = False
        self._peers: dict[int, Peer] = {}
        self._outbox: list[tuple[int, AnyMessage | None]] = []
        self._replies: deque[tuple[int, AnyReply]] = deque()
        self._idle: tuple[Peer, int] | None = None
        self._up: Any
        self._down: Any
        with ExitStack() as stack:
            client = Client(worker.scheduler.address, security=worker.security, set_as_default=False)  # type: ignore[no-untyped-call]
            stack.enter_context(client)
            self._up, self._down = (Queue(queue_name(self._token, name), client) for name in ("runner", self._name))  # type: ignore[no-untyped-call]
            for queue in (self._up, self._down, self._down):  # the runner's hold on it too, in case that died
                stack.callback(queue.close)
            root = os.path.realpath(tempfile.mkdtemp(prefix="sealtrail-", dir=worker.local_directory))
            stack.callback(shutil.rmtree, root, ignore_errors=True)
            config = msgspec.structs.replace(invited.config, root=root, worker=self._worker)
            paths = [*(os.path.join(root, name) for name in invited.python_path), os.environ.get("PYTHONPATH")]
            environment = {**os.environ, **invited.environment, "PYTHONPATH": os.pathsep.join(filter(None, paths))}
            command = ["-m", "ledger.tap.cluster.process", *invited.command]
            self._processes = stack.enter_context(Processes(command, root, environment, output=2)).begin(config)
            self._resources = stack.pop_all()
        self.listener = threading.Thread(target=self._listen, name="sealtrail-worker", daemon=True)
        with _lock:
            _worker_processes.setdefault(self._token, []).append(self)
        self.listener.start()

    def take(self) -> bool:
        return not self._ended and self.busy.acquire(blocking=False)

    def run(self, cell: int | None) -> None:
        self._relay()
        if cell is not None and self._idle is not None:
            (peer, message_id), self._idle = self._idle, None
            peer.send(RunCell(message_id, cell))
            self._relay()

    def _relay(self) -> None:
        """Carries messages both ways until the process asks for its next cell."""
        while self._idle is None and not self._ended:
            self._processes.turn(self, 0.2)
            while self._replies:
                connection, reply = self._replies.popleft()
                if connection in self._peers:
                    self._peers[connection].send(reply)
            if (code := self._processes.process.poll()) is not None:
                self._processes.finish(self)
                self._ended = True
            if self._outbox:
                messages, self._outbox = self._outbox, []
                self._up.put(channel.encode(Up(self._name, self._address, messages)))
            if code is not None:
                raise Unusable(f"The study's process on the worker {self._worker} ended with code {code}.")
        if self._idle is None:
            raise Unusable(f"The worker {self._worker} lost the runner.")

    def receive(self, peer: Peer, message: AnyMessage) -> None:
        if isinstance(message, NextCell):
            self._idle = peer, message.id
        else:
            self._peers[id(peer)] = peer
            self._outbox.append((id(peer), message))

    def disconnect(self, peer: Peer) -> None:
        if self._peers.pop(id(peer), None) is not None:
            self._outbox.append((id(peer), None))

    def _listen(self) -> None:
        with suppress(Exception):  # silence, or no scheduler: either way the runner is lost
            last = False
            while not last and not self._ended:
                down = channel.decode_down(self._down.get(timeout=channel.SILENCE_S))
                self._replies += down.replies
                self._processes.wake()
                last = down.last
                if not down.replies and not last:
                    self._up.put(channel.encode(Up(self._name, self._address, [])))
        self._ended = True
        self._processes.wake()
        with self.busy, suppress(Exception):
            self._resources.close()
        with _lock:
            _worker_processes[self._token].remove(self)
            if not _worker_processes[self._token]:
                del _worker_processes[self._token]
