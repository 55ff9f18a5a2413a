"""What the engine can be told. A `peer` is the number that the runner gave to one process's connection."""

from msgspec import Struct

from ledger.state import records as r
from ledger.wire.messages import ForEngine


class Heard(Struct, gc=False):
    peer: int
    message: ForEngine


class Disconnected(Struct):
    peer: int


class Drained(Struct):
    """The runner has passed on all that it had. Only now does the engine commit, and send its replies."""


class Sampled(Struct):
    """The answer to `Sample`: how long the study has been idle, and the processor time that it has used in all."""

    idle_s: float
    cpu_s: float


class LookedUp(Struct):
    """The answer to `LookUp`. `body` is the provider's own record."""

    call: int
    record: r.Metadata
    body: bytes


class StopRun(Struct):
    """The user interrupted the run, or the runner can't go on with it. The revision stays open."""

    reason: str
    message: str
    exit_code: int


class Signalled(Struct):
    """The study is about to be given the signal that stopped the run. What it does from now on is no evidence."""


class Rewind(Struct):
    """The cell begins again in another process, against all that it has recorded by now."""

    cell: int


class Exited(Struct):
    """The study has ended. `code` is None if the runner had to end it."""

    code: int | None


Input = Heard | Disconnected | Drained | Sampled | LookedUp | StopRun | Signalled | Rewind | Exited
