"""Starting a study's command, and carrying messages to and from the tap in each of its Python processes."""

import fcntl
import os
import select
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Protocol, Self

import msgspec

from ledger.runner.command import search_path
from ledger.runner.gateway.launch import Gateway
from ledger.runner.relay import Relay
from ledger.text import storable
from ledger.watch.client import Handler, Watch, possible
from ledger.wire.config import FOLDER_FD, FOLDER_VARIABLE, POSITION_VARIABLE, SITE, Config, fingerprint, open_folder_fd
from ledger.wire.frames import Frames, Peer, frame, message_decoder
from ledger.wire.gateway import route
from ledger.wire.messages import AnyMessage
from ledger.wire.replies import AnyReply, Prefetched
from seals.errors import Unusable

_MAX_PREFETCHED_BYTES = 1 << 19
_MAX_BASE_BYTES = 70
"""The path of a Unix socket holds about 100 bytes."""


def temporary_folder(root: str) -> str:
    """Where the runner's socket can be: at a short path, and outside the project, whose files are evidence."""
    base = os.path.realpath(tempfile.gettempdir())
    inside = f"{base}/".startswith(f"{root.rstrip('/')}/")
    return "/tmp" if inside or len(os.fsencode(base)) >= _MAX_BASE_BYTES else base


class Receiver(Protocol):
    def receive(self, peer: Peer, message: AnyMessage) -> None: ...

    def disconnect(self, peer: Peer) -> None: ...


