"""What a tap tells its runner.

A record travels as its JSON `line`, because the tap removes credentials from those very bytes.
"""

from typing import Generic, Literal, TypeVar

from msgspec import Struct

from ledger.state import records as r
from ledger.wire import replies
from ledger.wire.replies import Ok

R = TypeVar("R", bound=replies.Reply, covariant=True)

Waiting = Literal[0, 1, 2]
IN_THREAD: Waiting = 0
AWAITS: Waiting = 1
BLOCKS_LOOP: Waiting = 2
"""How the sender waits for its reply: in a thread, by awaiting it, or by blocking a running event loop."""


class Message(Struct, Generic[R], array_like=True, gc=False, tag=True, kw_only=True):
    """`R` is the reply, which may always be a `Refused` instead. A message whose `id` is 0 wants none.

    `seen` is the latest event that the sender's process had been handed.
    """

    task: int | None = None
    id: int = 0
    waiting: Waiting = IN_THREAD
    seen: int = 0


# Steps: what the study has to ask for again in a resume or a replay.


class Intent(Message[replies.Go | replies.Recorded | replies.SendBody | replies.ReadAhead], kw_only=True):
    """A request or an action is about to begin. Only a lookup ever uses the `credentials`.

    In a replay, the match `key` may stand for the payload. If the tap had a `Prefetched` reply, it `took` that one,
    whose turn has this seq.
    """

    line: bytes
    payload: bytes = b""
    key: bytes = b""
    took: int = 0
    credentials: dict[str, str] | None = None
    can_read_ahead: bool = False


class Schedule(Message[replies.Scheduled], kw_only=True):
    line: bytes
    cells: list[r.Tree]


class Begin(Message[replies.TaskBegun], kw_only=True):
    line: bytes


class Recall(Message[replies.Recalled], kw_only=True):
    line: bytes


class Statement(Message[Ok | replies.RecordedValue], kw_only=True):
    """Any other step: a fact, a score, an abstention, a rejection or a restart."""

    kind: str
    line: bytes
    payload: bytes = b""


# How calls, tasks and waits end.


class Ending(Message[replies.Proceed], kw_only=True):
    """The return or the failure of the intent `call`."""

    call: int
    kind: str
    line: bytes
    payload: bytes = b""


class Unseen(Message[Ok], kw_only=True):
    """The study cancelled the intent `call` after its ending had been sent."""

    call: int


class Withdraw(Message[Ok], kw_only=True):
    """The study cancelled the `Intent` whose id is `question`, before it had the answer."""

    question: int


class Admit(Message[Ok | replies.TaskStatus], kw_only=True):
    """May this cell run? If not, the reply is the status that it has without running."""


class Result(Message[replies.TaskStatus], kw_only=True):
    line: bytes
    time: r.Timing


class TimerFell(Message[replies.Proceed], kw_only=True):
    tick: r.Tick


class AwaitTimer(Message[replies.Proceed], kw_only=True):
    """Asks for a recorded timer to fall in its turn. With `blocking`, its lane does nothing else meanwhile.

    The tap wants no reply if it had a `Prefetched` one with this `key`.
    """

    tick: r.Tick
    blocking: bool
    key: bytes = b""


class AwaitRecord(Message[replies.Proceed], kw_only=True):
    """A timer that isn't in the record is up. It may fall once the record is used up, or the study needs it to.

    A take from a queue between processes waits in the same way.
    """


class AwaitStop(Message[Ok], kw_only=True):
    """Asks for the stop that the run has come to, once the calls in flight have ended."""

    lane: str | None = None


class AskTapes(Message[replies.Tapes], kw_only=True):
    pass


class AskOriginal(Message[replies.OriginalTape], kw_only=True):
    """In a reuse, asks in which order the original revision's lane was handed its futures."""

    lane: str
    name: str


class Note(Message[Ok], kw_only=True):
    """A record of what surrounds the study, such as ambient values, a variable or printed text."""

    kind: str
    line: bytes


class GiveUp(Message[Ok], kw_only=True):
    """The study can't go on: it has left its record at the intent `call`, or it has misused the API."""

    why: Literal["difference", "error"]
    text: str
    call: int | None = None


