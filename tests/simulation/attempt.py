"""A fake runner: it drives one engine with a fake clock, and carries out its effects on a fake disk."""

import heapq
from collections import deque
from itertools import count

from ledger.chain.event import payload_of
from ledger.engine import effects, inputs
from ledger.engine.machine import Engine, Live
from ledger.state import records as r
from ledger.state.metering import Meter
from ledger.wire import replies
from tests.simulation.study import Study

MAX_STEPS = 20_000
STUCK_US = 60_000_000


class Crash(Exception):
    """The runner's process dies."""


class Attempt:
    """One run, resume or replay. It crashes before its `crash_at`th effect, if it has that many."""

    def __init__(self, history, revision, *, live, crash_at=None, changed=None):
        self.history, self.rng, self.disk, self.live = history, history.rng, history.disk, live
        meter = Meter(revision, lambda seq: self.disk.event(seq).data)
        self.engine = Engine(revision, Live(meter, None, history.plan.on_cluster) if live else None)
        self.findings, self.killed, self.code = [], False, None
        self._crash_at, self._effects = crash_at, 0
        self._agenda, self._order = [], count()
        self._inbox, self._turn_at = deque(), None
        self._processes, self._arrives = {}, {}
        self._computing, self._idle_since, self._cpu_us = 0, history.now, 0
        self._slowness = self.rng.choice((0, 0, 2_000, 2_000, 300_000, 20_000_000 if not live else 0))
        self._over = False
        self.blocking = len(self.disk.events) % 3 > 0
        """Whether a replay's calls are made as blocking ones are, which can take replies ahead."""
        self.study = Study(self, history.plan, changed)

    def run(self):
        self.study.start()
        for _ in range(MAX_STEPS):
            if self._over and not self._inbox and not self.engine.in_flight():
                self._feed(inputs.Exited(None if self.killed else self.code))
                return self
            assert self._agenda, "it stalls: nothing is left to happen"
            time, _, action = heapq.heappop(self._agenda)
            self.history.now = time
            action()
        raise AssertionError("it stalls: it never ends")

    def after(self, microseconds, action):
        heapq.heappush(self._agenda, (self.history.now + microseconds, next(self._order), action))

    # The runner's loop.

    def _give(self, given):
        self._inbox.append(given)
        self._turn_by(self.history.now + self.rng.choice((1, 1, 500)))

    def _turn_by(self, time):
        if self._turn_at is None or time < self._turn_at:
            self._turn_at = time
            self.after(max(0, time - self.history.now), lambda: self._turn_at == time and self._turn())

    def _turn(self):
        self._turn_at = None
        while self._inbox:
            self._feed(self._inbox.popleft())
        self._feed(inputs.Drained())

    def _feed(self, given):
        for effect in self.engine.receive(given, self.history.now):
            self._effects += 1
            if self._effects == self._crash_at:
                raise Crash
            self._carry_out(effect)

    def _carry_out(self, effect):
        match effect:
            case effects.Send():
                self._send(effect.peer, effect.reply)
            case effects.Append():
                assert self.live, "a replay writes"
                self.disk.append(effect.event)
            case effects.Commit():
                self.disk.commit()
            case effects.WakeAt():
                self._turn_by(max(effect.time, self.history.now + 1))
            case effects.SendRecorded(reply=reply):
                data = self.disk.event(effect.ending).data
                reply.line, reply.payload = data.partition(b"\n")[0], payload_of(data)
                self._send(effect.peer, reply)
            case effects.Sample():
                idle_us = 0 if self._computing else self.history.now - self._idle_since
                self._give(inputs.Sampled(idle_us / 1e6, self._cpu_us / 1e6))
            case effects.LookUp():
                assert effect.call.end <= self.disk.committed, "a return is looked up before it is durable"
                record = self.history.provider.look_up(self.disk.event(effect.call.end).payload, effect.slot)
                answer = inputs.LookedUp(effect.call.seq, record, b"")
                self.after(self.rng.randint(1, 50_000), lambda: self._give(answer))
            case effects.Found():
                self.findings.append(effect.difference)
            case effects.EndStudy():
                self.killed = self.killed or not self._over
                self.exit(None)

    def _send(self, peer, reply):
        """Replies take time, and keep their order."""
        if isinstance(reply, replies.Go):
            assert reply.call <= self.disk.committed, "a request may leave before its intent is durable"
        now = self.history.now
        arrives = self._arrives[peer] = max(self._arrives.get(peer, 0), now + self.rng.choice((1, 1, 1, 3_000)))
        self.after(arrives - now, lambda: self._processes[peer].receive(reply))

    def interrupt(self):
        self._give(inputs.StopRun("interrupted", "The run was interrupted.", 3))

    # What the study calls.

    def connect(self, process):
        self._processes[peer := len(self._processes) + 1] = process
        return peer

    def hear(self, peer, message):
        if self._processes[peer].alive:
            self._give(inputs.Heard(peer, message))

    def disconnect(self, process):
        if process.alive:
            process.alive = False
            self._give(inputs.Disconnected(process.peer))

    def exit(self, code):
        if not self._over:
            self._over, self.code = True, code
            for process in self._processes.values():
                self.disconnect(process)

    def thinking_time(self):
        return self.rng.randint(1, self._slowness) if self._slowness and self.rng.random() < 0.4 else 0

    def compute(self, microseconds, wake):
        """The machine is so slow, or so busy, that the study takes this long over a millisecond's work."""

        def done():
            self._computing -= 1
            self._idle_since, self._cpu_us = self.history.now, self._cpu_us + 1000
            wake()

        self._computing += 1
        self.after(microseconds, done)

    def when_stuck(self, wake):
        def check():
            busy = self._computing or self.history.now - self._idle_since < STUCK_US
            self.after(STUCK_US, check) if busy else wake()

        self.after(STUCK_US, check)

    def claim(self, task, wake):
        if self.live and (self._inbox or self.engine.is_attesting(self.engine.revision.tasks[task])):
            self.after(20_000, lambda: self.claim(task, wake))
            return
        if self.live:
            self._give(inputs.Rewind(task))
        wake()

    def may_lose(self, worker, then):
        def lose():
            if worker.alive:
                self.disconnect(worker)
                then()

        if self.live and self.rng.random() < 0.25:
            self.after(self.rng.randint(1, 300_000), lose)

    def make_call(self, seq, intent, body, name):
        assert self.live, "a replay sends a request"
        assert self.disk.event(seq).payload == body, "the durable intent is another request"
        return self.history.provider.serve(seq, intent, body, name)

    def handed_over(self, seq):
        endings = (event for event in self.disk.events[seq : self.disk.committed] if event.ref == seq)
        assert any(event.kind in (r.Return.kind, r.Failure.kind) for event in endings), "a reply is seen too early"

    def saw(self, payload):
        self.history.provider.check_seen(payload)
