"""SPEC.md's legal orders, for the second verifier. Whatever can be worked out afresh each time, is."""

import json
import re
from collections import Counter
from types import SimpleNamespace
from typing import NamedTuple
from urllib.parse import urlsplit

from blake3 import blake3

from tests.spec.notation import RECORDS, canonical, is_number, need, parse, plain_path, shaped, table

REVISION, CALL, TASK = table("revision"), table("call"), table("task")
TROUBLES = ["quarantined", "ambiguous", "not_admitted", "provider_missing", "completed"]


class Event(NamedTuple):
    seq: int
    revision: str | None
    kind: str
    task: int | None
    ref: int | None
    time: int
    body: bytes | None

    @property
    def payload(self):
        return self.body.partition(b"\n")[2]


class Task:
    def __init__(self, number=None, seq=None, parent=None, scheduled=False, lane=""):
        self.number, self.seq, self.parent, self.scheduled, self.lane = number, seq, parent, scheduled, lane
        self.depth = parent.depth + 1 if parent else 0
        self.state, self.result, self.end, self.mark = "open", None, None, None
        self.calls, self.failed, self.children, self.progress, self.birth = [], [], [], {}, 0
        self.work = {}

    def move(self, move):
        self.state = TASK[self.state][move]

    def moved_on(self, seq, lane):
        return self.progress.get(lane, 0) > seq or self.birth >= seq

    def trouble(self):
        found = [self.mark or "completed", *(child.trouble() for child in self.children if not child.scheduled)]
        for call in self.failed:
            if call.state == "quarantined":
                found.append("quarantined")
            elif call.doubtful and (call.intent.asks_model or call.is_action):
                found.append("ambiguous")
            elif call.intent.asks_model:
                found.append("provider_missing")
        return min(found, key=TROUBLES.index)

    def status(self):
        trouble = self.trouble()
        if trouble in ("quarantined", "ambiguous"):
            return trouble
        if any(call.state == "pending" and (call.is_action or call.intent.asks_model) for call in self.calls):
            return "ambiguous"
        if self.result is None:
            return "not_admitted"
        if trouble != "completed":
            return trouble
        if any(call.state == "held" for call in self.calls):
            return "provider_missing"
        return "failed" if self.result.error else "completed"


