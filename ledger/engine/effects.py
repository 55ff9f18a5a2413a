"""What the engine asks the runner to do. The engine never reads a stored body: it names the event instead."""

from msgspec import Struct

from ledger.chain.event import Event
from ledger.state import records as r
from ledger.state.entities import Call, Entry, Task
from ledger.wire.replies import AnyReply, Recorded
from seals.findings import Finding


class Append(Struct, gc=False):
    """Chain the event. The state has accepted it, and it is durable after the next `Commit`."""

    event: Event


class Commit(Struct):
    pass


class Send(Struct, gc=False):
    peer: int
    reply: AnyReply


class SendRecorded(Struct, gc=False):
    """Send the reply with the line and the payload of the event `ending`."""

    peer: int
    reply: Recorded
    ending: int


class SendRecalled(Struct):
    """Answer the question `id` with these actions' arguments and results."""

    peer: int
    id: int
    actions: list[Call]


class LookUp(Struct):
    """Ask what served the call, and answer with `LookedUp`. `slot` is its place in the polling schedule."""

    call: Call
    slot: int
    credentials: dict[str, str]


class Sample(Struct):
    """The study is silent. Answer with `Sampled`, so that a slow study isn't taken for a stuck one."""


class WakeAt(Struct):
    """Say `Drained` again at this time, if nothing happens before."""

    time: int


class EndStudy(Struct):
    """The study is stopped and has no call in flight. End its processes."""


class Warn(Struct):
    text: str


class Observed(Struct):
    """What a replayed study printed or tried, to be compared at the end."""

    task: int | None
    record: r.Record


class Unexpected(Struct):
    """A step that matches nothing in the record.

    It differs from the step that was `due`. With none due, it is one too many: `used` are the recorded ones like it.
    """

    task: Task
    record: r.Step
    payload: bytes
    cells: list[r.Tree]
    due: Call | Entry | None
    used: list[Call]


class Missing(Struct):
    """A recorded step that the study never asked for, with `more` after it."""

    task: Task
    step: Call | Entry
    more: int


Difference = Finding | Unexpected | Missing


class Found(Struct):
    """The study has left its record. The runner puts that into words, for which it may read the bodies."""

    difference: Difference


Effect = (
    Append | Commit | Send | SendRecorded | SendRecalled | LookUp | Sample | WakeAt | EndStudy | Warn | Observed | Found
)
