"""What the runner answers a tap. Each reply has the `id` of the question that it answers."""

from typing import Literal

from msgspec import Struct

from ledger.state import records as r
from ledger.wire.programs import Change

Reach = Literal["call", "cell", "run", "revision"]
"""How far a refusal or a stop reaches."""

Listing = dict[str, tuple[int, int] | None]
"""By name, a file's size and modification time, or None for a folder."""


class Turn(Struct, array_like=True, gc=False):
    """The tap hands replies that have a turn to the study one at a time, in the order in which they came.

    `seq` and `time` are those of the event that released the reply. `live` is false if that event is from the
    record. `overtaken` is set if later turns began before this one had ended, when it was recorded.
    """

    seq: int
    time: int
    live: bool
    overtaken: r.Overtaken | None = None


class Reply(Struct, array_like=True, gc=False, tag=True):
    id: int


class Ok(Reply):
    """There is nothing to say but that the question has been dealt with."""


class Refused(Reply):
    """The tap raises `Stopped`. If that `ends` only the call, it raises the client's own error."""

    message: str
    ends: Reach
    turn: Turn | None = None


class Go(Reply):
    """The intent is on disk as the event `call`, so the request may leave.

    With `hold`, the study may see none of the reply until all of it is recorded.
    """

    call: int
    hold: bool


class Proceed(Reply):
    """The tap already has the reply, or a timer has fallen. The study goes on when its turn comes."""

    turn: Turn


class Recorded(Reply):
    """How a call ended, from the record: the JSON `line` of a return or a failure, and its payload.

    `cancelled`: the study cancelled the call when it was recorded, and has to do so again.
    """

    turn: Turn | None
    kind: str
    cancelled: bool = False
    line: bytes = b""
    payload: bytes = b""


class Prefetched(Recorded):
    """In a replay, the answer to a later intent or timer of the lane that asked `id`, if that has this key.

    These come just before the reply to `id`, and hold until the process next asks the runner for a call or a timer.
    """

    key: bytes = b""
    required: bool = False
    """The study has to ask for it. It may skip a GET or a timer."""


def timer_key(tick: r.Tick) -> bytes:
    """What stands for a match key in a timer's `Prefetched`."""
    return f"{tick.site} {tick.number}".encode()


class SendBody(Reply):
    """The match key fits nothing in the record. The tap has to ask again with the request's body."""


class ReadAhead(Reply):
    """The request waits for calls in flight. The tap has to finish any that the study left unread, and ask again."""


class RecordedValue(Reply):
    """A fact is within its tolerance, and the study goes on with the value that was recorded."""

    value: r.Tree


class TaskBegun(Reply):
    task: int


class Scheduled(Reply):
    """The cells are the tasks from `first` on. With `apart`, each has random generators of its own."""

    first: int
    apart: bool


class TaskStatus(Reply):
    status: str


class RecalledAction(Struct, array_like=True, gc=False):
    seq: int
    labels: r.Tree
    arguments: bytes
    result: bytes


class Recalled(Reply):
    actions: list[RecalledAction]


class Tapes(Reply):
    """A task's ambient values by lane and source, and the lane, site and number of each timer that fell."""

    values: dict[str, dict[str, list[r.Tree]]]
    timers: list[tuple[str, str, int]]


class OriginalTape(Reply):
    """`values` is None once the study has left its original."""

    values: list[r.Tree] | None


class Source(Reply):
    """The sealed bytes of a registered source."""

    content: bytes


# Only a run on a cluster has the rest.


class Welcome(Reply):
    """To a worker's process: the project's files, and the packages that its sources import."""

    listing: Listing
    packages: list[str]


class RunCell(Reply):
    task: int


class Job(Struct, array_like=True):
    """What the cells of one `ledger.map` need: their pickled function, the project's files, and variables."""

    function: bytes
    listing: Listing
    variables: dict[str, str]


class Claimed(Reply):
    """The worker now holds the cell. `job` is None if it is that of the worker's last cell."""

    own_labels: r.Tree
    labels: r.Tree
    apart: bool
    job: Job | None


class Launched(Reply):
    """With an `outcome`, a stand-in takes the program's place. With a `number`, the runner follows the real one."""

    role: str
    number: int = 0
    prints_token: bool = False
    takes_commands: bool = False
    outcome: bytes | None = None
    shims: str | None = None
    """A folder to put first on the program's PATH."""


class LaunchVerdict(Reply):
    """What a program has turned out to be. `call` is its intent, if it is an action."""

    role: str
    call: int = 0
    reads: dict[str, str] = {}
    changes: list[Change] = []


class Chunk(Reply):
    data: bytes
    mode: int = 0


class CellOutcome(Struct, array_like=True):
    status: str
    value: r.Tree
    error: str | None


class CellOutcomes(Reply):
    """`restarts` is how many restarts the cells passed."""

    outcomes: list[CellOutcome]
    restarts: int


AnyReply = (
    Ok
    | Refused
    | Go
    | Proceed
    | Recorded
    | Prefetched
    | SendBody
    | ReadAhead
    | RecordedValue
    | TaskBegun
    | Scheduled
    | TaskStatus
    | Recalled
    | Tapes
    | OriginalTape
    | Source
    | Welcome
    | RunCell
    | Claimed
    | Launched
    | LaunchVerdict
    | Chunk
    | CellOutcomes
)
