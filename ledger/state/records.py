"""The body of each kind of event. These are a stored format: SPEC.md lists them."""

from typing import Annotated, Any, ClassVar, Literal, TypeVar

import msgspec
from msgspec import Meta, Struct

from ledger.providers.records import Charge, Job, Usage
from ledger.state.protocol import Protocol

RULES = 2
"""What a new revision registers. A revision is held to the rules that it registered."""
SAFE_METHODS = frozenset({"GET", "HEAD", "OPTIONS"})

Tree = Any
Count = Annotated[int, Meta(ge=0, le=2**63 - 1)]
Quantity = Annotated[float, Meta(ge=0, le=1e15)]
Status = Literal["completed", "failed", "provider_missing", "ambiguous", "quarantined", "not_admitted"]


class Part(Struct, kw_only=True, omit_defaults=True, forbid_unknown_fields=True, gc=False):
    pass


class Record(Part, kw_only=True):
    kind: ClassVar[str]


class File(Part, kw_only=True):
    """One version of a file. `stored` is the `file` event with its content, from which credentials are removed.

    `path` is relative to the project. That of a file outside it begins with "../" or "/".
    `mode` is its permission bits, and `modified` its time in nanoseconds since 1970.
    """

    path: str
    sha256: str
    blake3: str
    size: Count
    stored: Count | None = None
    mode: Count | None = None
    modified: int | None = None


class Raised(Part, kw_only=True):
    """An exception, as far as it can be rebuilt. `type` is "module:qualname"."""

    type: str
    text: str = ""
    state: Tree = None


class Download(Part, kw_only=True):
    """The body of a GET's reply that is too large for an event, as it came over the wire."""

    size: Count
    blake3: str


class Reserved(Part, kw_only=True):
    """The most that a call may use. None where nothing bounds it.

    `calls` is the number of requests in a batch. With `open_input`, the provider adds input that nothing bounds.
    """

    input_tokens: Count = 0
    output_tokens: Count | None = None
    seconds: Quantity = 0
    cost_usd: Quantity | None = None
    calls: Count | None = 1
    open_input: bool = False


class Totals(Part, kw_only=True):
    """Counts and sums over calls, in integers so that they never depend on the order of addition."""

    intents: int = 0
    returns: int = 0
    unsent: int = 0
    ambiguous: int = 0
    quarantined: int = 0
    late: int = 0
    retries: int = 0
    reused: int = 0
    actions: int = 0
    accepted_actions: int = 0
    calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    microseconds: int = 0
    loading_microseconds: int = 0
    picodollars: int = 0
    held_calls: int = 0
    held_input_tokens: int = 0
    held_output_tokens: int = 0
    held_microseconds: int = 0
    held_picodollars: int = 0
    unknown_usage: int = 0
    priced: int = 0
    unpriced: int = 0
    held_unpriced: int = 0
    partly_priced: int = 0
    redrawn: int = 0


class Timing(Part, kw_only=True):
    """A task's wall time in microseconds, by exclusive category."""

    provider: Count = 0
    actions: Count = 0
    recall: Count = 0
    recorder: Count = 0
    rest: Count = 0


# A revision's life.


class Offered(Part, kw_only=True):
    """Revisions whose replies may be reused: the named ones, or else all.

    Those of another ledger have its `path`, its id as `ledger`, and the `size` and `head` up to which it is offered.
    """

    revisions: list[str] = []
    path: str | None = None
    ledger: str | None = None
    size: Count = 0
    head: str | None = None

    @property
    def spelled(self) -> str:
        """As it is written after `--reuse`."""
        return ":".join(filter(None, [self.path, *self.revisions])) or "all"


class Registration(Record, kw_only=True):
    """The payload lists the project as it began: names ended by NUL, those of folders by "/" and NUL.

    `watch`: the kernel reported each file that the study opened. `home` is the user's home folder.
    """

    kind = "registration"
    format: int
    rules: int
    sealtrail: str
    command: list[str]
    protocol: Protocol
    sources: list[File]
    python: str
    platform: str
    packages: dict[str, str]
    unindexed: dict[str, str] = {}
    """The packages that came from a "path", from "git" or from a "url", and not from a package index."""
    project: str
    python_path: list[str] = []
    timezone: str | None = None
    git_commit: str | None = None
    seed: Count
    hash_seed: str
    watch: bool = False
    home: str | None = None
    reuse: str | None = None
    """The one revision that version 0.1 could name. `reuses` has taken its place."""
    reuses: list[Offered] = []

    def offered(self) -> list[Offered]:
        return self.reuses if self.reuse is None else [*self.reuses, Offered(revisions=[self.reuse])]


