"""The calls of paired tasks. They match by key, in any order; those left over are lined up by lane."""

from collections import Counter, defaultdict
from collections.abc import Collection
from operator import attrgetter

from blake3 import blake3

from ledger.state import records as r
from ledger.state.entities import Call, Task
from ledger.views.changes import short
from ledger.views.diff import replies
from ledger.views.diff.edits import Edits, Request
from ledger.views.diff.examples import Tally
from ledger.views.diff.jobs import Jobs
from ledger.views.diff.pairing import lane_order, matched
from ledger.views.diff.replies import Reply
from ledger.views.diff.result import Diff, counted
from ledger.views.diff.sides import Side
from ledger.views.tally import family

_UNSENT: dict[type[r.Record], str] = {
    r.Refusal: "refused requests",
    r.Rejection: "rejected actions",
    r.Resubmission: "resubmitted actions",
}


def reused_actions(side: Side) -> set[bytes]:
    """Their match keys. Their bodies didn't run, so what those asked for on the other side is no difference."""
    return {call.key for call in side.revision.accepted if call.reused is not None}


def last_attempts(task: Task, side: Side, skipped: Collection[bytes] = ()) -> list[Call]:
    """A request that was retried counts once, with its last ending. Those inside the `skipped` actions don't count."""
    calls = list(task.calls)
    retried = {call.retry_of.seq for call in calls if call.retry_of}
    calls = [call for call in calls if not call.superseded and call.seq not in retried]
    if skipped:
        calls = [call for call in calls if not call.within or side.revision.calls[call.within].key not in skipped]
    return sorted(calls, key=lambda call: lane_order(call.lane))


def _opening(calls: list[Call]) -> Call | None:
    return next((call for call in calls if call.asks_model), calls[0] if calls else None)


