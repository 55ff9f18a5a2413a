"""What a tap and its runner say to each other: msgpack frames, each after its length in 4 bytes."""

from typing import Any, Literal, Protocol

import msgspec
from msgspec import Struct

from ledger.state import records
from ledger.state.records import Record
from ledger.values.tree import malformed


class Message(Struct, array_like=True, gc=False):
    """`line` is the JSON of a record of this `kind`. An `id` of 0 wants no reply.

    `on_loop` says how a sender on an event loop waits for the reply: it AWAITS it, or BLOCKS the whole loop.
    In a replay, a match `key` can stand for the payload. If it matches nothing, the reply is to ask "again" in full.
    """

    id: int
    task: int | None
    kind: str
    line: bytes
    payload: bytes = b""
    ref: int | None = None
    extra: Any = None
    on_loop: int = 0
    key: bytes = b""


AWAITS, BLOCKS = 1, 2

Verb = Literal["ok", "go", "hold", "recorded", "parked", "stop", "again"]


class Reply(Struct, array_like=True, gc=False):
    """To an intent: "go" live, go live and "hold" the reply back, here is what was "recorded" (`kind`, `line`
    and `payload`; "parked" if the study cancelled it), or "stop" (`value` is the message and its reach).

    The tap hands `ordered` replies to the study one at a time.
    """

    id: int
    verb: Verb = "ok"
    seq: int = 0
    ordered: bool = False
    value: Any = None
    kind: str = ""
    line: bytes = b""
    payload: bytes = b""


class Peer(Protocol):
    """The runner's end of one study process."""

    def send(self, reply: Reply) -> None: ...


class Admit(Record):
    """May this cell run? The reply's value is None, or the status that it has without running."""

    kind = "admit"


class Withdraw(Record):
    """The study cancelled the intent in the message with the id `ref`, before it had the answer."""

    kind = "withdraw"


class Tapes(Record):
    """Asks for a task's recorded ambient values and timers."""

    kind = "tapes"


class Wait(records.Tick, kw_only=True):
    """Asks for a recorded timer to fall in its turn. `blocking`: its lane does nothing else meanwhile."""

    kind = "wait"
    blocking: bool = True


class Touch(Record, kw_only=True):
    """The study is about to use a project file. The reply to "load" carries the sealed source, if it is one."""

    kind = "touch"
    path: str
    use: Literal["load", "read", "write", "log"]


class Remark(Record, kw_only=True):
    """Something that only the tap can see.

    "difference": the study left its record. "error": it misused the API. "cause": a likely reason for a
    divergence. "imported": modules, whose versions may be one.
    "denied", "redirected" and "guard": what the replay's guard did, and which guards held.
    """

    kind = "remark"
    topic: Literal["difference", "error", "warning", "cause", "imported", "denied", "redirected", "guard"]
    text: str


class Cluster(Record, kw_only=True):
    """What only a run on a cluster says.

    From the study: "farm" out the cells from `ref` on, and answer with their outcomes. From a worker's process:
    it is ready for the "next" cell, wants to "claim" it, to "fetch" the file `path` from the offset `ref`, or to
    "upload" a change to it, and is "done" with its cell.
    """

    kind = "cluster"
    verb: Literal["farm", "next", "claim", "fetch", "upload", "done"]
    path: str = ""


_DECODERS = {
    each.kind: msgspec.json.Decoder(each).decode for each in (Admit, Withdraw, Tapes, Wait, Touch, Remark, Cluster)
}
_encode = msgspec.msgpack.Encoder().encode
decode_message = msgspec.msgpack.Decoder(Message).decode
decode_reply = msgspec.msgpack.Decoder(Reply).decode


def record_of(message: Message) -> Record:
    decode = _DECODERS.get(message.kind)
    return decode(message.line) if decode else records.decode(message.kind, message.line)


def frame(item: Message | Reply) -> bytes:
    try:
        data = _encode(item)
    except (OverflowError, RecursionError) as error:  # only a stored value that we didn't write
        raise malformed(error) from None
    return len(data).to_bytes(4) + data


class Frames:
    """Splits a byte stream back into frames."""

    def __init__(self) -> None:
        self._buffer = bytearray()

    def feed(self, data: bytes) -> list[bytes | memoryview]:
        if not self._buffer and len(data) == int.from_bytes(data[:4]) + 4:
            return [memoryview(data)[4:]]
        buffer, at = self._buffer, 0
        buffer += data
        frames: list[bytes | memoryview] = []
        while len(buffer) >= at + 4 and len(buffer) >= (end := at + 4 + int.from_bytes(buffer[at : at + 4])):
            frames.append(memoryview(buffer[at + 4 : end]))
            at = end
        del buffer[:at]
        return frames