class PublicProtocol(Record, kw_only=True):
    """The part of the registration that a public copy keeps."""

    kind = "protocol"
    rules: int
    protocol: Protocol


class Content(Record, kw_only=True):
    """The payload is a file's content."""

    kind = "file"


class Start(Record, kw_only=True):
    """A study process begins. It tries the `superseded` intents again, inside the `reopened` tasks."""

    kind = "start"
    superseded: list[int] = []
    reopened: list[int] = []
    on_ambiguous: Literal["resend", "abandon"] | None = None
    """The user's decision, until the next `start`, on each ambiguous request that the study tries again."""


class Stop(Record, kw_only=True):
    """An orderly stop that leaves the revision open."""

    kind = "stop"
    reason: str
    exit_code: int | None = None
    totals: Totals


class Close(Record, kw_only=True):
    """A revision ends. `exit_code` is set if the study ran to its end, and `message` if the user gave a reason."""

    kind = "close"
    status: Literal["completed", "frozen"]
    reason: str | None = None
    message: str | None = None
    exit_code: int | None = None
    unanswered: bool = False
    totals: Totals


class Decision(Record, kw_only=True):
    kind = "decision"
    choice: Literal["resend", "abandon"]


class Worker(Record, kw_only=True):
    """A cluster worker that ran cells."""

    kind = "worker"
    name: str
    python: str
    platform: str
    packages: dict[str, str]


# Steps: what the study asks for, and must ask for again in a resume or a replay.


class Step(Record, kw_only=True):
    """`within` is the action whose body took the step. `born` is the last event that the study's process
    had been handed when the step's lane began. `before` is the first event that had been released to that process
    and not yet handed over when it took the step, if there was one."""

    lane: str = ""
    born: Count = 0
    before: Count = 0
    within: int | None = None


class Schedule(Step, kw_only=True):
    """A list of cells, whose `size` task events follow at once. `digest` covers their labels.

    With `cluster`, each cell has a random seed of its own.
    """

    kind = "schedule"
    size: Count
    digest: str
    concurrency: Count
    cluster: bool = False


class Begin(Step, kw_only=True):
    kind = "task"
    labels: Tree


PUT_BACK = "again"
"""The `item` of something that went back into the queue that it came from, as a borrowed client does."""


class Intent(Step, kw_only=True):
    """An HTTP request with its body as the payload, or an action with its arguments as the payload.

    `fresh` are values in its URL or body that the client draws anew each time. They don't count in a match.
    """

    kind = "intent"
    method: str = ""
    url: str = ""
    headers: dict[str, str] = {}
    format: str | None = None
    model: str | None = None
    asks_model: bool = False
    opaque: bool = False
    """It is a POST in no known format, which may be a paid call."""
    reserved: Reserved | None = None
    credential: str | None = None
    fresh: list[str] = []
    prompt_secrets: str | None = None
    """A digest of the credentials that were replaced in its prompt, which tells apart prompts that differ in them."""
    item: str = ""
    """Names what its lane took from a queue or from `as_completed`, with a part after a slash for each lane since."""
    reused: int | None = None
    reused_from: str | None = None
    """The id of the ledger that holds the intent `reused`, if that is another."""
    draw: str | None = None
    """Of a reused call: the name that all copies of its reply share."""
    code: str | None = None
    """Of an action that may be reused: a digest of its code."""
    action: str | None = None
    key: str | None = None


class Refusal(Step, kw_only=True):
    """A request that wasn't sent. `request` is its match key in hex; `ends` is how far the refusal reaches."""

    kind = "refusal"
    request: str
    reason: str
    message: str
    ends: Literal["call", "cell", "run", "revision"]


class Rejection(Step, kw_only=True):
    """An action that its check turned down. The payload is its arguments."""

    kind = "rejection"
    action: str
    message: str


class Resubmission(Step, kw_only=True):
    """An action answered with the result of the first that had its key. The payload is its arguments."""

    kind = "resubmission"
    action: str
    key: str


class Recall(Step, kw_only=True):
    """A call of `ledger.recall`. It got the `count` matching actions that had returned before this event."""

    kind = "recall"
    action: str
    labels: Tree
    count: Count = 0


class Fact(Step, kw_only=True):
    kind = "fact"
    name: str
    value: Tree
    ulps: Count = 0


class Score(Step, kw_only=True):
    kind = "score"
    name: str
    value: Tree


class Abstention(Step, kw_only=True):
    kind = "abstention"