class Call:
    def __init__(self, event, intent, task, same, route, retries):
        self.seq, self.intent, self.task, self.same, self.route = event.seq, intent, task, same, route
        self.retries, self.attempt = retries, retries.attempt + 1 if retries else 0
        self.is_action, self.safe = intent.action is not None, intent.method in ("GET", "HEAD", "OPTIONS")
        self.state, self.microseconds = "pending", 0
        self.reply = self.payload = self.end = self.decision = self.metadata = None
        self.doubtful = self.lost = self.superseded = self.has_failed = False
        self.started, self.job_is_open, self.results = False, False, 0

    @property
    def ok(self):
        reply = self.reply
        if reply is None or reply.late or self.state == "quarantined":
            return False
        if self.is_action:
            return reply.error is None
        if reply.provider_fault:
            return False
        return reply.whole or reply.status in (*range(300, 401), 413, 422) or (reply.closed and reply.status < 300)

    def verdict(self):
        last, route = self.metadata, self.route
        if last is None:
            return None
        if not last.found:
            return "quarantined" if route.via == "response" or last.slot == len(route.poll) - 1 else None
        accepted = last.model is not None and last.model == route.models.get(self.intent.model)
        if route.via == "openrouter":
            accepted &= last.id == self.reply.id and None not in (last.id, last.cost_usd, last.provider)
        return "observation" if accepted else "quarantined"

    def cost(self, prices):
        if self.reply is None:
            return None
        usage, charge, price = self.reply.usage, self.reply.charge, prices.get(self.intent.model or "")
        for stated in (self.metadata and self.metadata.cost_usd, usage.cost_usd, charge and charge.usd):
            if stated is not None:
                return stated
        if price is None or None in (usage.input_tokens, usage.output_tokens):
            return None
        cached = 0 if price.cached_input is None else min(usage.cached_tokens or 0, usage.input_tokens)
        fresh = (usage.input_tokens - cached) * price.input + usage.output_tokens * price.output
        return (fresh + cached * (price.cached_input or 0)) / 1e6

    def totals(self, prices):
        if self.is_action:
            return Counter(actions=1, accepted_actions=self.ok, ambiguous=self.state == "ambiguous")
        sums, reserved = Counter(intents=1, retries=self.attempt > 0), self.intent.reserved

        if self.state == "unsent":
            sums["unsent"] = 1
        elif self.state in ("pending", "ambiguous"):
            sums["ambiguous"] = 1
            if reserved:
                sums.update(held(reserved), held_microseconds=max(round(reserved.seconds * 1e6), self.microseconds))
        else:
            sums.update(returns=1, late=self.state == "late", quarantined=self.state == "quarantined")
            sums.update(reused=self.intent.reused is not None, redrawn=self.reply.redrawn)
            if self.results and self.intent.reused is None:
                sums.update(self.use(shaped({"calls": self.results}, "Reserved"), prices))
            if reserved:
                sums.update(microseconds=self.microseconds)
                sums.update(held(reserved) if self.job_is_open else {} if self.started else self.use(reserved, prices))
        return sums

    def use(self, reserved, prices):
        reply, usage, calls = self.reply, self.reply.usage, held(reserved)["held_calls"]
        ran = reply.billed or not 300 <= reply.status < 500
        sums = Counter(calls=calls if ran else min(calls, 1))
        sums["loading_microseconds"] = min(round((usage.load_seconds or 0) * 1e6), self.microseconds)
        for name in ("input_tokens", "output_tokens"):
            sums[name] = getattr(usage, name) or 0
            if ran and getattr(usage, name) is None:
                sums["unknown_usage"], sums[f"held_{name}"] = 1, getattr(reserved, name) or 0
        if (cost := self.cost(prices)) is not None:
            charged = usage.cost_usd is None and not (self.metadata and self.metadata.cost_usd is not None)
            sums.update(priced=1, picodollars=round(cost * 1e12))
            sums["partly_priced"] = bool(charged and reply.charge and reply.charge.partial)
        elif ran and (self.intent.asks_model or self.intent.opaque or self.results):
            sums.update({"unpriced": 1} if reserved.cost_usd is None and reply.status < 300 else held_cost(reserved))
        return sums


def held_cost(reserved):
    return {"held_unpriced": reserved.cost_usd is None, "held_picodollars": round((reserved.cost_usd or 0) * 1e12)}


def held(reserved):
    return {
        "held_calls": 1 if reserved.calls is None else reserved.calls,
        "held_input_tokens": reserved.input_tokens,
        "held_output_tokens": reserved.output_tokens or 0,
        **held_cost(reserved),
    }


def identity(intent, payload):
    if intent.action is not None:
        return intent.action, payload
    content_type = intent.headers.get("content-type", "")
    if content_type.startswith("multipart/") and (found := re.search('boundary="?([^";]+)', content_type)):
        payload = payload.replace(f"--{found[1]}".encode(), b"--")
    url = intent.url
    for value in intent.fresh:
        url, payload = url.replace(value, ""), payload.replace(value.encode(), b"")
    return intent.method, url, payload


def members(payload):
    """A JSON object's members, each as the text of its value. None if it is no object."""
    try:
        text = payload.decode().strip()
        if not isinstance(json.loads(text), dict):
            return None
    except ValueError:
        return None
    found, at, decode = {}, 1, json.JSONDecoder().raw_decode
    while (at := text.find('"', at)) > 0:
        name, at = decode(text, at)
        start = re.compile(r"\s*:\s*").match(text, at).end()
        at = decode(text, start)[1]
        found[name] = text[start:at]
    return found


def reusable_as(intent, payload):
    if intent.asks_model and not intent.fresh and (found := members(payload)) is not None:
        ignored = ("user", "metadata", "safety_identifier")
        counted = {name: found[name] for name in found if name not in ignored}
        return intent.code, intent.prompt_secrets, intent.method, intent.url, counted
    return intent.code, intent.prompt_secrets, identity(intent, payload)


