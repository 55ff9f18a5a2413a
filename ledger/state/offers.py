"""What a revision offers to later ones: its replies, each with the request and the place that it answered."""

import json
from collections import Counter
from collections.abc import Callable, Hashable, Iterable
from contextlib import suppress

import msgspec
from blake3 import blake3
from msgspec import Raw, Struct

from ledger.chain.event import Event
from ledger.state import accounting
from ledger.state import records as r
from ledger.state.admission import STILL_ABANDONED
from ledger.state.entities import Call, Task, match_key
from ledger.state.revision import Revision
from ledger.state.revision_state import RevisionState
from ledger.values import canonical

INCIDENTAL_FIELDS = ("user", "metadata", "safety_identifier")
"""The fields of a model request that can't change its reply."""
KEY_BYTES = 16

_members = msgspec.json.Decoder(dict[str, Raw]).decode
_encode_sorted = msgspec.json.Encoder(order="sorted").encode


def reuse_key(intent: r.Intent, payload: bytes) -> bytes:
    """A digest that is equal for two intents just if the reply to one may answer the other."""
    if intent.asks_model and not intent.fresh:
        with suppress(ValueError, RecursionError):
            members = _members(payload)
            payload = _encode_sorted({name: members[name] for name in members if name not in INCIDENTAL_FIELDS})
    return match_key(intent, payload, (intent.code or intent.prompt_secrets or "").encode())


def name_of_draw(seq: int, time: int) -> str:
    """Names a reply by the intent that paid for it. Every copy of the reply has the same name, in any ledger."""
    return f"{time}-{seq}"


def said_in(format: str | None, ending: r.Return, payload: bytes) -> bytes:
    """What a reply says, without its ids and times, as far as those are known."""
    # Every command imports this module, and few need the readers of wire formats.
    from ledger.providers.messages import reply_messages
    from ledger.state.job_replies import content_of

    content = content_of(ending, payload)
    if messages := reply_messages(format, (), content):
        return json.dumps([[message.role, message.text] for message in messages]).encode()
    with suppress(ValueError, RecursionError):
        members = _members(content)
        return _encode_sorted({name: members[name] for name in members if name not in ("id", "created", "usage")})
    return content


class CallSite(Struct, array_like=True, frozen=True, gc=False):
    """Where in a study a request is made, in terms that are the same in the next run.

    `labels` is a digest of its task's labels. `task` also tells apart the tasks that have the same labels.
    `after` is the match key of the lane's request before it.
    """

    labels: bytes
    task: bytes
    lane: str
    after: bytes


class CallSites:
    """Gives each call of one revision its place. It has to be asked in the order of the calls."""

    def __init__(self, revision: RevisionState) -> None:
        self._revision = revision
        self._tasks: dict[int | None, tuple[bytes, bytes]] = {None: (b"", b"")}
        self._alike: Counter[bytes] = Counter()
        self._last: dict[tuple[int | None, str], bytes] = {}
        self._by_labels: dict[Hashable, Task] = {}

    def _name_new_tasks(self) -> None:
        for task_id in range(len(self._tasks), len(self._revision.tasks)):
            task = self._revision.tasks[task_id]
            labels = blake3(canonical(task.label_trees())).digest(8)
            kind = b"%b%b%b" % (self._tasks[(task.parent or self._revision.root).id][1], labels, task.lane.encode())
            self._alike[kind] += 1
            self._tasks[task_id] = labels, blake3(b"%b %d" % (kind, self._alike[kind])).digest(8)
            self._by_labels[labels] = task

    def labels_of(self, task: int | None) -> bytes:
        self._name_new_tasks()
        return self._tasks[task][0]

    def name_of(self, task: int | None) -> bytes:
        self._name_new_tasks()
        return self._tasks[task][1]

    def next_in(self, task: int | None, lane: str) -> CallSite:
        self._name_new_tasks()
        return CallSite(*self._tasks[task], lane, self._last.get((task, lane), b""))

    def note(self, call: Call) -> None:
        """A poll comes or doesn't by chance, so it moves nothing."""
        if not call.safe:
            self._last[call.task, call.lane] = call.key[:8]

    def may_yet_ask(self, labels: Hashable) -> bool:
        """Is a cell with these labels scheduled, and not ended?"""
        owner = self._by_labels.get(labels)
        return owner is not None and owner.scheduled and owner.status is None


class Offer(Struct, array_like=True, gc=False):
    """A call whose return, at `end`, may be reused. With no `end`, the place asked and got no answer.

    `lookup` is the event that attested it, and `job` the job that it started.
    """

    key: bytes
    place: CallSite
    seq: int
    end: int | None
    draw: str
    is_copy: bool = False
    cost_usd: float | None = None
    lookup: int | None = None
    job: str | None = None
    item: str = ""


class Offers(Struct):
    """Those of one revision. The `rows` stay encoded until one of the `keys` is asked for."""

    keys: bytes
    paid_keys: bytes
    """The keys of the offers that are no copies."""
    abandoned: list[tuple[bytes, bytes, str]]
    """The labels and the match key of each request that the user abandoned, and what to say if it comes again."""
    failed_jobs: list[str]
    rows: Raw

    def decoded(self) -> list[Offer]:
        return msgspec.msgpack.decode(self.rows, type=list[Offer])


