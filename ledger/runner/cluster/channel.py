"""The way between a worker's process and the runner: Dask queues, so Dask's own connections and TLS settings.

Nothing new listens anywhere. The queues' names hold a random token that only this run's tasks are given.
"""

import msgspec
from msgspec import Struct

from ledger.wire.config import Config
from ledger.wire.messages import AnyMessage
from ledger.wire.replies import AnyReply

HEARTBEAT_S = 1.0
SILENCE_S = 15.0
"""Either side gives the other up after this long without a word."""


class Invitation(Struct):
    """What a Dask task needs to run cells for one attempt of a run."""

    token: str
    build: str
    command: list[str]
    config: Config
    environment: dict[str, str]
    python_path: list[str]


class Up(Struct, array_like=True):
    """From one worker process: by connection, a tap's message, or None when it has closed. Empty, it is a heartbeat."""

    process: str
    worker: str
    """Its Dask address."""
    messages: list[tuple[int, AnyMessage | None]]


class Down(Struct, array_like=True):
    replies: list[tuple[int, AnyReply]]
    last: bool = False


encode = msgspec.msgpack.encode
decode_up = msgspec.msgpack.Decoder(Up).decode
decode_down = msgspec.msgpack.Decoder(Down).decode


def queue_name(token: str, process: str = "runner") -> str:
    return f"sealtrail-{token}-{process}"
