"""Live calls: admitting an intent, and recording how it ends."""

from collections import deque
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain

from msgspec import Struct

from ledger.engine.attestation import Attestations
from ledger.engine.effects import Warn
from ledger.engine.following import Following
from ledger.engine.outbox import Outbox
from ledger.engine.questions import Blockers, Question, Step
from ledger.providers.request import Asked
from ledger.state import admission, budget
from ledger.state import records as r
from ledger.state.admission import RefusalReason
from ledger.state.calls import is_late
from ledger.state.entities import Call
from ledger.state.metering import Meter
from ledger.state.reuse import Found, Reusable
from ledger.wire.replies import Go, ReadAhead
from seals.errors import Unusable
from seals.findings import INCONCLUSIVE, USAGE

MAX_ABANDONED_RETRIES = 100
READ_AHEAD_US = 1_000_000
"""How long the queue may stand still before a tap is asked to look for streams that the study has left unread."""
_GIVEN_UP = "This call was already given up."
_CROWDED = RefusalReason(
    "budget", "The calls in flight may use up the seconds. This only makes a request wait.", "call"
)


class _Request(Struct, eq=False):
    """An intent from when the study asks until its call ends. `asked` is None for an action."""

    step: Step
    intent: r.Intent
    asked: Asked | None
    call: Call | None = None
    reused: Found | None = None
    """The reply that is kept for it until its turn."""