def offers_in(name: str, events: Iterable[Event], draw_of: Callable[[int, int, r.Intent], str]) -> Offers:
    """Of the revision with these events. `draw_of` names the reply of an intent, given its seq and its time."""
    revision, named, lookups = Revision(name), {}, {}
    for event in events:
        intent = r.read(r.Intent, event.data or b"") if event.kind == "intent" else None
        revision.apply(event, intent)
        if intent is not None and may_be_offered(intent):
            named[event.seq] = reuse_key(intent, event.payload), draw_of(event.seq, event.time, intent)
        elif event.kind == "metadata":
            lookups[event.ref or 0] = event.seq
    return _offers_of(revision, named, lookups)


def _offers_of(revision: RevisionState, named: dict[int, tuple[bytes, str]], lookups: dict[int, int]) -> Offers:
    """`named` has the reuse key and the draw of each call that may be offered, and `lookups` its last lookup."""
    from ledger.providers.jobs import UPLOAD

    places, rows, abandoned = CallSites(revision), [], []
    failed_jobs = [fetch.job for fetch in revision.jobs.fetches.values() if not fetch.answered]
    job_of = {call.seq: job for job, call in revision.jobs.started.items()}
    has_live_job = not set(job_of.values()) <= set(failed_jobs)
    with_effects = _actions_with_effects(revision)
    unanswered = {call.seq for task in revision.tasks.values() for call in task.unanswered()}
    place_of: dict[int, CallSite] = {}
    first_of = first_attempts(revision)
    for call in revision.calls.values():
        if call.seq in first_of:
            place = place_of[first_of[call.seq].seq]
        else:
            place = place_of[call.seq] = places.next_in(call.task, call.lane)
            places.note(call)
        if call.seq in unanswered and call.decision == "abandon":
            message = f"Intent {call.seq} of {revision.name} was abandoned, so it isn't sent again."
            abandoned.append((place.labels, call.key, message))
        if call.seq not in named or call.seq in with_effects or (call.format == UPLOAD and not has_live_job):
            continue
        key, draw = named[call.seq]
        if is_reusable(call):
            cost = accounting.standalone_cost(call, revision.protocol)
            copy, lookup, job = call.reused is not None, lookups.get(call.seq), job_of.get(call.seq)
            rows.append(Offer(key, place, call.seq, call.end, draw, copy, cost, lookup, job, call.item))
        elif call.seq in unanswered:
            rows.append(Offer(key, place, call.seq, None, draw, item=call.item))
    for entry in revision.entries:
        if isinstance(entry.record, r.Refusal) and entry.record.reason in ("abandoned", STILL_ABANDONED):
            abandoned.append((places.labels_of(entry.task), entry.key, entry.record.message))
    answered = [row for row in rows if row.end is not None]
    return Offers(
        b"".join(dict.fromkeys(row.key for row in answered)),
        b"".join(dict.fromkeys(row.key for row in answered if not row.is_copy)),
        abandoned,
        failed_jobs,
        Raw(msgspec.msgpack.encode(rows)),
    )


def first_attempts(revision: RevisionState) -> dict[int, Call]:
    """By the seq of each call that tried an earlier one again, the first attempt.

    The rules count any identical request as the retry of a failed call. Where the failed call's own lane makes one
    next, that is the real retry, and the other was another item's.
    """
    repeats: dict[int, Call] = {}
    last: dict[tuple[int | None, str], Call] = {}
    for call in revision.calls.values():
        before = last.get((call.task, call.lane))
        if before is not None and before.key == call.key and not before.ok and before.state != "pending":
            repeats[call.seq] = before
        last[call.task, call.lane] = call
    repeated = {call.seq for call in repeats.values()}
    first_of: dict[int, Call] = {}
    for call in revision.calls.values():
        elsewhere = call.retry_of if call.retry_of and call.retry_of.seq not in repeated else None
        if (before := repeats.get(call.seq, elsewhere)) is not None:
            first_of[call.seq] = first_of.get(before.seq, before)
    return first_of


def may_be_offered(intent: r.Intent) -> bool:
    """An action has to ask for it. Of the safe requests, only those that may fetch a job's results are."""
    if intent.action is not None:
        return intent.code is not None
    return intent.method not in r.SAFE_METHODS or intent.format is not None


def is_reusable(call: Call) -> bool:
    if call.state != "returned":
        return False
    if call.action is not None:
        return call.ok
    return call.whole and (not call.safe or call.job in ("finished", "settled"))


def _actions_with_effects(revision: RevisionState) -> set[int | None]:
    """Those whose body did more than make requests. A reused result would leave that undone."""
    found = {call.within for call in revision.calls.values() if call.action is not None}
    for entry in revision.entries:
        record = entry.record
        found.add(
            record.within
            if isinstance(record, r.Step)
            else record.action
            if isinstance(record, r.Write) and not record.temporary
            else None
        )
    return found
