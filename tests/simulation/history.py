"""One simulated history from one seed: a run with its crashes and resumes, a check, and two replays.

The fake provider keeps its own account, so that what must hold doesn't rest on the engine's word.
"""

import json
import random
from collections import Counter

from ledger.chain.event import FORMAT, Event
from ledger.state import records as r
from ledger.state import resumption
from ledger.state.journal import BaseJournal
from ledger.state.revision import Revision
from tests.simulation import programs
from tests.simulation.attempt import Attempt, Crash

MAX_ATTEMPTS = 8


class Disk:
    def __init__(self):
        self.events, self.committed = [], 0

    def event(self, seq):
        return self.events[seq - 1]

    def append(self, event):
        assert event.seq == len(self.events) + 1
        self.events.append(event)

    def commit(self):
        self.committed = len(self.events)

    def crash(self):
        del self.events[self.committed :]

    def fold(self):
        """What `ledger verify` does with the events, which raises at an illegal one."""
        revision = Revision("r1")
        for event in self.events:
            revision.apply(event)
        return revision


class Provider:
    def __init__(self, rng, plan):
        self.rng, self.plan, self.fault_rate = rng, plan, rng.choice((0, 0.1, 0.1, 0.4))
        self.arrivals, self.allowed, self.names = Counter(), Counter(), {}
        """By body, how often it came, and how often beyond the first it may come."""
        self.calls = self.output_tokens = 0
        self.impostors = set()

    def serve(self, seq, intent, body, name):
        """The ending of a call, and its payload."""
        rng, protocol = self.rng, self.plan.protocol
        fault = rng.choice(("unsent", "dropped", "error")) if rng.random() < self.fault_rate else None
        microseconds, self.names[seq] = rng.randint(1, 300_000), name
        if fault == "unsent" and not intent.action:
            return r.Failure(microseconds=microseconds, unsent=True), b""
        self._count(intent, body, name)
        if intent.action:
            return r.Return(microseconds=microseconds), b"1"
        self.calls += 1
        tokens = rng.randint(1, programs.OUTPUT_CAP) * (fault != "error")
        self.output_tokens += tokens
        assert self.calls <= (protocol.budget.calls or self.calls), "the ceiling on calls is passed"
        assert self.output_tokens <= (protocol.budget.output_tokens or self.output_tokens), "a token ceiling is passed"
        if fault or microseconds > (protocol.budget.seconds_per_call or 1) * 1e6:
            self.allowed[body] += fault != "dropped"  # after a clear failure, or a late reply, it may come again
        if fault == "dropped":
            return r.Failure(microseconds=microseconds), b""
        if fault == "error":
            return r.Return(microseconds=microseconds, status=429), b"{}"
        reply = {
            "id": f"gen-{self.calls}",
            "model": "m",
            "choices": [{"message": {"content": "ok"}, "finish_reason": "stop"}],
            "usage": {"prompt_tokens": 1, "completion_tokens": tokens},
        }
        if protocol.attest and rng.random() < 0.05:
            self.impostors.add(reply["id"])
        return r.Return(microseconds=microseconds, status=200), json.dumps(reply).encode()

    def _count(self, intent, body, name):
        if intent.key is not None:  # all actions with one key are one effect
            body = b"once"
        self.arrivals[body] += 1
        if intent.action or self.plan.protocol.stop.on_ambiguous != "resend":
            wanted = 1 if name else len(self.plan.identical)
            assert self.arrivals[body] <= wanted + self.allowed[body], f"{body} is sent twice with no decision"

    def look_up(self, payload, slot):
        model = "another" if json.loads(payload)["id"] in self.impostors else "m"
        return r.Metadata(slot=slot, found=True, model=model) if self.rng.random() < 0.7 else r.Metadata(slot=slot)

    def check_seen(self, payload):
        assert json.loads(payload)["id"] not in self.impostors, "the study sees a reply that isn't attested"


