"""What is recorded of a program that a replay doesn't run."""

from typing import Any

import msgspec
from msgspec import Struct

from ledger.state.records import File, Raised
from ledger.values import dumps, loads
from seals.errors import Unusable

ACTION = "<program>"
"""The name of the action that running a program is. No Python function can have it."""
STDIN, STDOUT, STDERR = range(3)


class Change(Struct, omit_defaults=True):
    """What a program left at a path: a file, a folder, a link, or nothing."""

    path: str
    file: File | None = None
    folder: bool = False
    link: str | None = None


class Outcome(Struct, omit_defaults=True):
    """`code` is None if the program was still running when the study ended, or couldn't start (`error`).

    `streams` has what passed through each of its standard streams, in order, as text where that is possible.
    `signalled`: the study sent it a signal. `reads` has the BLAKE3 of each project file that it read.
    """

    code: int | None = None
    error: Raised | None = None
    signalled: bool = False
    streams: list[tuple[int, Any]] = []
    input_ended: bool = False
    """The study closed the program's input before the program ended."""
    cut_short: bool = False
    """It printed too much to store."""
    reads: dict[str, str] = {}
    changes: list[Change] = []

    def encode(self) -> bytes:
        tree = msgspec.to_builtins(self, builtin_types=(bytes,))
        return dumps({**tree, "streams": [list(each) for each in self.streams]})

    @classmethod
    def decode(cls, payload: bytes) -> "Outcome":
        try:
            return msgspec.convert(loads(payload), cls)
        except ValueError as error:
            raise Unusable(f"The record of a program is malformed ({error}), so sealtrail didn't write it.") from None