class Requests:
    def __init__(self, diff: Diff, left: Side, right: Side) -> None:
        self._diff, self._left, self._right = diff, left, right
        self._first = Edits("first", "pair" if left.arm else "first request")
        self._later = Edits("later", "later request")
        self._outside = Edits("script", "request")
        self._replies = Tally()
        self._alone = {"removed": Tally(), "added": Tally()}
        self._unsent: defaultdict[str, Tally] = defaultdict(Tally)
        self._jobs = Jobs(left, right)
        self._skipped = reused_actions(left) | reused_actions(right)
        self._hidden = 0
        self._counted: Call | None = None

    def compare_openings(self, a: Task, b: Task) -> bool:
        """The first requests of two arms' cells. Returns whether they are the same."""
        one, other = (
            _opening([call for task in family(cell) for call in last_attempts(task, side, self._skipped)])
            for cell, side in ((a, self._left), (b, self._right))
        )
        self._first.compared += 1
        self._counted = one
        if one and other:
            return self._same_request(self._first, a, one, other)
        if call := one or other:
            self._add_alone("removed" if one else "added", a if one else b, call)
        return call is None

    def compare(self, a: Task, b: Task) -> None:
        self._compare_unsent(a, b)
        old, new = self._jobs.compare(
            a, last_attempts(a, self._left, self._skipped), last_attempts(b, self._right, self._skipped)
        )
        opening = _opening(old)
        pairs, old, new = matched(old, new, attrgetter("key"))
        in_line = [other.seq for one, other in pairs if not one.lane and not other.lane]
        if in_line != sorted(in_line):
            self._diff.note("Some identical requests were made in another order.")
        for key in (attrgetter("action", "safe", "asks_model", "lane"), attrgetter("action", "safe", "asks_model")):
            if old and new:
                more, old, new = matched(old, new, key)
                pairs += more
        unequal: list[tuple[Call, Call]] = []
        for one, other in sorted(pairs, key=lambda pair: pair[0].seq):
            edits = self._outside if a.id is None else self._first if one is opening else self._later
            if self._left.arm:
                edits = self._later
            edits.compared += one != self._counted
            if self._same_request(edits, a, one, other) and not self._same_reply(one, other):
                unequal.append((one, other))
        self._add_replies(a, unequal)
        for change, task, calls in (("removed", a, old), ("added", b, new)):
            for call in calls:
                self._add_alone(change, task, call)

    def _same_request(self, edits: Edits, task: Task, a: Call, b: Call) -> bool:
        old, new = Request.read(self._left, a), Request.read(self._right, b)  # a key leaves out the headers
        if old != new:
            edits.add(task, a, old, b, new)
        return old == new

    def _same_reply(self, a: Call, b: Call) -> bool:
        """True also where it can't be told, which `report` makes a doubt."""
        old, new = Reply(self._left, a), Reply(self._right, b)
        self._replies.compared += 1
        if old.outcome != new.outcome:
            return False
        if old.hidden or new.hidden:
            self._hidden += 1
            return True
        return old.plainly_equals(new) or old.content() == new.content()

    def _add_replies(self, task: Task, unequal: list[tuple[Call, Call]]) -> None:
        """Identical requests made at once may get each other's replies, which is no difference."""
        repeats = Counter(a.key for a, _ in unequal)
        racing = [pair for pair in unequal if repeats[pair[0].key] > 1 and (pair[0].lane or pair[1].lane)]
        if racing:
            left = [(a, _said(self._left, a)) for a, _ in racing]
            right = [(b, _said(self._right, b)) for _, b in racing]
            _, left, right = matched(left, right, lambda each: (each[0].key, each[1]))
            rest = matched((a for a, _ in left), [b for b, _ in right], attrgetter("key"))
            raced = {a.seq for a, _ in racing}
            unequal = [pair for pair in unequal if pair[0].seq not in raced] + rest[0]
            unequal += zip(rest[1], rest[2], strict=True)
        for a, b in unequal:
            if self._replies.add():
                text = replies.explain(Reply(self._left, a), Reply(self._right, b))
                self._replies.example(task, text, left=a.end, right=b.end)

    def _add_alone(self, change: str, task: Task, call: Call) -> None:
        if self._alone[change].add():
            request = Request.read(self._left if change == "removed" else self._right, call).envelope
            what = f"the action {call.action}" if call.action else f"{request['method']} {request['URL']}"
            self._alone[change].example(task, f"{short(what)} (event {call.seq})", seq=call.seq)

    def _compare_unsent(self, a: Task, b: Task) -> None:
        old, new = self._left.entries(a, *_UNSENT), self._right.entries(b, *_UNSENT)
        if old or new:
            _, old, new = matched(old, new, lambda entry: (entry.record.kind, entry.key))
            for side, entries in ((self._left, old), (self._right, new)):
                for entry in entries:
                    if (tally := self._unsent[entry.record.kind]).add():
                        tally.example(a, f"only in {side.name} (event {entry.seq})", seq=entry.seq)

    def report(self) -> None:
        diff = self._diff
        for edits in (self._first, self._outside, self._later):
            edits.report(diff)
        for side, (change, tally) in zip((self._left, self._right), self._alone.items(), strict=True):
            tally.report(diff, "requests", change, f"{counted(tally.count, 'request')} only in {side.name}")
        share = f"{self._replies.count:,} of {counted(self._replies.compared, 'identical request')}"
        self._replies.report(diff, "requests", "reply", f"{share} got a different reply")
        self._jobs.report(diff)
        for kind, tally in self._unsent.items():
            tally.report(diff, "requests", kind, f"{_UNSENT[r.RECORDS[kind]]} on one side only: {tally.count:,}")
        if self._hidden:
            diff.doubts.append(f"The replies to {counted(self._hidden, 'request')} aren't attested, so weren't read.")


def _said(side: Side, call: Call) -> tuple[str, bytes]:
    reply = Reply(side, call)
    return reply.outcome, b"%d" % id(call) if reply.hidden else blake3(reply.content()).digest(16)
