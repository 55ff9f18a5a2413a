"""Starting the study, and serving its taps until it ends."""

import fcntl
import os
import select
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Self

import msgspec

from ledger import wire
from seals.errors import Unusable

if TYPE_CHECKING:
    from ledger.runner.session import Session

SITE = os.path.join(os.path.dirname(os.path.dirname(__file__)), "tap", "site")
_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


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


class Study:
    """The study's processes. They have a session of their own, so that Ctrl-C reaches only the runner."""

    def __init__(
        self,
        command: Sequence[str],
        config: wire.Config,
        environment: Mapping[str, str],
        output: int | None = None,
    ) -> None:
        base = tempfile.gettempdir()
        self._folder = tempfile.mkdtemp(prefix="sealtrail-", dir=base if len(os.fsencode(base)) < 70 else "/tmp")
        with open(f"{self._folder}/config", "wb") as file:
            file.write(msgspec.json.encode(config))
        self._listener = socket.socket(socket.AF_UNIX)
        self._listener.bind(f"{self._folder}/socket")
        self._listener.listen(1024)
        self._listener.setblocking(False)
        paths = os.pathsep.join(filter(None, [SITE, environment.get("PYTHONPATH")]))
        variables = {**environment, "PYTHONPATH": paths, wire.FOLDER_VARIABLE: self._folder}
        variables.pop(wire.PLACE_VARIABLE, None)
        lifeline, self._lifeline = os.pipe()
        try:
            self.process = subprocess.Popen(
                [sys.executable, *command],
                cwd=config.root,
                env=variables,
                stdin=subprocess.DEVNULL if config.replay else None,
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
        self._signals: list[int] = []
        self.killed = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._kill()
        os.close(self._lifeline)
        for stream in (self._listener, *(each.stream for each in self._connections.values())):
            stream.close()
        shutil.rmtree(self._folder, ignore_errors=True)

    def _kill(self) -> None:
        self.killed = self.killed or self.process.poll() is None
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()

    @contextmanager
    def _woken_by_signals(self) -> Iterator[tuple[socket.socket, Callable[[], None]]]:
        reader, writer = socket.socketpair()
        writer.setblocking(False)
        before = {number: signal.getsignal(number) for number in (*_STOP_SIGNALS, signal.SIGCHLD)}
        for number, handler in before.items():
            if handler != signal.SIG_IGN or number != signal.SIGHUP:  # nohup keeps its meaning
                signal.signal(number, lambda number, _: self._signals.append(number))
        signal.set_wakeup_fd(writer.fileno(), warn_on_full_buffer=False)
        self._poller.register(reader, select.POLLIN)

        def wake() -> None:
            with suppress(OSError):
                writer.send(b"\0")

        try:
            yield reader, wake
        finally:
            signal.set_wakeup_fd(-1)
            for number, handler in before.items():
                signal.signal(number, handler)
            reader.close()
            writer.close()

    def serve(self, session: "Session", on_turn: Callable[[], None] = lambda: None) -> int:
        """Returns the study's exit code, which is negative if a signal ended it."""
        with self._woken_by_signals() as (alarm, wake):
            if session.recording is not None:
                session.attestor.wake = wake
            interrupts, exited = 0, self.process.poll() is not None
            while not exited:
                self._turn(session, alarm, session.advance())
                on_turn()
                while self._signals:
                    if self._signals.pop() != signal.SIGCHLD:
                        interrupts += 1
                        self._interrupt(session, interrupts)
                    exited = self.process.poll() is not None
                if interrupts > 1 or session.should_end():
                    break
            self._kill()
            while self._turn(session, alarm, 0):  # what the study said last is still in its sockets
                pass
            for fd in list(self._connections):
                self._disconnect(session, fd)
            while session.recording is not None and session.attestor.polls and interrupts < 2:
                self._turn(session, alarm, min(session.advance(), 0.05))
                interrupts += sum(number != signal.SIGCHLD for number in self._signals)
                self._signals.clear()
        return self.process.returncode

    def _interrupt(self, session: "Session", count: int) -> None:
        if session.desk.stopping is not None and session.desk.stopping.reason == "restart":
            session.desk.stopping = None
        session.desk.stop("interrupted", "The run was interrupted.")
        if count == 1 and (flying := session.in_flight()):
            session.desk.warn(
                f"Interrupted. Waiting for the calls in flight ({flying}); a second Ctrl-C leaves them ambiguous."
            )

    def _turn(self, session: "Session", alarm: socket.socket, sleep_s: float) -> bool:
        ready = self._poller.poll(sleep_s * 1000)
        for fd, flags in ready:
            connection = self._connections.get(fd)
            if connection is not None:
                if flags & select.POLLOUT:
                    connection.flush()
                if flags & ~select.POLLOUT:
                    self._read(session, fd, connection)
            elif fd == alarm.fileno():
                alarm.recv(4096)
            else:
                with suppress(BlockingIOError):
                    stream, _ = self._listener.accept()
                    self._connections[stream.fileno()] = _Connection(stream, self._poller)
                    self._poller.register(stream, select.POLLIN)
        return bool(ready)

    def _read(self, session: "Session", fd: int, connection: _Connection) -> None:
        try:
            data = connection.stream.recv(120_000)  # under the size at which malloc maps fresh pages
        except BlockingIOError:
            return
        except OSError:
            data = b""
        if not data:
            self._disconnect(session, fd)
        for frame in connection.frames.feed(data) if data else ():
            session.receive(connection, wire.decode_message(frame))

    def _disconnect(self, session: "Session", fd: int) -> None:
        connection = self._connections.pop(fd)
        self._poller.unregister(fd)
        connection.stream.close()
        session.disconnect(connection)
