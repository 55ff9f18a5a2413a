"""Starting a study's process with the tap in it, and carrying the messages of its taps."""

import fcntl
import os
import select
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Protocol, Self

import msgspec

from ledger.wire import messages as wire
from ledger.wire.config import FOLDER_VARIABLE, POSITION_VARIABLE, Config
from seals.errors import Unusable

SITE = os.path.join(os.path.dirname(os.path.dirname(__file__)), "tap", "site")


class Receiver(Protocol):
    def receive(self, peer: wire.Peer, message: wire.Message) -> None: ...

    def disconnect(self, peer: wire.Peer) -> None: ...


class _Connection:
    """Replies never block the runner: a study may be busy sending while its replies wait to be read."""

    def __init__(self, stream: socket.socket, poller: "select.poll") -> None:
        self.stream, self._poller = stream, poller
        self.frames = wire.Frames()
        self._unsent = bytearray()
        stream.setblocking(False)
        stream.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 1 << 20)

    def send(self, reply: wire.Reply) -> None:
        idle = not self._unsent
        self._unsent += wire.frame(reply)
        if idle and not self._write():
            self._poller.modify(self.stream, select.POLLIN | select.POLLOUT)

    def flush(self) -> None:
        if self._write():
            self._poller.modify(self.stream, select.POLLIN)

    def _write(self) -> bool:
        try:
            del self._unsent[: self.stream.send(self._unsent)]
        except BlockingIOError:
            pass
        except OSError:  # the process is gone, which reading will show
            self._unsent.clear()
        return not self._unsent


class Processes:
    """The study's processes. They have a session of their own, so that Ctrl-C reaches only the runner.

    The interpreter starts at once, and runs none of the study's code until `begin`. With `output`, its standard
    error goes to that file descriptor, and it has no standard input or output.
    """

    def __init__(
        self,
        command: Sequence[str],
        root: str,
        environment: Mapping[str, str],
        output: int | None = None,
    ) -> None:
        base = tempfile.gettempdir()
        self._folder = tempfile.mkdtemp(prefix="sealtrail-", dir=base if len(os.fsencode(base)) < 70 else "/tmp")
        self._config = open(f"{self._folder}/config", "wb")  # noqa: SIM115
        fcntl.flock(self._config, fcntl.LOCK_EX)
        self._listener = socket.socket(socket.AF_UNIX)
        self._listener.bind(f"{self._folder}/socket")
        self._listener.listen(1024)
        self._listener.setblocking(False)
        paths = os.pathsep.join(filter(None, [SITE, environment.get("PYTHONPATH")]))
        variables = {**environment, "PYTHONPATH": paths, FOLDER_VARIABLE: self._folder}
        variables.pop(POSITION_VARIABLE, None)
        lifeline, self._lifeline = os.pipe()
        try:
            self.process = subprocess.Popen(
                [sys.executable, *command],
                cwd=root,
                env=variables,
                stdin=None if output is None else subprocess.DEVNULL,
                stdout=None if output is None else subprocess.DEVNULL,
                stderr=output,
                start_new_session=True,
                pass_fds=[lifeline],
            )
        except (OSError, ValueError) as error:
            shutil.rmtree(self._folder)
            raise Unusable(f"The study can't be started: {error}.") from None
        with suppress(OSError):  # should the runner die, Linux ends the study with SIGIO
            fcntl.fcntl(lifeline, fcntl.F_SETOWN, -self.process.pid)
            fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC)
        os.close(lifeline)
        self._poller = select.poll()
        self._poller.register(self._listener, select.POLLIN)
        self._connections: dict[int, _Connection] = {}
        self._alarm, self._bell = socket.socketpair()
        self._bell.setblocking(False)
        self._poller.register(self._alarm, select.POLLIN)
        self.killed = False

    def begin(self, config: Config) -> Self:
        with self._config:
            self._config.write(msgspec.json.encode(config))
        return self

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()
        self._config.close()
        os.close(self._lifeline)
        for stream in (self._listener, self._alarm, self._bell, *(each.stream for each in self._connections.values())):
            stream.close()
        shutil.rmtree(self._folder, ignore_errors=True)

    def kill(self) -> None:
        self.killed = self.killed or self.process.poll() is None
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()

    def wake(self) -> None:
        """Ends the wait of `turn`, from any thread."""
        with suppress(OSError):
            self._bell.send(b"\0")

    def finish(self, receiver: Receiver) -> None:
        """Ends the processes. What they said last is still in their sockets."""
        self.kill()
        while self.turn(receiver, 0):
            pass
        for fd in list(self._connections):
            self._disconnect(receiver, fd)

    def turn(self, receiver: Receiver, sleep_s: float) -> bool:
        """Passes on what the taps have sent, waiting up to `sleep_s` for something. False if nothing came."""
        ready = self._poller.poll(sleep_s * 1000)
        for fd, flags in ready:
            connection = self._connections.get(fd)
            if connection is not None:
                if flags & select.POLLOUT:
                    connection.flush()
                if flags & ~select.POLLOUT:
                    self._read(receiver, fd, connection)
            elif fd == self._alarm.fileno():
                self._alarm.recv(4096)
            else:
                with suppress(BlockingIOError):
                    stream, _ = self._listener.accept()
                    self._connections[stream.fileno()] = _Connection(stream, self._poller)
                    self._poller.register(stream, select.POLLIN)
        return bool(ready)

    def _read(self, receiver: Receiver, fd: int, connection: _Connection) -> None:
        try:
            data = connection.stream.recv(120_000)  # under the size at which malloc maps fresh pages
        except BlockingIOError:
            return
        except OSError:
            data = b""
        if not data:
            self._disconnect(receiver, fd)
        for frame in connection.frames.feed(data) if data else ():
            receiver.receive(connection, wire.decode_message(frame))

    def _disconnect(self, receiver: Receiver, fd: int) -> None:
        connection = self._connections.pop(fd)
        self._poller.unregister(fd)
        connection.stream.close()
        receiver.disconnect(connection)
