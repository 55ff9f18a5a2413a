"""The gateway's process. Its arguments are the runner's folder, the listening socket's number, and the study's pid."""

import asyncio
import os
import resource
import signal
import socket
import sys
from contextlib import suppress

import msgspec

from ledger.runner.gateway.link import GatewayLink
from ledger.runner.gateway.server import Server
from ledger.tap import credentials
from ledger.tap import recorder as recorders
from ledger.wire.config import Config


async def _serve(folder: str, listener: socket.socket, study_pid: int) -> None:
    with open(f"{folder}/config", "rb") as file:
        config = msgspec.json.decode(file.read(), type=Config)
    recorder = recorders.active = recorders.Recorder(config, f"{folder}/socket")
    recorder.link = GatewayLink(f"{folder}/socket", lambda readings: [])
    credentials.share(recorder)
    server, loop, ended = Server(recorder, folder, study_pid), asyncio.get_running_loop(), asyncio.Event()
    await loop.create_server(server.protocol, sock=listener, backlog=4096)
    loop.add_reader(0, ended.set)
    await ended.wait()
    loop.remove_reader(0)
    await server.finish()
    recorder.drain()
    os._exit(0)


def _main(folder: str, fd: str, study_pid: str) -> None:
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):  # the runner decides when calls in flight end
        signal.signal(number, signal.SIG_IGN)
    with suppress(ValueError, OSError):  # each stream takes two files
        hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        resource.setrlimit(resource.RLIMIT_NOFILE, (10_240 if hard == resource.RLIM_INFINITY else hard, hard))
    asyncio.run(_serve(folder, socket.socket(fileno=int(fd)), int(study_pid)))


if __name__ == "__main__":
    _main(*sys.argv[1:])