ForEngine = (
    Intent
    | Schedule
    | Begin
    | Recall
    | Statement
    | Ending
    | Unseen
    | Withdraw
    | Admit
    | Result
    | TimerFell
    | AwaitTimer
    | AwaitRecord
    | AwaitStop
    | AskTapes
    | AskOriginal
    | Note
    | GiveUp
)


# The runner deals with these itself.


class Touch(Message[Ok | replies.Source], kw_only=True):
    """The study is about to use a project file."""

    path: str
    use: str
    action: int = 0


class Learnt(Message[Ok], kw_only=True):
    """A credential that the tap has come upon, for the runner to replace too. It is never stored."""

    value: str
    placeholder: str


Topic = Literal["warning", "cause", "imported", "denied"]


class FetchDownload(Message[Ok | replies.Chunk], kw_only=True):
    """Asks for part of a download that the ledger holds only by its digest. The reply is `Ok` if it is nowhere."""

    url: str
    download: r.Download
    offset: int


class Remark(Message[Ok], kw_only=True):
    """Something that only the tap can see.

    "cause": a likely reason for a divergence. "imported": modules, whose versions may be one.
    "denied": a write or a Unix socket that the replay's guard refused.
    """

    topic: Topic
    text: str


# Programs that Python starts.


class Launch(Message[replies.Launched], kw_only=True):
    """The study is about to start a program. `line` and `arguments` are those of its intent, should it be an action.

    `python`: it is a script of this environment. `through_gateway`: its arguments name the gateway. `scripts`
    has the text of each script that it runs and that the study wrote. `piped`: its input is a pipe.
    `only_asks`: the tap only wants to know whether it is an action.
    """

    line: bytes
    arguments: bytes
    words: list[str]
    folder: str
    python: bool
    through_gateway: bool = False
    scripts: list[str] = []
    piped: bool = False
    only_asks: bool = False


class LaunchAdmitted(Message[Ok], kw_only=True):
    number: int
    call: int


class LaunchInput(Message[Ok], kw_only=True):
    """A shell or an interpreter is about to be given this text."""

    number: int
    text: str


class LaunchEnded(Message[replies.LaunchVerdict], kw_only=True):
    """`piped`: it was given input. `streams` are the inodes of the files that its output went to."""

    number: int
    piped: bool
    cut_short: bool
    streams: list[int]


class LaunchOutcome(Message[Ok], kw_only=True):
    number: int
    outcome: bytes


class FetchChange(Message[Ok | replies.Chunk], kw_only=True):
    """Asks for part of a file that a recorded program wrote. The reply is `Ok` if its content is nowhere."""

    file: r.File
    offset: int


ForPrograms = Launch | LaunchAdmitted | LaunchInput | LaunchEnded | LaunchOutcome | FetchChange


# Only a run on a cluster has the rest.


class FarmOut(Message[replies.CellOutcomes], kw_only=True):
    """From the study: run the `size` cells from the task `first` on, with the pickled `function`."""

    first: int
    size: int
    concurrency: int
    apart: bool
    function: bytes
    packages: list[str]
    variables: dict[str, str]


class Hello(Message[replies.Welcome], kw_only=True):
    worker: r.Worker


class Imported(Message[Ok], kw_only=True):
    """The worker has imported the study, and is `lacking` these of the packages that its sources name."""

    worker: str
    lacking: list[str]


class NextCell(Message[replies.RunCell], kw_only=True):
    pass


class Claim(Message[Ok | replies.Claimed], kw_only=True):
    """Asks to hold the cell. The reply is `Ok` if the cell is done, or is another worker's."""


class Fetch(Message[Ok | replies.Chunk], kw_only=True):
    path: str
    offset: int


Change = Literal["write", "append", "folder", "remove"]


class Upload(Message[Ok], kw_only=True):
    path: str
    change: Change
    data: bytes


class CellDone(Message[Ok], kw_only=True):
    error: str | None


ForCluster = FarmOut | Hello | Imported | NextCell | Claim | Fetch | Upload | CellDone
AnyMessage = ForEngine | Touch | Learnt | FetchDownload | Remark | ForPrograms | ForCluster