def over(amount, ceiling):
    return amount is not None and ceiling is not None and amount > ceiling


class Tasks:
    """What a full revision and a public one share. `events` are the ledger's so far."""

    def __init__(self, name, earlier, events):
        self.name, self.earlier, self.events = name, earlier, events
        self.phase, self.root = "new", Task()
        self.tasks = {None: self.root}

    def plain_parent(self, ref):
        return {task.seq: task for task in self.tasks.values()}[ref]

    def begin(self, event, parent, scheduled, lane=""):
        need(event.task == len(self.tasks) and parent.depth < 64)
        self.tasks[event.task] = Task(event.task, event.seq, parent, scheduled, lane)
        parent.children.append(self.tasks[event.task])

    def reopen(self, numbers):
        for number in numbers:
            self.tasks[number].move("reopen")
            self.tasks[number].result = self.tasks[number].end = None

    def all_ended(self):
        return all(task.state == "ended" for task in self.tasks.values() if task.parent)


class PublicRevision(Tasks):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.schedules, self.intents = {}, set()

    def seal(self, event, files):
        self.phase = REVISION[self.phase]["seal"]

    def apply(self, event):
        kind, self.phase = event.kind, REVISION[self.phase][event.kind]
        record = None if event.body is None else parse(event)
        if kind == "task":
            scheduled = event.ref in self.schedules
            parent = self.schedules[event.ref] if scheduled else self.plain_parent(event.ref)
            need((scheduled or parent.state == "open") and (record is None or type(record.labels) is dict))
            self.begin(event, parent, scheduled)
        task = self.tasks[event.task]
        if kind == "schedule":
            self.schedules[event.seq] = task
        elif kind == "intent":
            self.intents.add(event.seq)
        elif kind in ("return", "failure", "metadata", "unseen", "decision"):
            need(event.ref in self.intents)
        elif kind == "result":
            need(task.parent)
            task.move("result")
        elif kind == "protocol":
            need(record.rules in (1, 2))
        elif record is not None and "+Step" in RECORDS[kind] and kind != "task":
            task.move("step")
            need(kind != "score" or is_number(record.value))
        elif kind == "start":
            self.reopen(record.reopened)
        elif kind == "terminal" and event.ref not in self.intents:
            need(task.parent and event.ref == task.seq and record.status != "observation")
            task.move("terminal")
        elif kind == "close":
            need(self.all_ended())