class Restart(Step, kw_only=True):
    kind = "restart"


# How calls and tasks end.


class Ending(Record, kw_only=True):
    """How a call ended. The payload is an action's result, or as much of the reply as came.

    `chunks` are the sizes of the pieces in which it came.
    """

    microseconds: Count = 0
    status: int | None = None
    reason: str = "OK"
    version: str = "HTTP/1.1"
    headers: list[tuple[str, str]] = []
    chunks: list[Count] = []
    error: Raised | None = None
    download: Download | None = None
    """It stands in for the payload."""


class Return(Ending, kw_only=True):
    """A reply, or an action's result. It is `whole` if it is complete and reports no error.

    It is `closed` if the study stopped reading it early. `error` is what was raised at its end.
    """

    kind = "return"
    closed: bool = False
    late: bool = False
    whole: bool = False
    usage: Usage = Usage()
    model: str | None = None
    id: str | None = None
    provider_fault: bool = False
    """The provider failed, though the status is 2xx or blames the request."""
    billed: bool = False
    """It may have been charged for, though the status is 4xx."""
    charge: Charge | None = None
    job: Job | None = None
    drawn_microseconds: Count = 0
    """Of a reused return: how long its call took when it was paid for."""
    redrawn: bool = False
    """An earlier revision had another answer to the same request."""


class Failure(Ending, kw_only=True):
    """A call that got no reply. It is ambiguous, unless it is known to be `unsent`.

    `cancelled`: the study gave up on it. `lost`: its process ended. `withheld`: the study saw none of its body.
    """

    kind = "failure"
    unsent: bool = False
    cancelled: bool = False
    lost: bool = False
    withheld: bool = False


class Metadata(Record, kw_only=True):
    """One lookup of what served a call. `slot` counts from 0 in the polling schedule."""

    kind = "metadata"
    slot: Count = 0
    found: bool = False
    model: str | None = None
    provider: str | None = None
    cost_usd: Quantity | None = None
    id: str | None = None
    problem: str | None = None


class Unseen(Record, kw_only=True):
    """The study cancelled the call between the storing of its return and its delivery."""

    kind = "unseen"


class Result(Record, kw_only=True):
    """What a task's code returned or raised."""

    kind = "result"
    value: Tree = None
    error: Raised | None = None


class Terminal(Record, kw_only=True):
    """The end of a task, with its own totals, or of a call's attestation."""

    kind = "terminal"
    status: Status | Literal["observation"]
    reason: str | None = None
    totals: Totals | None = None
    time: Timing | None = None


# What surrounds the study.


class Ambient(Record, kw_only=True):
    """Further values that one lane read from one source, such as a clock."""

    kind = "ambient"
    lane: str = ""
    name: str
    values: list[Tree]


class Tick(Record, kw_only=True):
    """A sleep ended or a timeout fell: the `number`th wait at `site` in its lane."""

    kind = "tick"
    lane: str = ""
    site: str
    number: Count = 0


class Overtaken(Record, kw_only=True):
    """Later replies reached the study while the thread that was handed the event `turn` was still at work on it.

    The first came once that thread had used `microseconds` of processor time. When its turn has ended, a second
    record says that the last one was the event `until`.
    """

    kind = "overtaken"
    turn: Count
    microseconds: Count = 0
    until: Count | None = None


class Variable(Record, kw_only=True):
    """An environment variable at its first read. None if it was unset; a placeholder if it is secret."""

    kind = "environment"
    name: str
    value: str | None


class Printed(Record, kw_only=True):
    kind = "print"
    lane: str = ""
    text: str


class Loaded(Record, kw_only=True):
    """The study ran or read this registered source."""

    kind = "source"
    path: str


class Input(Record, kw_only=True):
    """`secret`: a key file, of which nothing is kept but the name."""

    kind = "input"
    path: str
    file: File | None = None
    secret: bool = False
    unread: bool = False
    """Only its time was looked at, its name was given to a writer, or it was appended to and then emptied.
    The last `input` of a path counts."""


class Write(Record, kw_only=True):
    """The study is about to change `path` for the first time. `original` is what it held.

    `action` is the intent of the `@ledger.action` whose body changes it. `temporary`: it is private and no evidence.
    """

    kind = "write"
    path: str
    existed: bool = False
    folder: bool = False
    log: bool = False
    original: File | None = None
    action: int | None = None
    temporary: bool = False


class Output(Record, kw_only=True):
    """A written path as the run left it. `file` is None if it is gone."""

    kind = "output"
    path: str
    file: File | None = None