class _Connection:
    """Replies never block the runner: a study may be busy sending while its replies wait to be read."""

    def __init__(self, stream: socket.socket, poller: "select.poll") -> None:
        self.stream, self._poller = stream, poller
        self.frames = Frames()
        self._unsent = bytearray()
        self._full = False
        stream.setblocking(False)
        stream.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 1 << 20)

    def send(self, reply: AnyReply) -> None:
        if isinstance(reply, Prefetched):  # it goes with the reply that follows
            if len(self._unsent) < _MAX_PREFETCHED_BYTES:
                self._unsent += frame(reply)
            return
        self._unsent += frame(reply)
        if not self._full and not self._write():
            self._full = True
            self._poller.modify(self.stream, select.POLLIN | select.POLLOUT)

    def flush(self) -> None:
        if self._write():
            self._full = False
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

    `command` holds arguments for Python. That interpreter starts at once, and runs none of the study's code until
    `begin`. If `command` is a `program` instead, nothing could hold it back, so it starts only at `start`.

    With `output`, standard error goes to that file descriptor, there is no standard input, and standard output goes to
    `relay` or nowhere. Without it, a relay passes standard output on to this process's own. `enter` runs in the child
    just before the command, and must change to `root` itself. The runner's socket is in a new folder under `base`.
    If they are `watched` and the kernel allows it, `on_access` hears of each file and connection that they open.
    """

    process: "subprocess.Popen[bytes]"

    def __init__(
        self,
        command: Sequence[str],
        root: str,
        environment: Mapping[str, str],
        output: int | None = None,
        *,
        program: bool = False,
        enter: Callable[[], None] | None = None,
        base: str | None = None,
        relay: Relay | None = None,
        watched: bool = False,
    ) -> None:
        self.watch = Watch(root) if watched and possible() else None
        self.on_access: Handler = lambda access: None
        self._folder = tempfile.mkdtemp(prefix="sealtrail-", dir=base or temporary_folder(root))
        with open(f"{self._folder}/address", "wb") as address:
            address.write(os.fsencode(f"{FOLDER_VARIABLE}={self._folder}"))
        self._config = open(f"{self._folder}/config", "wb")  # noqa: SIM115
        fcntl.flock(self._config, fcntl.LOCK_EX)
        self._listener = socket.socket(socket.AF_UNIX)
        self._listener.bind(f"{self._folder}/socket")
        self._listener.listen(1024)
        self._listener.setblocking(False)
        self._poller = select.poll()
        self._poller.register(self._listener, select.POLLIN)
        self._connections: dict[int, _Connection] = {}
        self._alarm, self._bell = socket.socketpair()
        self._bell.setblocking(False)
        self._poller.register(self._alarm, select.POLLIN)
        self._lifeline: int | None = None
        self.killed = False
        self._gateway: Gateway | None = None
        self._environment = environment

        paths = os.pathsep.join(filter(None, [SITE, environment.get("PYTHONPATH")]))
        self._variables = {**environment, "PYTHONPATH": paths, FOLDER_VARIABLE: self._folder}
        self._variables.pop(POSITION_VARIABLE, None)
        self._arguments = list(command) if program else [sys.executable, *command]
        self._executable: str | None = None
        self._root, self._enter, self._errors, self._program = root, enter, output, program
        self.relay = Relay.to_own_output() if output is None else relay
        if program:
            self._variables["PATH"] = search_path(environment.get("PATH"))
            return
        try:
            self.start()
        except Unusable:
            self.__exit__()
            raise

    def start(self) -> None:
        """Starts the command, unless it has started already."""
        if self._lifeline is not None:
            return
        lifeline, held = os.pipe()
        inherited = [lifeline, FOLDER_FD] if open_folder_fd(self._folder) else [lifeline]
        try:
            self.process = subprocess.Popen(
                self._arguments,
                executable=self._executable,
                cwd=None if self._enter else self._root,
                env=self._variables,
                stdin=None if self._errors is None else subprocess.DEVNULL,
                stdout=self.relay.inlet if self.relay else subprocess.DEVNULL,
                stderr=self._errors,
                start_new_session=True,
                pass_fds=inherited,
                preexec_fn=self.watch.enter if self.watch else self._enter,
            )
        except (OSError, ValueError, subprocess.SubprocessError) as error:
            os.close(held)
            raise Unusable(f"The study can't be started: {error}.") from None
        else:
            self._lifeline = held
            if self.watch is not None and self.watch.entered():
                self._poller.register(self.watch, select.POLLIN)
            if self.relay is not None:
                self.relay.start()
            with suppress(OSError):  # should the runner die, Linux ends the study with SIGIO
                fcntl.fcntl(lifeline, fcntl.F_SETOWN, -self.process.pid)
                fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC)
        finally:
            for fd in inherited:
                os.close(fd)

    @property
    def watched(self) -> bool:
        return self.watch is not None and self.watch.active

    @property
    def gateway_port(self) -> int | None:
        return None if self._gateway is None else self._gateway.listener.getsockname()[1]

    def begin(self, config: Config, gateway: Gateway | None = None) -> Self:
        inherited = {name: fingerprint(value) for name, value in self._variables.items() if storable(name) == name}
        if gateway is not None:
            self._gateway, config.gateway = gateway, gateway.prefix
            self._poller.register(gateway.listener, select.POLLIN)
            if self._program:
                route(gateway.prefix, self._variables)
        streams = []
        for fd in (0, 1):
            with suppress(OSError):
                streams.append(os.fstat(fd).st_ino)
        with self._config:
            config = msgspec.structs.replace(config, inherited=inherited, streams=streams, program=self._program)
            config.stdout = self.relay.settings if self.relay else None
            self._config.write(msgspec.json.encode(msgspec.structs.replace(config, watched=self.watched)))
        return self

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._lifeline is not None:
            self.kill()
            os.close(self._lifeline)
        if self.relay is not None:
            self.relay.finish()
        if self._gateway is not None:
            self._gateway.close()
        if self.watch is not None:
            self.watch.close()
        self._config.close()
        for stream in (self._listener, self._alarm, self._bell, *(each.stream for each in self._connections.values())):
            stream.close()
        shutil.rmtree(self._folder, ignore_errors=True)

    @property
    def pid(self) -> int:
        return self.process.pid

    @property
    def folder(self) -> str:
        return self._folder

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
        if self._gateway is not None:
            self._stop_listening(self._gateway)
            self._gateway.close(orderly=self.process.returncode == 0)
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
            elif self.watch is not None and fd == self.watch.fileno():
                if not self.watch.serve(self.on_access):
                    self._poller.unregister(fd)
            elif fd == self._alarm.fileno():
                self._alarm.recv(4096)
            elif self._gateway is not None and fd == self._gateway.listener.fileno():
                self._stop_listening(self._gateway)
                self._gateway.start(self._folder, self.process.pid, self._root, self._environment)
            else:
                with suppress(BlockingIOError):
                    stream, _ = self._listener.accept()
                    self._connections[stream.fileno()] = _Connection(stream, self._poller)
                    self._poller.register(stream, select.POLLIN)
        return bool(ready)

    def _stop_listening(self, gateway: Gateway) -> None:
        if gateway.listener.fileno() >= 0:
            self._poller.unregister(gateway.listener)

    def _read(self, receiver: Receiver, fd: int, connection: _Connection) -> None:
        try:
            data = connection.stream.recv(120_000)  # under the size at which malloc maps fresh pages
        except BlockingIOError:
            return
        except OSError:
            data = b""
        if not data:
            self._disconnect(receiver, fd)
        # All are decoded first, so that a large frame is freed before its message is dealt with.
        for message in list(map(message_decoder(), connection.frames.feed(data))) if data else ():
            receiver.receive(connection, message)

    def _disconnect(self, receiver: Receiver, fd: int) -> None:
        connection = self._connections.pop(fd)
        self._poller.unregister(fd)
        connection.stream.close()
        receiver.disconnect(connection)