class Revision(Tasks):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.calls, self.files, self.reused, self.on_ambiguous = {}, {}, set(), None
        self.halted, self.schedule, self.last_restart, self.missing = False, None, 0, []

    def seal(self, event, files):
        if self.phase == "registered":
            for file in self.registration.sources:
                self.check_file(event, file.path, file)
        need(all(self.files.get(path) == digests for path, digests in files.items()))
        self.phase = REVISION[self.phase]["seal"]

    def apply(self, event):
        phase, record = REVISION[self.phase][event.kind], None
        if event.body is not None or event.kind != "file":
            record = parse(event)
        need(self.schedule is None or (event.kind, event.ref) == ("task", self.schedule.seq))
        task = None if event.kind == "task" else self.tasks[event.task]
        if "+Step" in RECORDS[event.kind] and event.kind not in ("task", "intent", "refusal"):
            self.step(event, task, record)
        if event.kind in ("return", "failure", "metadata", "unseen", "decision") or (
            event.kind == "terminal" and event.ref in self.calls
        ):
            need(self.calls[event.ref].task is task)
            getattr(self, f"call_{event.kind}")(event, self.calls[event.ref], record)
        elif rule := getattr(self, f"on_{event.kind}", None):
            rule(event, task, record)
        self.phase = phase

    # Registration and files

    def on_registration(self, event, task, record):
        need({record.format, record.rules} <= {1, 2})
        self.entries = record.reuses + [shaped({"revisions": [record.reuse or ""]}, "Offered")] * (
            record.reuse is not None
        )
        need(all(name in self.earlier for each in self.entries if each.ledger is None for name in each.revisions))
        self.reach = self.offers()
        self.rules, self.first_seq = record.rules, event.seq
        need(all(self.file_path(file.path) for file in record.sources))
        self.registration, self.protocol = record, record.protocol
        self.files = {file.path: (file.sha256, file.blake3) for file in record.sources}

    def on_protocol(self, event, task, record):
        need((record.rules, record.protocol) == (self.rules, self.protocol))

    def file_path(self, path):
        return plain_path(re.sub(r"^(/|(\.\./)+)", "", path) if self.rules >= 2 else path)

    def on_cache(self, event, task, record):
        need(plain_path(record.path))

    def check_file(self, event, path, file=None):
        need(self.file_path(path) and (file is None or file.path == path))
        if file and file.stored is not None:
            need(0 < file.stored < event.seq and self.events[file.stored - 1].kind == "file")

    def on_source(self, event, task, record):
        self.check_file(event, record.path)

    def on_origin(self, event, task, record):
        need(self.file_path(record.path) and record.revision in self.earlier)

    def on_write(self, event, task, record):
        self.check_file(event, record.path, record.original)

    def on_input(self, event, task, record):
        self.check_file(event, record.path, record.file)
        self.files[record.path] = record.file and (record.file.sha256, record.file.blake3)

    on_output = on_input

    # Tasks and steps

    def step(self, event, task, record, retry=False):
        task.move("step")
        if record.within is not None:
            need(self.calls[record.within].is_action and self.calls[record.within].state == "pending")
        task.progress[record.lane] = event.seq
        if event.kind in ("intent", "schedule", "task"):
            task.work[record.lane] = event.seq
        if not retry:
            task.birth = max(task.birth, record.born)

    def on_schedule(self, event, task, record):
        if record.size:
            self.schedule = SimpleNamespace(seq=event.seq, task=task, record=record, cells=[])

    def on_task(self, event, _, record):
        need(type(record.labels) is dict)
        if schedule := self.schedule:
            parent = schedule.task
            schedule.cells.append(canonical(record.labels))
            if len(schedule.cells) == schedule.record.size:
                need(blake3(b"\n".join(schedule.cells)).hexdigest()[:32] == schedule.record.digest)
                self.schedule = None
        else:
            parent = self.plain_parent(event.ref)
            self.step(event, parent, record)
        self.begin(event, parent, bool(schedule), record.lane)

    def on_score(self, event, task, record):
        need(is_number(record.value))

    def on_restart(self, event, task, record):
        self.last_restart = event.seq

    def on_result(self, event, task, record):
        need(task.parent)
        task.move("result")
        task.result = record

    def holder(self, action, key):
        live = (call for call in self.calls.values() if not call.superseded)
        return next((call for call in live if (call.intent.action, call.intent.key) == (action, key)), None)

    def on_resubmission(self, event, task, record):
        first = self.holder(record.action, record.key)
        need(first and (first.seq, first.state) == (event.ref, "returned"))

    def on_refusal(self, event, task, record):
        task.move("step")
        bytes.fromhex(record.request)
        if record.ends in ("cell", "revision") or record.reason == "still_abandoned":
            marks = dict.fromkeys(["ambiguous", "abandoned", "still_abandoned"], "ambiguous")
            marks["retries"] = "provider_missing"
            task.mark = task.mark or marks.get(record.reason, "not_admitted")
        self.halted |= record.ends == "revision"

    def on_terminal(self, event, task, record):
        need(task.parent and event.ref == task.seq and record.status == task.status())
        need(record.totals == shaped(self.totals(task.calls), "Totals"))
        task.move("terminal")
        task.end = event.seq
        plain_cell = task.depth == 1 and not any(each.scheduled for each in self.tasks.values())
        if (task.scheduled or plain_cell) and record.status not in ("completed", "failed"):
            self.missing.append(task.number)
            self.halted |= over(len(self.missing), self.protocol.stop.max_missing_cells)

    def in_state(self, state):
        return [call for call in self.calls.values() if call.state == state]

    def on_stop(self, event, task, record):
        need(not self.in_state("pending") and record.totals == shaped(self.totals(), "Totals"))

    def unanswered(self):
        marked = self.rules > 1 and self.root.mark == "ambiguous"
        return marked or any(call.intent.asks_model for call in self.root.failed)

    def on_close(self, event, task, record):
        self.on_stop(event, task, record)
        need(self.all_ended() and not self.in_state("held") and record.unanswered == self.unanswered())
        need(record.status == "frozen" or (self.phase, record.exit_code, self.halted) == ("running", 0, False))
        self.frozen = record.status == "frozen"

    # Calls

    def resendable(self, call, starting=False):
        if call.decision or (starting and call.is_action):
            return call.decision == "resend"
        doubtful = call.doubtful or call.state == "pending"
        return call.safe or not doubtful or (not call.is_action and self.protocol.stop.on_ambiguous == "resend")

    def out_of_retries(self, call):
        exempt = call.safe or call.is_action or call.decision == "resend"
        return not exempt and over(call.attempt + 1, self.protocol.stop.max_retries)

    def same(self, intent, payload):
        return identity(intent, payload), self.calls[intent.within].same if intent.within is not None else None

    def retried(self, task, intent, payload):
        same = [call for call in task.failed if call.same == self.same(intent, payload)]
        return min(same, key=lambda call: (self.resendable(call), call.intent.lane != intent.lane), default=None)

    def route(self, intent):
        def place(url, ports):
            parts = urlsplit(url)
            return (parts.hostname or "").rstrip("."), parts.port or ports.get(parts.scheme)

        if not (intent.asks_model or intent.opaque) or not self.protocol.attest:
            return None
        routes = {place(f"//{each.host}", {}) if each.host else None: each for each in self.protocol.attest}
        host, port = place(intent.url, {"http": 80, "https": 443})
        return routes.get((host, port)) or routes.get((host, None)) or routes.get(None)

    def allowed_ahead(self, call):
        return self.on_ambiguous == "resend" and not call.decision and not call.is_action

    def admits(self, intent, retries):
        route = self.route(intent)
        free = intent.action is not None or intent.method in ("GET", "HEAD", "OPTIONS") or intent.reused is not None
        return not (
            self.halted
            or (
                retries
                and (not (self.resendable(retries) or self.allowed_ahead(retries)) or self.out_of_retries(retries))
            )
            or (route and (intent.opaque or intent.format == "batch" or intent.model not in route.models))
            or (not free and (intent.reserved is None or self.breaks_budget(intent.reserved)))
            or (None not in (intent.action, intent.key) and self.holder(intent.action, intent.key))
        )

    def offers(self):
        """The names of the revisions that it is offered, and the entries of the other ledgers. None stands for any."""
        names, others = set(), []
        for entry in self.entries:
            if entry.ledger is not None:
                others.append(entry)
            for name in [] if entry.ledger is not None else entry.revisions or self.earlier:
                source = self.earlier[name]
                more = (source.earlier, [None]) if isinstance(source, PublicRevision) else source.reach
                names |= {name, *more[0]}
                others += [each for each in more[1] if each not in others]
        return names, others

    def original(self, intent):
        """The call that the intent reuses. None if that can't be looked at."""
        names, others = self.reach
        if intent.reused_from is not None:
            named = [each for each in others if each and each.ledger == intent.reused_from]
            need(intent.reused > 0 and (any(intent.reused <= each.size for each in named) if named else None in others))
            return None
        need(0 < intent.reused < self.first_seq)
        asked = self.events[intent.reused - 1]
        need(asked.kind == "intent" and asked.revision in names)
        source = self.earlier[asked.revision]
        return None if isinstance(source, PublicRevision) else source.calls[intent.reused]

    def on_intent(self, event, task, record):
        retries = self.retried(task, record, event.payload)
        need(event.ref == (retries and retries.seq) and self.admits(record, retries))
        draw = record.draw or f"{event.time}-{event.seq}"
        if record.reused is not None:
            draw = record.draw or f"{record.reused_from} {record.reused}"
            if first := self.original(record):
                need(first.reply and first.state != "quarantined" and record.draw in (None, first.draw))
                need(
                    reusable_as(first.intent, self.events[first.seq - 1].payload) == reusable_as(record, event.payload)
                )
                need(record.action is None or record.code is not None)
                draw = first.draw
            need(draw not in self.reused or record.method in ("GET", "HEAD", "OPTIONS"))
            self.reused.add(draw)
        self.step(event, task, record, retry=bool(retries))
        if retries:
            task.failed.remove(retries)
        call = Call(event, record, task, self.same(record, event.payload), self.route(record), retries)
        self.calls[event.seq], call.draw = call, draw
        task.calls.append(call)

    def move(self, call, move):
        call.state = CALL[call.state][move]
        if call.state != "held" and not call.ok and not call.has_failed:
            call.has_failed = True
            call.task.failed.append(call)
        if call.state == "ambiguous":
            call.doubtful = True
            self.halted |= self.protocol.stop.on_ambiguous == "freeze" and not call.safe
        elif call.intent.reserved or call.results:
            self.halted |= self.overspent(call)

    def is_late(self, call, microseconds):
        deadline = self.protocol.budget.seconds_per_call
        slow = call.intent.reserved is not None and deadline is not None and microseconds > deadline * 1e6
        return call.state == "ambiguous" or call.task.state != "open" or slow

    def call_return(self, event, call, record):
        need((record.status is None) == call.is_action and (not record.whole or record.status in range(200, 300)))
        need(record.late == self.is_late(call, record.microseconds))
        if call.intent.reused is not None and (first := self.original(call.intent)):
            need((first.reply.whole or (first.is_action and first.reply.error is None)) and not first.reply.late)
            need((first.reply.status, first.payload) == (record.status, event.payload))
            need(all(getattr(first.reply, name) == getattr(record, name) for name in ("usage", "model", "charge")))
        call.end = call.end if call.doubtful else event.seq
        call.reply, call.payload, call.microseconds = record, event.payload, record.microseconds
        if record.job:
            self.follow(call, record.job)
        held = call.route and (record.whole or (record.status < 300 and (record.id or record.model)))
        self.move(call, "late_return" if record.late else "held_return" if held else "return")

    def follow(self, call, job):
        earlier = [each for each in self.calls.values() if each is not call and each.reply and each.reply.job]
        starters = [each for each in earlier if each.job_is_open and each.reply.job.id == job.id]
        if job.state != "settled":
            call.started = call.job_is_open = not call.safe and not starters
            return
        for starter in starters:
            starter.job_is_open = False
        settled = [each.reply.job for each in earlier if each.reply.job.state == "settled"]
        if call.safe and (job.file or job.id) not in [each.file or each.id for each in settled]:
            call.results = len(job.items)

    def call_failure(self, event, call, record):
        call.end, call.lost, call.microseconds = event.seq, record.lost, record.microseconds
        self.move(call, "unsent" if record.unsent else "ambiguous")

    def call_metadata(self, event, call, record):
        last = call.metadata.slot if call.metadata else -1
        need(call.state == "held" and not call.verdict() and last < record.slot < len(call.route.poll))
        call.metadata = record
        self.move(call, "metadata")

    def call_terminal(self, event, call, record):
        need(call.state == "held" and record.status == (call.verdict() or "quarantined"))
        self.move(call, record.status)
        self.halted |= record.status == "quarantined"

    def call_unseen(self, event, call, record):
        need("unseen" in CALL[call.state])

    def interrupt(self):
        for call in self.in_state("pending"):
            self.move(call, "interrupt")

    def call_decision(self, event, call, record):
        self.interrupt()
        need("decision" in CALL[call.state] and not call.decision)
        need(call.doubtful or (call.is_action and not call.ok))
        call.decision = record.choice

    # Totals and budgets

    def totals(self, calls=None):
        sums = Counter()
        for call in self.calls.values() if calls is None else calls:
            sums.update(call.totals(self.protocol.prices))
        return {name: int(value) for name, value in sums.items() if value}

    def over_per_call(self, tokens, cost, calls):
        budget = self.protocol.budget
        return any(
            ceiling is not None and over(amount, ceiling * (calls or 1))
            for amount, ceiling in (
                (tokens.input_tokens, budget.input_tokens_per_call),
                (tokens.output_tokens, budget.output_tokens_per_call),
                (cost, budget.cost_usd_per_call),
            )
        )

    def breaks_budget(self, reserved):
        budget, sums = self.protocol.budget, Counter(self.totals())
        for ceiling, name, unit, more in (
            (budget.calls, "calls", 1, reserved.calls),
            (budget.input_tokens, "input_tokens", 1, None if reserved.open_input else reserved.input_tokens),
            (budget.output_tokens, "output_tokens", 1, reserved.output_tokens),
            (budget.seconds, "microseconds", 10**6, reserved.seconds),
            (budget.cost_usd, "picodollars", 10**12, reserved.cost_usd),
        ):
            if ceiling is not None and (
                more is None or sums[name] + sums[f"held_{name}"] + round(more * unit) > round(ceiling * unit)
            ):
                return True
        return self.over_per_call(reserved, reserved.cost_usd, reserved.calls)

    def overspent(self, call):
        budget, sums = self.protocol.budget, Counter(self.totals())
        return (
            over(sums["input_tokens"], budget.input_tokens)
            or over(sums["output_tokens"], budget.output_tokens)
            or over(sums["microseconds"] / 10**6, budget.seconds)
            or over(sums["picodollars"] / 10**12, budget.cost_usd)
            or (
                call.reply is not None
                and self.over_per_call(call.reply.usage, call.cost(self.protocol.prices), call.results)
            )
        )

    # Resuming

    def unsettled(self, task):
        if task.parent is None:
            return True
        return self.unsettled(task.parent) and (
            task.end is None
            or (
                not task.scheduled
                and bool(task.result and task.result.error)
                and task.end > self.last_restart
                and not task.parent.moved_on(task.end, task.lane)
            )
        )

    def stuck(self, call):
        within = self.calls.get(call.intent.within)
        if call.state == "quarantined" or (within and within.ok):
            return False
        if call.end is None or call.superseded:
            return True
        if call.lost and (self.rules == 1 or call.task.progress.get(call.intent.lane, 0) < call.end):
            return True
        lane, awaiting = call.intent.lane, set()
        while self.rules > 1 and lane.split("/")[-1][:1] == "a":
            awaiting.add(lane := "/".join(lane.split("/")[:-1]))
        if any(call.task.work.get(each, 0) > call.end for each in awaiting):
            return False
        return call.end > self.last_restart and not call.task.moved_on(call.end, call.intent.lane)

    def still_failing(self):
        failed = [call for task in self.tasks.values() if self.unsettled(task) for call in task.failed]
        return self.in_state("pending") + list(filter(self.stuck, failed))

    def undecided(self):
        doubtful = (call for call in self.still_failing() if call.doubtful or call.state == "pending")
        return [call for call in doubtful if not call.decision and not self.resendable(call, starting=True)]

    def goes_with(self, attempt, retry):
        if attempt.intent.lane == retry.intent.lane:
            return True
        plain = self.rules > 1 and not attempt.doubtful and self.resendable(attempt, starting=True)
        return plain and retry.intent.born < (attempt.end or 0) and self.stuck(attempt)

    def next_start(self):
        superseded = []
        for call in self.still_failing():
            if self.resendable(call, starting=True) and not self.out_of_retries(call):
                retry, attempt = call, call
                while attempt and not attempt.superseded and self.goes_with(attempt, retry):
                    superseded.append(attempt.seq)
                    retry, attempt = attempt, attempt.retries
        reopened = [task.number for task in self.tasks.values() if task.state != "open" and self.unsettled(task)]
        return {"superseded": sorted(superseded), "reopened": reopened}

    def on_start(self, event, task, record):
        need(not self.undecided() and vars(record) == self.next_start() | {"on_ambiguous": record.on_ambiguous})
        self.on_ambiguous = record.on_ambiguous
        self.interrupt()
        for seq in record.superseded:
            self.calls[seq].superseded = True
        self.reopen(record.reopened)
        if self.rules > 1:
            self.missing = [number for number in self.missing if number not in record.reopened]