class LiveCalls:
    def __init__(
        self, out: Outbox, attestations: Attestations, meter: Meter, reusable: Reusable | None, following: Following
    ) -> None:
        self._out, self._revision, self._attestations = out, out.revision, attestations
        self._meter, self._reusable, self._following = meter, reusable, following
        self._open: dict[tuple[int, int], _Request] = {}
        """By peer and question, those that wait or fly."""
        self._flying: dict[int, _Request] = {}
        self._queue: deque[_Request] = deque()
        """Requests that may fit the budget once calls in flight have given up their reservations."""
        self._stuck_since: int | None = None
        self._resubmitted: dict[int, list[_Request]] = {}
        """By the pending action that has their key."""
        self._waiters = Blockers()
        self._abandoned_retries = 0
        self.withdrawn: list[Step] = []
        """Requests cancelled while they waited. That is history only if the study goes on: a crash cancels too."""

    def request(self, step: Step, intent: r.Intent) -> None:
        asked = self._meter.read_request(intent, step.payload) if intent.action is None else None
        request = _Request(step, intent, asked)
        if intent.action is not None and (first := self._revision.keyed.get((intent.action, intent.key or ""))):
            self._resubmit(request, first)
        elif refused := self._admit(request):
            if self._can_wait(request, refused):
                self._wait(request)
                self._queue.append(request)
            else:
                self._refuse(step, refused)

    def _admit(self, request: _Request, patient: bool = True) -> RefusalReason | None:
        """Lets the request go, or tells it of the run's stop, or returns why it can't go now."""
        out, revision, reusable, step, intent = self._out, self._revision, self._reusable, request.step, request.intent
        if out.stopping is not None and intent.within is None:
            out.refuse(step, out.stopping.message, "run")
            return None
        found = request.reused or (reusable.find(step.task, intent, step.payload) if reusable else None)
        reused = found if found is not None and found.shelf.offered else None
        if reused is not None and request.reused is None and self._awaits_its_turn(request, reused):
            return None
        intent.reused, intent.reused_from, intent.draw = (
            (reused.offer.seq, reused.shelf.ledger, reused.offer.draw) if reused else (None, None, None)
        )
        if request.asked is not None and intent.method not in r.SAFE_METHODS:
            intent.reserved = None if reused else self._meter.reserve(intent, request.asked)
        previous = admission.retried(step.task, step.key, intent.lane, revision.protocol)
        refused = admission.why_refused(revision, step.task, intent, previous)
        if reused is None and reusable is not None:
            refused = refused or reusable.why_refused(step.task, intent, step.key)
        if refused is not None:
            return refused
        if patient and intent.reserved is not None and budget.crowded(revision):
            return _CROWDED
        event = out.record(intent, step.task.id, previous.seq if previous else None, step.payload, step.key)
        out.must_commit = True
        call = request.call = revision.calls[event.seq]
        self._flying[call.seq] = self._open[step.peer, step.id] = request
        step.payload = b""
        if reusable is not None and (warning := reusable.admitted(call, found)):
            out.effects.append(Warn(warning))
        if reused is not None:
            self._repeat(step, call, reused)
        else:
            if call.may_cost:
                self._following.paying(call)
            has_deadline = call.reserved is not None and revision.protocol.budget.seconds_per_call is not None
            out.reply(step, Go(step.id, call.seq, call.attested is not None or has_deadline))
        return None

    def _awaits_its_turn(self, request: _Request, reused: Found) -> bool:
        """Its intent is recorded only then, with its return, so that a crash leaves no reused call ambiguous."""
        then = partial(self._take_turn, request, self._revision.last_seq + 1)
        if request.intent.method in r.SAFE_METHODS or self._reusable is None:
            return False
        if self._following.holds_reply(request.step, reused.offer.draw, then):
            request.reused = reused
            self._reusable.claim(reused)
        return request.reused is not None

    def _take_turn(self, request: _Request, asked_before: int) -> None:
        intent, revision = request.intent, self._revision
        if asked_before <= revision.last_seq:
            intent.before = min(intent.before or asked_before, asked_before)
        if intent.within not in revision.pending:
            intent.within = None
        if refused := self._admit(request):
            self._refuse(request.step, refused)

    def _can_wait(self, request: _Request, refused: RefusalReason) -> bool:
        ceilings, reserved = self._revision.protocol.budget, request.intent.reserved
        return refused.reason == "budget" and reserved is not None and not budget.too_large(ceilings, reserved)

    def _wait(self, request: _Request) -> None:
        """What is recorded of it later has to say that it was asked for before the events in between."""
        request.intent.before = request.intent.before or self._revision.last_seq + 1
        self._open[request.step.peer, request.step.id] = request
        self._waiters.add(request.step)

    def _stop_waiting(self, request: _Request) -> None:
        if self._open.pop((request.step.peer, request.step.id), None) is not None:
            self._waiters.remove(request.step)

    def advance(self) -> int | None:
        """Admits from the front of the queue, at the same cost however long that is. Returns when to try again."""
        while self._queue:
            request = self._queue[0]
            if not request.step.withdrawn:
                self._stop_waiting(request)
                if request.step.task.phase == "open" and (refused := self._admit(request)):
                    self._wait(request)
                    if self._can_wait(request, refused) and self._room_may_come():
                        return self._look_for_unread(request)
                    self._stop_waiting(request)
                    if refused is _CROWDED:  # nothing in flight can end before this request does
                        self._admit(request, patient=False)
                    else:
                        self._refuse(request.step, refused)
            self._queue.popleft()
            self._stuck_since = None
        return None

    def _look_for_unread(self, first: _Request) -> int | None:
        """A stream ends only if it is read, and its reader may be waiting for this request. Only a tap can tell."""
        out, step = self._out, first.step
        if not step.can_read_ahead:
            return None
        if self._stuck_since is None:
            self._stuck_since = out.now
        elif abs(out.now - self._stuck_since) >= READ_AHEAD_US:
            self._stuck_since = out.now
            self._stop_waiting(self._queue.popleft())
            out.reply(step, ReadAhead(step.id))
            return out.now  # the next in the queue may fit
        return self._stuck_since + READ_AHEAD_US

    def _room_may_come(self) -> bool:
        calls = chain(self._revision.held.values(), self._revision.pending.values())
        return any(call.reserved is not None for call in self._moving(calls, self._waiters))

    def _moving(self, calls: Iterable[Call], *blockers: Blockers) -> Iterator[Call]:
        for call in calls:
            asked = request.step if (request := self._flying.get(call.seq)) else None
            if call.state == "held" or not any(each.hold_up(call, asked) for each in blockers):
                yield call

    def in_flight(self) -> Iterator[Call]:
        """The calls that can still end by themselves."""
        return self._moving(self._revision.pending.values(), self._waiters, self._out.blockers)

    def _refuse(self, step: Step, refused: RefusalReason) -> None:
        if refused.ends == "call":
            self._abandoned_retries += 1
            if self._abandoned_retries > MAX_ABANDONED_RETRIES:
                refused = RefusalReason(refused.reason, f"{refused.message} The study keeps asking for it.", "revision")
        seq = self._record_refusal(step, refused)
        if refused.ends == "run":
            self._out.stop(refused.reason, refused.message, USAGE if refused.reason == "protocol" else INCONCLUSIVE)
        self._out.refuse(step, refused.message, refused.ends, seq)

    def _record_refusal(self, step: Step, refused: RefusalReason) -> int:
        refusal = r.Refusal(
            lane=step.record.lane,
            before=step.record.before,
            within=step.record.within if step.record.within in self._revision.pending else None,
            request=step.key.hex(),
            reason=refused.reason,
            message=refused.message,
            ends=refused.ends,
        )
        return self._out.record(refusal, step.task.id, key=step.key).seq

    def _resubmit(self, request: _Request, first: Call) -> None:
        """Answers an action with the result of the `first` that had its key."""
        step, intent = request.step, request.intent
        if first.state == "pending":
            self._wait(request)
            self._resubmitted.setdefault(first.seq, []).append(request)
        elif first.state != "returned":
            message = f"The action with this key, intent {first.seq}, may have had its effect. It isn't repeated."
            self._refuse(step, RefusalReason("ambiguous", message, "cell" if step.task.cell() else "run"))
        elif step.task.phase == "open":
            again = r.Resubmission(
                lane=intent.lane,
                born=intent.born,
                before=intent.before,
                within=intent.within,
                action=first.action or "",
                key=intent.key or "",
            )
            event = self._out.record(again, step.task.id, first.seq, step.payload, step.key)
            self._out.deliver(step, first, seq=event.seq)

    def _repeat(self, step: Step, call: Call, earlier: Found) -> None:
        self._out.record(earlier.ending, call.task, call.seq, earlier.payload)
        if call.state == "held":
            self._attestations.begin(step, call, step.credentials, known=earlier.lookup)
        else:
            self._out.deliver(step, call)
        self._landed(call)

    def end(self, question: Question, call: Call, ending: r.Ending, payload: bytes) -> None:
        out, request = self._out, self._flying.get(call.seq)
        if request is None or (call.state != "pending" and not isinstance(ending, r.Return)):
            out.refuse(question, _GIVEN_UP, "cell")
            return
        if isinstance(ending, r.Return):
            ending.late = is_late(self._revision, call, ending.microseconds)
            if ending.status is not None:
                self._meter.read_reply(ending, payload, call)
        if (
            self._reusable is not None
            and self._reusable.is_redrawn(call, ending, payload)
            and isinstance(ending, r.Return)
        ):
            ending.redrawn = True
        if call.may_cost and isinstance(ending, r.Return) and ending.whole:
            self._following.paid(call)
        out.must_commit = True
        try:
            out.record(ending, call.task, call.seq, payload)
        except Unusable:  # it is too large to keep. Left pending, it would hold up the stop for ever
            if call.state == "pending":
                out.lose(call)
            self._landed(call)
            raise
        if call.state == "held":
            self._attestations.begin(question, call, request.step.credentials, tap_has_it=True)
        elif call.doubtful and call.state == "late":
            out.refuse(question, _GIVEN_UP, "cell")
        else:
            out.deliver(question, call, tap_has_it=True)
        self._landed(call)

    def _landed(self, call: Call) -> None:
        step = self._flying.pop(call.seq).step
        del self._open[step.peer, step.id]
        self._settled(call)

    def _settled(self, call: Call) -> None:
        for request in self._resubmitted.pop(call.seq, ()):
            if not request.step.withdrawn:
                self._stop_waiting(request)
                self._resubmit(request, call)

    def withdraw(self, peer: int, question: int) -> None:
        """The study cancelled the intent before it had the answer, so nothing was sent."""
        request = self._open.get((peer, question))
        if request is None:
            return
        if request.call is None:
            self._give_up(request)
            self.withdrawn.append(request.step)
        elif request.call.state == "pending":
            self._out.record(r.Failure(unsent=True, cancelled=True), request.call.task, request.call.seq)
            self._landed(request.call)

    def _give_up(self, request: _Request) -> None:
        self._stop_waiting(request)
        request.step.withdrawn = True

    def record_withdrawn(self) -> None:
        for step in self.withdrawn:
            if step.task.phase == "open":
                self._record_refusal(step, admission.WITHDRAWN)
        self.withdrawn.clear()

    def lose(self, peer: int) -> None:
        """The peer's calls in flight are ambiguous. A return that it still brings is late."""
        requests = [request for request in self._open.values() if request.step.peer == peer]
        for request in requests:
            if request.call is None:
                self._give_up(request)
        for request in requests:
            if request.call is not None and request.call.state == "pending":
                self._out.lose(request.call)
                self._settled(request.call)
