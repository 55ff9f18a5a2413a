"""Connections that the watch sees and no tap accounts for: those of other programs, and of C code."""

from collections.abc import Container, Iterator
from contextlib import suppress

from ledger.evidence.journal import Journal
from ledger.state import records as r
from ledger.text import storable
from ledger.watch.access import Access

_SYSTEM_SOCKETS = (
    "/nscd/",
    "/systemd/",
    "/sss/",
    "/dbus/",
    "/bus",
    "/dev/log",
    "/.X11-unix/",
    "/nvidia",
    "/sealtrail-",
)
_DNS_PORT = "53"


def _rows(*tables: str) -> Iterator[list[str]]:
    for table in tables:
        with suppress(OSError), open(f"/proc/net/{table}", errors="replace") as file:
            yield from (line.split() for line in file)


def is_loopback(host: str) -> bool:
    return host.startswith("127.") or host in ("localhost", "::1", "0.0.0.0", "::")


def listening_ports(inodes: Container[str]) -> set[int]:
    return {int(row[1].rpartition(":")[2], 16) for row in _rows("tcp", "tcp6") if row[9] in inodes}


def _reaches_nobody(port: int) -> bool:
    """A client may try a port that the system handed out before the study's server listens on it, as Jupyter's does."""
    servers = [*(row for row in _rows("tcp", "tcp6") if row[3] == "0A"), *_rows("udp", "udp6")]
    return port >= 32768 and not any(row[1].endswith(f":{port:04X}") for row in servers)


def is_runner(address: str) -> bool:
    return address.endswith("/socket") and "/sealtrail-" in address


class Connections:
    def __init__(self, journal: Journal, gateway_port: int | None) -> None:
        self._journal = journal
        self.gateway = f"127.0.0.1:{gateway_port}"
        self._listeners: set[str] = set()
        self._reported: set[tuple[str, str]] = set()

    def listening(self, access: Access) -> None:
        self._listeners.add(access.path)

    def uncaptured(self, access: Access) -> None:
        address, program = storable(access.path), storable(access.other)
        if (address, program) not in self._reported:
            self._reported.add((address, program))
            self._journal.record(r.Uncaptured(address=address, program=program))

    def leaves_study(self, access: Access) -> bool:
        address = access.path
        if address.startswith("/"):
            system = any(part in address for part in _SYSTEM_SOCKETS)
            listeners = [] if system else [row[6] for row in _rows("unix") if row[7:] == [address]]
            return not system and self._listeners.isdisjoint(listeners)
        host, _, port = address.rpartition(":")
        if address == self.gateway or port == _DNS_PORT:
            return False
        if is_loopback(host) and _reaches_nobody(int(port)):
            return False
        return not (self._listeners and is_loopback(host) and int(port) in listening_ports(self._listeners))