class User(BaseJournal):
    """Does what `ledger run`, `resolve` and `freeze` do around an attempt."""

    def __init__(self, history, revision):
        super().__init__(revision)
        self.history, self.disk = history, history.disk

    def _stamp(self):
        return len(self.disk.events) + 1, self.history.now

    def append(self, event):
        self.disk.append(event)

    def seal(self):
        seq, time = self._stamp()
        self.revision.apply(event := Event(seq, "r1", "seal", None, None, time, b"{}"))
        self.disk.append(event)
        self.disk.commit()

    def register(self, protocol, reuses=()):
        facts = dict.fromkeys(("sealtrail", "python", "platform", "project", "hash_seed"), "")
        empty = {"command": [], "sources": [], "packages": {}, "seed": 0, "reuses": list(reuses)}
        self.record(r.Registration(format=FORMAT, rules=r.RULES, protocol=protocol, **facts, **empty))
        self.record(r.PublicProtocol(rules=r.RULES, protocol=protocol))
        self.seal()

    def decide(self):
        for call in (waiting := resumption.to_decide(self.revision)):
            choice = "resend" if self.history.rng.random() < 0.7 else "abandon"
            self.record(r.Decision(choice=choice), call.task, call.seq)
            intent = self.disk.event(call.seq)
            body = b"once" if r.read(r.Intent, intent.data).key else intent.payload
            self.history.provider.allowed[body] += choice == "resend"
        if waiting:
            self.seal()

    def close(self, exit_code=None, reason=None):
        self.record_close(exit_code, reason)
        self.seal()


class History:
    def __init__(self, seed):
        self.rng, self.now = random.Random(seed), 1_700_000_000_000_000
        self.plan = programs.plan(self.rng)
        self.disk, self.provider = Disk(), Provider(self.rng, self.plan)
        self.seen = Counter()
        """What this history came to exercise."""

    def play(self):
        self._record()
        revision = self.disk.fold()
        self.seen.update({event.kind for event in self.disk.events} | {revision.status})
        replay = Attempt(self, revision, live=False).run()
        assert not replay.findings, f"the replay of an unchanged study finds {replay.findings[0]}"
        assert not replay.engine.ended_early, "the replay of an unchanged study fails"
        self.seen["unchecked"] += bool(replay.engine.unreached or replay.engine.unchecked_from)
        assert replay.engine.stopping is None or replay.engine.stopping.reason in ("end_of_record", "late")
        if revision.status == "completed":
            self._replay_changed(revision)
        return self

    def _replay_changed(self, revision):
        asked = (call.seq for call in revision.calls.values() if call.ok and not call.action)
        if names := sorted({self.provider.names[seq] for seq in asked} - {0}):
            changed = Attempt(self, revision, live=False, changed=self.rng.choice(names)).run()
            assert changed.findings, "a changed study replays"
            self.seen["changed"] += 1

    def _record(self):
        user = User(self, Revision("r1"))
        user.register(self.plan.protocol)
        for _ in range(MAX_ATTEMPTS):
            if self.plan.protocol.stop.on_ambiguous == "freeze":
                user.lose_pending()
            if user.revision.freezing:
                return user.close()
            user.decide()
            user.record(resumption.next_start(user.revision))
            if self.plan.on_cluster:
                user.record(r.Worker(name="w", python="", platform="", packages={}))
            self.disk.commit()
            try:
                self._attempt(user)
            except Crash:
                self.seen["crash"] += 1
                self.disk.crash()
                user = User(self, self.disk.fold())
            if user.revision.status != "open" or (roll := self.rng.random()) < 0.05:
                return None
            if roll < 0.15:
                return user.close(reason="user")
            self.now += 5_000_000
        return None

    def _attempt(self, user):
        rng = self.rng
        attempt = Attempt(self, user.revision, live=True, crash_at=rng.randint(1, 60) if rng.random() < 0.4 else None)
        if rng.random() < 0.1:
            attempt.after(rng.randint(1, 500_000), attempt.interrupt)
        engine = attempt.run().engine
        assert not attempt.findings, f"the resume of an unchanged study finds {attempt.findings[0]}"
        assert engine.stopping is None or engine.stopping.reason != "error", engine.stopping.message
        if (conclusion := engine.conclusion()) == "close":
            user.close(None if engine.stopping or attempt.killed else attempt.code)
        elif conclusion == "stop":
            user.record_stop(*([engine.stopping.reason] if engine.stopping else ["failed", attempt.code]))
            user.seal()
        self.disk.commit()
