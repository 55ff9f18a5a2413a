"""The runner's side of the gateway: a listening socket, and a process that starts once somebody connects to it."""

import os
import socket
import subprocess
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress

_FIRST_PORT, _PORTS = 20_000, 12_000
"""Below the ports that a system hands out by itself."""
_TRIES = 8
_FAREWELL_S = 2

Listen = Callable[[int], socket.socket]


def listen_on_loopback(port: int) -> socket.socket:
    return socket.create_server(("127.0.0.1", port), backlog=4096)


class Gateway:
    """Its port follows from the revision's seed, so that a study which prints its base URL prints the same again."""

    def __init__(self, listener: socket.socket) -> None:
        self.listener = listener
        # Linux says which process is calling. Elsewhere, a caller has to know a secret.
        secret = "sealtrail" if sys.platform == "linux" else f"sealtrail-{os.urandom(16).hex()}"
        self.prefix = f"http://127.0.0.1:{listener.getsockname()[1]}/{secret}"
        self._process: subprocess.Popen[bytes] | None = None

    @classmethod
    def open(cls, seed: int, listen: Listen = listen_on_loopback) -> "Gateway | None":
        """None on a machine with no loopback address."""
        for port in (*(_FIRST_PORT + (seed + step) % _PORTS for step in range(_TRIES)), 0):
            with suppress(OSError):
                return cls(listen(port))
        return None

    def start(self, folder: str, study_pid: int, root: str, environment: Mapping[str, str]) -> None:
        """`environment` is the study's own, with neither the tap's variables nor the gateway's addresses."""
        fd = self.listener.fileno()
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "ledger.runner.gateway", folder, str(fd), str(study_pid)],
            cwd=root if os.path.isdir(root) else None,
            env=environment,
            stdin=subprocess.PIPE,  # it ends when this closes, also if the runner is killed
            stdout=subprocess.DEVNULL,
            pass_fds=[fd],
            start_new_session=True,
        )
        self.listener.close()  # should the process die, callers are refused and not left waiting

    def close(self, *, orderly: bool = False) -> None:
        """Unless the study came to an `orderly` end, its calls in flight are lost with it, as a tap's would be."""
        self.listener.close()
        if (process := self._process) is not None and process.stdin is not None:
            if orderly:
                process.stdin.close()
                with suppress(subprocess.TimeoutExpired):
                    process.wait(_FAREWELL_S)
            process.kill()
            process.wait()
            process.stdin.close()
