"""Connections that no adapter records: noted in a run, and refused in a replay."""

import _socket
import errno
import re
import sys
from contextlib import suppress
from typing import Any
from weakref import WeakSet

from ledger.state.records import Uncaptured
from ledger.tap import recorder as recorders
from ledger.tap.frames import study_line
from ledger.tap.hooks import when_audited, when_imported
from ledger.tap.position import here
from ledger.tap.recorder import Recorder
from ledger.tap.wrappers import wraps
from ledger.text import storable

INTERNET = (_socket.AF_INET, _socket.AF_INET6)
_LOOPBACK = r"localhost|127\.[0-9.]+|\[?::1\]?|0\.0\.0\.0|"
_FETCHER = r"(?:\S*/)?(curl|wget)(?=\s)(?!\s+--(?:version|help)\s)"
_listeners: WeakSet[Any] = WeakSet()
_on_any_port: WeakSet[Any] = WeakSet()
_reported: set[str] = set()

watched: WeakSet[Any] = WeakSet()
"""Sockets that count as uncaptured only once they carry something."""


def _ports(sockets: WeakSet[Any], *, listening: bool = False) -> set[int]:
    ports = set()
    for bound in list(sockets):
        with suppress(OSError):
            if not (listening and sys.platform == "linux") or bound.getsockopt(
                _socket.SOL_SOCKET, _socket.SO_ACCEPTCONN
            ):
                ports.add(bound.getsockname()[1])
    return ports


def stable_url(url: str) -> str:
    """The study's own server gets another free port each time, so its URL is recorded with port 0."""
    if _on_any_port and (found := re.match(rf"(\w+://(?:{_LOOPBACK}):)([0-9]+)", url)):  # noqa: SIM102
        if int(found[2]) in _ports(_on_any_port):
            return f"{found[1]}0{url[found.end() :]}"
    return url


def own_listener(host: Any, port: Any, *, listening: bool = False) -> bool:
    """Whether the address is a server in this process. Without `listening`, having bound the port is enough."""
    return re.fullmatch(_LOOPBACK, host_text(host)) is not None and port in _ports(_listeners, listening=listening)


def host_text(host: Any) -> str:
    return host.decode(errors="replace") if isinstance(host, bytes) else str(host or "")


def needs_resolver(host: Any) -> bool:
    name = host_text(host)
    return not re.fullmatch(rf"{_LOOPBACK}|[0-9.]+|.*:.*", name) and name != _socket.gethostname()


def uncaptured(address: str) -> None:
    """Reports a connection that nothing records, unless an action made it. In a replay, this refuses the connection."""
    recorder, position = recorders.active, here()
    if recorder is None or f"//{address}/" in (recorder.config.gateway or ""):  # the gateway records its calls
        return
    if address not in _reported and (recorder.config.replay or not position.quiet):
        _reported.add(address)
        recorder.note(Uncaptured(address=storable(address), where=storable(study_line())), position.task.id)
    if recorder.config.replay:
        raise ConnectionRefusedError(errno.ECONNREFUSED, f"A replay makes no connection ({address})")


def _bind(sock: Any, address: Any) -> None:
    if sock.family in INTERNET:
        with suppress(TypeError):  # only `socket.socket` can be referred to weakly
            _listeners.add(sock)
            if not address[1]:
                _on_any_port.add(sock)


def _connect(sock: Any, address: Any) -> None:
    if isinstance(address, tuple) and sock.family in INTERNET and sock not in watched:  # noqa: SIM102
        if not own_listener(*address[:2]):
            uncaptured(f"{host_text(address[0])}:{address[1]}")


def _look_up(host: Any, port: Any = 0, *_: Any) -> None:
    if needs_resolver(host):
        uncaptured(f"{host_text(host)}:{port}")


def _launch(command: Any) -> None:
    """Reports a command that runs curl or wget, whose requests no adapter sees."""
    words = command if isinstance(command, list | tuple) else [command]
    line = " ".join(map(host_text, words)) + " "
    if "curl" not in line and "wget" not in line:
        return
    if re.search(r"\$\{?\w*(?:BASE_URL|API_BASE)|127\.0\.0\.1:[0-9]+/sealtrail", line):  # the gateway records it
        return
    url = re.search(r"\w+://(?:[^\s/@]*@)?([^\s/?#'\"]+)", line)
    before = r"""[\s;&|(`"']""" if url else r"[;&|(`\n]\s*|\s-\w*c\s+"
    if program := re.search(rf"(?:^\s*|{before}){_FETCHER}", line):
        uncaptured(f"{url[1] if url else 'a server'} (with {program[1]})")


def _watch_grpc(recorder: Recorder, grpc: Any) -> None:
    """Reports each gRPC channel as uncaptured. gRPC connects from C, where no audit event is raised."""

    def noting(create: Any) -> Any:
        @wraps(create)
        def channel(target: Any, *arguments: Any, **options: Any) -> Any:
            uncaptured(f"{target} (with gRPC)")
            return create(target, *arguments, **options)

        return channel

    for module in (grpc, getattr(grpc, "aio", None)):
        for name in ("insecure_channel", "secure_channel"):
            if hasattr(module, name):
                setattr(module, name, noting(getattr(module, name)))
    if not here().quiet:
        recorder.remark("warning", "The study imports grpc. gRPC calls are recorded only inside a ledger.action.")


def install(recorder: Recorder) -> None:
    when_audited("socket.bind", _bind)
    for event in ("socket.connect", "socket.sendto", "socket.sendmsg"):
        when_audited(event, _connect)
    if recorder.config.replay:
        when_audited("socket.getaddrinfo", _look_up)
        when_audited("socket.gethostbyname", _look_up)
    if recorder.config.rules < 2 or recorder.config.worker is not None:  # otherwise such a program is an action
        when_audited("os.system", _launch)
        for event in ("subprocess.Popen", "os.posix_spawn", "os.exec"):
            when_audited(event, lambda _, command, *__: _launch(command))
    when_imported("grpc", lambda grpc: _watch_grpc(recorder, grpc))
