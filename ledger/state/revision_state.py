"""What is known of a revision after some of its events. The rules read this, and `revision` folds events into it."""

from msgspec import Struct

from ledger.chain.event import Event
from ledger.state import accounting
from ledger.state import records as r
from ledger.state.archive import Archive, Entries
from ledger.state.entities import Call, Task, match_key
from ledger.state.jobs import Jobs
from ledger.state.protocol import Protocol
from ledger.state.tables import MISSING, TASK, Illegal, after


class Freeze(Struct):
    """Why a revision admits nothing more, and must freeze."""

    reason: str
    message: str


class Pace(Struct):
    """What `budget.crowded` goes by. It covers the requests that have a reservation."""

    in_flight: int = 0
    answered: int = 0
    slowest_microseconds: int = 0


class RevisionState:
    """A `detailed` one keeps as `entries` the events that no call or task stands for. The rules need none."""

    registration: r.Registration

    def __init__(self, name: str, *, detailed: bool = True) -> None:
        self.name = name
        self.detailed = detailed
        self.public = False
        """An export withholds its bodies. It then has no `registration` and no calls, and its totals are as stated."""
        self.phase = "new"
        self.first_seq = self.first_time = self.last_seq = 0
        self.protocol = Protocol()
        self.rules = r.RULES
        self.reuses: list[r.Offered] = []
        self.on_ambiguous: str | None = None
        """The decision that the latest `start` made in advance."""
        self.archive = Archive()
        self.root = Task(None, 0, None, self.archive)
        self.tasks: dict[int | None, Task] = {None: self.root}
        self.calls = self.archive.calls
        self.pending: dict[int, Call] = {}
        self.held: dict[int, Call] = {}
        self.unseen: list[tuple[int, Call]] = []
        """The returns that the study's latest process cancelled, each with the seq that says so."""
        self.accepted: list[Call] = []
        self.keyed: dict[tuple[str, str], Call] = {}
        self.entries = Entries()
        self.starts: dict[int, r.Start] = {}
        self.totals = r.Totals()
        self.models: set[str] = set()
        """Those that its requests named."""
        self.pace = Pace()
        self.jobs = Jobs()
        self.freezing: Freeze | None = None
        self.stop: r.Stop | None = None
        self.close: r.Close | None = None
        self.last_start = self.restarts = self.last_restart = self.missing_cells = self.evidence = 0

    @property
    def status(self) -> str:
        return self.close.status if self.close and self.phase == "closed" else "open"

    @property
    def stop_reason(self) -> str | None:
        if self.close:
            return self.close.message or self.close.reason
        return self.stop.reason if self.stop else None

    def task_totals(self, task: Task) -> r.Totals:
        """The totals of a task's own calls, without those of the tasks inside it."""
        if self.public:
            return (task.work.totals if task.status else None) or r.Totals()
        return accounting.totals_of(map(self.calls.numbered, task.work.calls), self.protocol)

    def unanswered(self) -> bool:
        """Did a model request outside every task go without a whole reply?"""
        if self.public:
            return self.close is not None and self.close.unanswered
        abandoned = self.rules > 1 and self.root.refused == "ambiguous"
        return abandoned or any(call.asks_model for call in self.root.unanswered())

    def key_of(self, step: r.Step, payload: bytes | memoryview = b"") -> bytes:
        inside = self.calls.get(step.within) if step.within is not None else None
        return match_key(step, payload, inside.key if inside else b"")

    def task_status(self, task: Task) -> str:
        """The status that ending the task now would give it. A call still in flight never gets its reply."""
        status = task.outcome()
        if status != "quarantined" and (self.pending or self.held):
            for call in self.calls.at_hand(task.work.calls):
                if call.state == "pending" and (call.asks_model or call.action):
                    return "ambiguous"
                if call.state in ("pending", "held") and call.asks_model and status not in MISSING:
                    status = "provider_missing"
        return status

    def step(self, event: Event, task: Task, step: r.Step, *, retry: bool = False) -> None:
        """Notes that the task has taken a step, which it must be open for."""
        after(TASK, "a task", task.phase, "step")
        if step.within is not None and not self.public:
            inside = self.pending.get(step.within)
            if inside is None or inside.action is None:
                raise Illegal(f"it claims to be inside {step.within}, which is no running action")
        work = task.edit()
        work.progress[step.lane] = event.seq
        if task.failed and self.rules > 1 and isinstance(step, r.Intent | r.Schedule | r.Begin):
            work.new_work = work.new_work or {}
            work.new_work[step.lane] = event.seq
        if step.born > work.latest_born and not retry:
            work.latest_born = step.born

    def freeze(self, reason: str, message: str) -> None:
        self.freezing = self.freezing or Freeze(reason, message)
