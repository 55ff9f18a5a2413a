"""Answering a study from its revision's record, and noticing where it leaves it.

A resume goes live where the record ends, and stops at a difference. A replay never goes live, and collects
the differences as findings. A fresh run is a resume of an empty record.
"""

from collections import Counter
from collections.abc import Callable
from typing import Any

from ledger.runner import differences
from ledger.runner.desk import Desk, Ticket
from ledger.runner.tracks import Tracks
from ledger.state import records as r
from ledger.state.admission import WITHDRAWN
from ledger.state.entities import Call, Entry, Task
from ledger.state.playback import Playback, Recorded, required, shares_work
from ledger.values.tolerance import compare, explain
from ledger.wire.messages import Peer, Reply
from seals.findings import FINDING, Finding

RECORD_STALL_S = 5.0
END_OF_RECORD = "The record ends here."


class History:
    def __init__(self, desk: Desk, go_live: Callable[[Ticket], None] | None, *, on_cluster: bool = False) -> None:
        self._desk, self._revision, self._go_live = desk, desk.revision, go_live
        self.replay = go_live is None
        self._tracks = Tracks(desk.revision, on_cluster=on_cluster)
        self.playback = self._tracks.main.playback
        self.findings: list[Finding] = []
        self.notes: list[str] = []
        self.counts: Counter[str] = Counter()
        self.on_held: Callable[[Ticket, Call], None] = lambda ticket, call: self._past_the_end(ticket)
        self.on_entry: Callable[[Ticket, Entry], None] = lambda ticket, entry: None
        self._diverged: set[int | None] = set()
        self._early: list[Ticket] = []
        """New requests that wait until the record has been asked for again."""
        self._frozen: list[tuple[Ticket, str]] = []
        self._froze = False
        self._any_lane = self.replay

    def step(self, ticket: Ticket) -> None:
        record, task = ticket.record, ticket.task
        by_key, ticket.key = bool(ticket.key), ticket.key or self._revision.key_of(record, ticket.payload)
        step, playback = None, self._tracks.of(task).playback
        if playback.offers(task.id, ticket.key):
            any_lane = self._any_lane or shares_work(record.lane)
            step = playback.take(task.id, ticket.key, record.lane, any_lane=any_lane, fits=_fit(record))
        if step is None and by_key and self.replay:
            self._desk.reply(ticket, "again")
        elif step is None:
            self._new(ticket)
        elif isinstance(record, r.Rejection) != (isinstance(step, Entry) and step.record.kind == "rejection"):
            was, now = ("accepted", "rejects") if isinstance(record, r.Rejection) else ("rejected", "accepts")
            message = f"The action {record.action} was {was}, and its check now {now} it."
            self.differ(ticket, Finding("action_verdict_differs", message, step.seq, task.name))
        elif isinstance(step, Call):
            self._call(ticket, step)
        else:
            self._entry(ticket, step)

    def _call(self, ticket: Ticket, call: Call) -> None:
        self._tracks.of(ticket.task).order.reached(call.seq)
        if call.action is not None:
            self.counts["actions"] += call.ok
        else:
            self.counts["safe_requests" if call.safe else "requests"] += 1
        if call.state == "held" and not call.unseen:
            self.on_held(ticket, call)
        elif self._cut_off(call):
            self._past_the_end(ticket)
        elif call.released is None or call.unseen or call.lost or call.within is not None:
            self._desk.deliver(ticket, call)
        else:
            self._tracks.wait(call.released, ticket, call, (call.task, call.lane))

    def _cut_off(self, call: Call) -> bool:
        """Did the recorded run end with the call in flight? A cell that outlived its worker got an error instead."""
        cell = self._revision.tasks[call.task].cell()
        outlived = not self.replay or (cell is not None and cell.result is not None)
        return (call.lost or call.state == "pending") and call.seq > self._revision.last_start and not outlived

    def _entry(self, ticket: Ticket, entry: Entry) -> None:
        desk, was, record = self._desk, entry.record, ticket.record
        if isinstance(was, r.Refusal):
            if was.reason == WITHDRAWN.reason:
                cancelled = r.encode(r.Failure(unsent=True, cancelled=True))
                desk.send(ticket, Reply(ticket.id, "parked", kind="failure", line=cancelled))
            elif was.ends == "revision":
                self._freeze_at(ticket, was.message)
            else:
                desk.halt(ticket, was.message, was.ends)
        elif isinstance(was, r.Resubmission):
            self.counts["resubmissions"] += 1
            desk.deliver(ticket, self._revision.calls[entry.ref or 0])
        elif isinstance(was, r.Fact | r.Score):
            ulps = was.ulps if isinstance(was, r.Fact) else 0
            verdict = compare(was.value, record.value, ulps)
            self.counts[f"{was.kind}s_{verdict}"] += 1
            if verdict == "beyond":
                message = f"The {was.kind} {was.name!r} differs: {explain(was.value, record.value, ulps)}"
                self.find(Finding(f"{was.kind}_differs", message, entry.seq, ticket.task.name))
            desk.reply(ticket, "recorded" if verdict == "within" else "ok", value=was.value)
        else:
            self.counts[f"{was.kind}s"] += 1
            self.on_entry(ticket, entry)

    def _new(self, ticket: Ticket) -> None:
        record, task, playback = ticket.record, ticket.task, self._playback(ticket)
        due_in_lane = playback.left_in_lane(task.id, record.lane) and not shares_work(record.lane)
        if self._go_live is None:
            if due_in_lane or self._ran_to_its_end(task):
                self._unexpected(ticket)
            else:
                self._past_the_end(ticket)
        elif record.within is not None:
            self._go_live(ticket)
        elif task.result is not None or (due_in_lane and getattr(record, "method", "") not in r.SAFE_METHODS):
            self._unexpected(ticket)
        elif isinstance(record, r.Intent) and playback.calls_left(task.id) and not self._is_due(ticket):
            self._early.append(ticket)
        else:
            self._go_live(ticket)

    def _playback(self, ticket: Ticket) -> Playback:
        return self._tracks.of(ticket.task).playback

    def _is_due(self, ticket: Ticket) -> bool:
        """A GET costs nothing, and a call that is being tried again is no new request."""
        failed = ticket.task.failed.get(ticket.key, ())
        return ticket.record.method in r.SAFE_METHODS or any(call.superseded for call in failed)

    def _ran_to_its_end(self, task: Task) -> bool:
        close = self._revision.close
        return task.result is not None or (task.id is None and close is not None and close.exit_code == 0)

    def _unexpected(self, ticket: Ticket) -> None:
        finding = differences.unexpected(self._desk.store, self._playback(ticket), ticket)
        if isinstance(ticket.record, r.Fact | r.Score | r.Abstention):
            self.find(finding)
            self._desk.reply(ticket)
        else:
            self.differ(ticket, finding)

    def _past_the_end(self, ticket: Ticket) -> None:
        """Where the recorded run was stopped. Other lanes finish their part of the record first."""
        if isinstance(ticket.record, r.Fact | r.Score | r.Abstention):
            self._desk.reply(ticket)
        elif ticket.task.cell() is not None:
            self._desk.halt(ticket, END_OF_RECORD, "cell")
        else:
            self._early.append(ticket)

    def _freeze_at(self, ticket: Ticket, message: str) -> None:
        """The stop that froze the revision. As in the run, it waits for the other lanes, which it might cancel."""
        if ticket.task.cell() is not None:
            self._desk.halt(ticket, message, "cell")
        else:
            self._frozen.append((ticket, message))

    def _release_frozen(self) -> None:
        for ticket, message in self._frozen:
            self._desk.reply(ticket, "stop", value=(message, "revision"))
        self._frozen.clear()
        self._froze = True

    def find(self, finding: Finding) -> None:
        self.findings.append(finding)
        if not self.replay:
            self._desk.stop("diverged", finding.message, FINDING)

    def differ(self, ticket: Ticket, finding: Finding) -> None:
        """A difference that the study can't go on from. In a replay, the other cells still can."""
        cell = ticket.task.cell() if self.replay else None
        if not self._desk.deaf and (cell.id if cell else None) not in self._diverged:
            self.find(finding)
        if cell is not None:
            self._diverged.add(cell.id)
            self._desk.halt(ticket, finding.message, "cell")
        else:
            self._diverged.add(None)
            self._desk.stop("diverged", finding.message, FINDING)
            self._desk.halt(ticket, finding.message, "run")

    def has_diverged(self, task: Task) -> bool:
        return any(each.id in self._diverged for each in task.lineage())

    def end_task(self, task: Task) -> None:
        """Whatever the task hasn't asked for by now, it never will."""
        track = self._tracks.of(task)
        track.order.end_task(task.id)
        left = track.playback.give_up(task.id)
        for step in left:  # a task that was never begun
            if isinstance(step, Entry) and isinstance(step.record, r.Begin | r.Schedule):
                self._forget_children(task, step)
        if self.has_diverged(task):
            return
        missing = [step for step in left if required(step)]
        if missing:
            self.find(differences.never_made(self._desk.store, task, missing[0], len(missing) - 1))
        if skipped := sum(isinstance(step, Call) and step.safe and not step.within for step in left):
            self.notes.append(f"{skipped} recorded GET requests weren't repeated, as when a cache is warm.")

    def _forget_children(self, parent: Task, step: Entry) -> None:
        first = step.seq + (step.record.kind == "schedule")
        size = step.record.size if isinstance(step.record, r.Schedule) else 1
        for child in parent.children:
            if first <= child.seq < first + size:
                self._diverged.add(child.id)

    def finish(self) -> None:
        """The study has ended."""
        for task_id in sorted(self._tracks.tasks_left(), key=lambda task_id: task_id or 0):
            self.end_task(self._revision.tasks[task_id])

    def rewind(self, cell: Task) -> list[Task]:
        """The cell begins again in another process, against all that it has recorded by now."""
        return self._tracks.rewind(cell)

    def tapes(self, ticket: Ticket) -> None:
        task, playback = ticket.task.id, self._playback(ticket)
        value: Any = playback.tapes.get(task, {}), list(playback.ticks.get(task, ()))
        self._desk.reply(ticket, value=value)

    def wait(self, ticket: Ticket) -> None:
        wait, task = ticket.record, ticket.task.id
        seq = self._playback(ticket).ticks.get(task, {}).get((wait.lane, wait.site, wait.number), 0)
        self._tracks.wait(seq, ticket, None, (task, wait.lane) if wait.blocking else None)

    def withdraw(self, peer: Peer, ticket_id: int | None) -> None:
        """With no id, all of the peer's."""
        self._early = [
            ticket for ticket in self._early if ticket.peer is not peer or ticket_id not in (None, ticket.id)
        ]

    def advance(self) -> float | None:
        """Answers what is due. Returns how long to bear a silent study before calling `stalled`."""
        for ticket, call in self._tracks.due():
            if call is None:
                self._desk.send(ticket, Reply(ticket.id, ordered=True))
            elif call.state == "quarantined":
                self._freeze_at(ticket, f"The reply to intent {call.seq} is quarantined.")
            else:
                self._desk.deliver(ticket, call)
        patience_s = self._tracks.patience_s()
        if self._frozen and patience_s is None:
            lanes = {(ticket.task.id, ticket.record.lane) for ticket, _ in self._frozen}
            if self.playback.steps_left == sum(self.playback.left_in_lane(*lane) for lane in lanes):
                self._release_frozen()
        if self._froze and not self.playback.steps_left and not self._ran_to_its_end(self._revision.root):
            self._desk.stop("end_of_record", END_OF_RECORD)
        if self._early:
            self._release_early(patience_s is None)
        return RECORD_STALL_S if patience_s is None and (self._early or self._frozen) else patience_s

    def _release_early(self, nothing_waits: bool) -> None:
        stopping = self._desk.stopping
        if self._go_live is not None and stopping is None:
            ready = [ticket for ticket in self._early if not self._playback(ticket).calls_left(ticket.task.id)]
            self._go_on_with(ready, self._go_live)
        elif stopping is not None or (nothing_waits and not self.playback.steps_left):
            self._end_early()

    def _go_on_with(self, tickets: list[Ticket], proceed: Callable[[Ticket], None]) -> None:
        if tickets:
            self._early = [ticket for ticket in self._early if ticket not in tickets]
            for ticket in tickets:
                proceed(ticket)

    def _end_early(self) -> None:
        if self._revision.status != "completed":  # otherwise the script ended with these calls in flight
            self._desk.stop("end_of_record", END_OF_RECORD)
        if self._desk.stopping is not None:
            for ticket in self._early:
                self._desk.halt(ticket, self._desk.stopping.message, "run")
            self._early.clear()

    def stalled(self) -> None:
        if self._tracks.patience_s() is not None:
            self._tracks.skip()
        elif self._frozen:
            self._release_frozen()
        elif self._go_live is None:
            self._desk.stop("end_of_record", END_OF_RECORD)
        elif elsewhere := [each for each in self._early if self._playback(each).offers(each.task.id, each.key)]:
            self._any_lane = True  # the lanes aren't those that were recorded
            self._go_on_with(elsewhere, self.step)
        elif on_track := [t for t in self._early if (t.task.id, t.record.lane) in self._playback(t).known_lanes]:
            self._go_on_with(on_track, self._go_live)  # they fill the pool that the other lanes wait for
        elif self._early:
            self._unexpected(self._early.pop(0))


def _fit(record: r.Step) -> Callable[[Recorded], bool] | None:
    if not isinstance(record, r.Fact | r.Score):
        return None
    ulps = record.ulps if isinstance(record, r.Fact) else 0
    return lambda step: compare(step.record.value, record.value, ulps) != "beyond"  # type: ignore[union-attr]