class Origin(Record, kw_only=True):
    """The study read `path`, which the earlier `revision` last wrote. `edited`: it had been changed in between."""

    kind = "origin"
    path: str
    revision: str
    edited: bool = False


class Cache(Record, kw_only=True):
    """A cache or a setting in a hidden folder of the home folder, at its first read or before its first change.

    `path` is relative to the home folder. The ledger holds neither the content nor a digest of it.
    """

    kind = "cache"
    path: str
    changed: bool = False
    existed: bool = False
    folder: bool = False
    size: Count = 0


class Snapshot(Record, kw_only=True):
    """The project's files as a run with no watch found them. `ledger.files.snapshot` reads the payload."""

    kind = "snapshot"


class Program(Record, kw_only=True):
    """A program that Python started and that is no action. The payload is its outcome, unless it is `rerun`.

    `key` is the match key, in hex, that its intent would have had. An `unfollowed` one has no key and no payload:
    it is a model's command that ran where nothing could record it.
    """

    kind = "program"
    lane: str = ""
    command: str
    key: str
    role: Literal["recorded", "rerun", "service", "unfollowed"]


class Uncaptured(Record, kw_only=True):
    """A connection that nothing recorded. `where` is a line of the study, and `program` is who connected."""

    kind = "uncaptured"
    address: str
    where: str = ""
    program: str = ""


class SignIn(Record, kw_only=True):
    """The outline of a token exchange, from which a replay is answered. `status` is None if no reply came.

    `url` has no query. `subject` is the role or scope that was asked for. `reply` has placeholders for credentials.
    """

    kind = "signin"
    method: str
    url: str
    subject: str = ""
    status: int | None = None
    content_type: str = ""
    reply: str = ""


class Place(Part, kw_only=True):
    """Byte ranges in the body of the event `seq`, counted after undoing a reply's content coding."""

    seq: Count
    spans: list[tuple[Count, Count]]


class Exposure(Record, kw_only=True):
    """Where earlier events hold a credential that was learnt only after they were stored."""

    kind = "exposure"
    places: list[Place]


# Records outside every revision.


class Lookup(Metadata, kw_only=True):
    """A lookup made after the fact. It changes no status."""

    kind = "lookup"


class Unblind(Record, kw_only=True):
    kind = "unblind"
    revision: str


class Retirement(Record, kw_only=True):
    """The user withdrew a closed revision, which is then no longer current."""

    kind = "_retirement"  # no application can have used a kind that starts so
    revision: str
    reason: str | None = None


_IN_REVISION: list[type[Record]] = [
    *(Registration, PublicProtocol, Content, Start, Stop, Close, Decision, Worker),
    *(Schedule, Begin, Intent, Refusal, Rejection, Resubmission, Recall, Fact, Score, Abstention, Restart),
    *(Return, Failure, Metadata, Unseen, Result, Terminal),
    *(
        Ambient,
        Tick,
        Overtaken,
        Variable,
        Printed,
        Loaded,
        Input,
        Write,
        Output,
        Origin,
        Cache,
        Snapshot,
        Program,
        Uncaptured,
    ),
    *(SignIn, Exposure),
]
RECORDS = {record.kind: record for record in _IN_REVISION}
OUTSIDE: dict[str, type[Record]] = {"lookup": Lookup, "unblind": Unblind, "_retirement": Retirement}

PUBLIC_KINDS = frozenset(
    {"protocol", "start", "stop", "close", "decision", "restart", "terminal", "score", "abstention"}
    | {"unblind", "_retirement", "seal"}
)
"""Kinds that no copy may withhold. They hold no text of the user's but the protocol, the names of scores
and a reason given to `ledger freeze` or `ledger retire`."""

_R = TypeVar("_R", bound=Record)
_encode = msgspec.json.Encoder().encode
_decoders: dict[str, msgspec.json.Decoder[Record]] = {}


def encode(record: Record, payload: bytes = b"") -> bytes:
    return b"%b\n%b" % (_encode(record), payload) if payload else _encode(record)


def decode(kind: str, data: bytes) -> Record:
    """Raises KeyError for an unknown kind, and ValueError or RecursionError for a malformed body."""
    if kind not in _decoders:
        _decoders[kind] = msgspec.json.Decoder(RECORDS.get(kind) or OUTSIDE[kind])
    end = data.find(b"\n")
    return _decoders[kind].decode(data if end < 0 else data[:end])


def read(shape: type[_R], data: bytes) -> _R:
    """Decodes a body whose kind is known."""
    return decode(shape.kind, data)  # type: ignore[return-value]
