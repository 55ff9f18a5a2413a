"""A fake study with its tap: it runs a program, and speaks to the engine as real processes do.

Each lane is a generator that yields what it waits for. It touches the shared log only in its turn.
"""

import json
from collections import Counter, deque
from itertools import count

from ledger.state import records as r
from ledger.state.entities import match_key, schedule_digest
from ledger.wire import messages as m
from ledger.wire import replies
from tests.simulation import programs as p

URL = "http://provider.test/v1/chat/completions"


class Failed(Exception):
    """What a client raises."""


class Cancelled(BaseException):
    pass


class Stopped(BaseException):
    def __init__(self, ends):
        self.ends = ends


class Process:
    def __init__(self, study):
        self.study, self.peer, self.alive = study, study.attempt.connect(self), True
        self.waiting, self.ids, self.last_seen = {}, count(1), 0
        self.timers, self.log = {}, []
        self.asker, self.prefetched = (None, 0), deque()

    def send(self, message, then=None):
        if then is not None:
            message.id = next(self.ids)
            self.waiting[message.id] = then
        message.seen = self.last_seen
        self.study.attempt.hear(self.peer, message)

    def receive(self, reply):
        if isinstance(reply, replies.Prefetched):
            if reply.id == self.asker[1]:
                self.prefetched.append(reply)
        elif self.alive:
            if isinstance(reply, replies.Refused):
                self.asker = None, 0
            if turn := getattr(reply, "turn", None):
                self.last_seen = max(self.last_seen, turn.seq)
            self.waiting.pop(reply.id)(reply)


class Lane:
    """Runs one generator. What that yields is a function that is given the way to wake it."""

    def __init__(self, process, task, name, body, on_end):
        self.process, self.task, self.name, self.born = process, task, name, process.last_seen if name else 0
        self.counts, self.on_end, self.wait, self.done = Counter(), on_end, 0, False
        self.generator = body(self)

    def resume(self, value=None, error=None):
        if self.done or not self.process.alive:
            return
        self.wait = wait = self.wait + 1
        try:
            request = self.generator.throw(error) if error else self.generator.send(value)
        except StopIteration:
            self.end(None)
        except (Failed, Cancelled, Stopped) as raised:
            self.end(raised)
        else:
            request(lambda value=None: self.wait == wait and self.resume(value))

    def end(self, error):
        self.done = True
        self.on_end(error)

    def cancel(self):
        self.done = self.done or not self.wait
        self.resume(error=Cancelled())

    def number(self, name):
        self.counts[name] += 1
        return self.counts[name] - 1

    def child(self, body, on_end):
        name = f"{self.name}{'/' * bool(self.name)}a.{self.number('child')}"
        return Lane(self.process, self.task, name, body, on_end)

    def stamp(self):
        return {"lane": self.name, "born": self.born}

    def send(self, message, then=None):
        message.task = self.task
        self.process.send(message, then)

    def take_prefetched(self, question):
        process = self.process
        if process.asker[0] is not self or not process.prefetched or process.prefetched[0].key != question.key:
            process.asker = None, 0
            return None
        reply = process.prefetched.popleft()
        if isinstance(question, m.Intent):
            question.took = reply.turn.seq
        self.send(question)
        process.last_seen = max(process.last_seen, reply.turn.seq)
        process.study.attempt.history.seen[f"prefetched {reply.kind}"] += 1
        return reply

    def ask_to_replay(self, question, key):
        """As a blocking call does: the match key goes first, and a reply that was sent ahead is taken."""
        process, body = self.process, question.payload
        question.payload, question.key = b"", key
        if reply := self.take_prefetched(question):
            return reply

        def begin(wake):
            self.send(question, wake)
            process.asker, process.prefetched = (self, question.id), deque()

        if isinstance(reply := (yield begin), replies.SendBody):
            question.payload, question.key = body, b""
            return (yield from self.ask(question))
        return self.obey(reply)

    def ask(self, message):
        message.waiting = m.AWAITS
        return self.obey((yield lambda wake: self.send(message, wake)))

    def obey(self, reply):
        if isinstance(reply, replies.Refused):
            raise Failed if reply.ends == "call" else Stopped(reply.ends)
        return reply


class Study:
    """`changed` names the request whose prompt differs from the recorded one."""

    def __init__(self, attempt, plan, changed=None):
        self.attempt, self.plan, self.changed = attempt, plan, changed
        self.main = Process(self)
        self.processes = [self.main]

    def start(self):
        def main(lane):
            yield from self.enter(lane)
            yield from self.run(lane, self.plan.program)
            self.state(lane, "log", lane.process.log)

        Lane(self.main, None, "", main, lambda error: self.attempt.exit(int(error is not None))).resume()

    def enter(self, lane):
        lane.process.timers[lane.task] = set((yield from lane.ask(m.AskTapes())).timers)

    def state(self, lane, name, value):
        lane.send(m.Statement(kind="fact", line=r.encode(r.Fact(name=name, value=value, **lane.stamp()))))

    def run(self, lane, program):
        for operation in program:
            if not isinstance(operation, p.Fact) and (delay := self.attempt.thinking_time()):
                yield lambda wake, delay=delay: self.attempt.compute(delay, wake)
            yield from getattr(self, type(operation).__name__.lower())(lane, operation)

    def fact(self, lane, fact):
        self.state(lane, "f", fact.name)
        yield from ()

    def restart(self, lane, _):
        yield from lane.ask(m.Statement(kind="restart", line=r.encode(r.Restart(**lane.stamp()))))

    def tick(self, lane):
        tick = r.Tick(lane=lane.name, site="s", number=lane.number("timer"))
        return tick, (tick.lane, tick.site, tick.number) in lane.process.timers[lane.task]

    def sleep(self, lane, sleep):
        tick, recorded = self.tick(lane)
        if recorded:
            question = m.AwaitTimer(tick=tick, blocking=False, key=replies.timer_key(tick))
            if not lane.take_prefetched(question):
                yield from lane.ask(question)
        else:
            yield lambda wake: self.attempt.after(sleep.microseconds, wake)
            yield from lane.ask(m.AwaitRecord())
            yield from lane.ask(m.TimerFell(tick=tick))
        lane.process.log.append("slept")

    def ask(self, lane, ask):
        for left in reversed(range(ask.tries)):
            try:
                return (yield from (self.request if ask.timeout_us is None else self.with_timeout)(lane, ask))
            except Failed:
                if not left and not ask.catches:
                    raise

    def with_timeout(self, lane, ask):
        (tick, recorded), ended = self.tick(lane), []
        child = None

        def fall(reply=None):
            if not child.done and not isinstance(reply, replies.Refused) and lane.process.alive:
                if not recorded:
                    lane.send(m.TimerFell(tick=tick))
                child.cancel()

        def begin(wake):
            nonlocal child
            child = lane.child(lambda own: self.request(own, ask), lambda error: (ended.append(error), wake()))
            if recorded:
                lane.process.asker = None, 0
                lane.send(m.AwaitTimer(tick=tick, blocking=False), fall)
            else:
                self.attempt.after(ask.timeout_us, lambda: child.done or lane.send(m.AwaitRecord(), fall))
            child.resume()

        try:
            yield begin
        except Cancelled:
            child.cancel()
            raise
        if ended[0] is not None:
            raise Failed if isinstance(ended[0], Cancelled) else ended[0]

    def request(self, lane, ask):
        prompt = f"{ask.name}{'!' * (ask.name == self.changed)} {lane.process.log if ask.quotes else ''}"
        body = json.dumps({"model": "m", "max_tokens": p.OUTPUT_CAP, "messages": [prompt]}).encode()
        intent = r.Intent(method="POST", url=URL, **lane.stamp())
        payload = yield from self.call(lane, intent, body, ask.name)
        self.attempt.saw(payload)
        lane.process.log.append(json.loads(payload)["id"])

    def act(self, lane, act):
        intent = r.Intent(action="act", key=act.key, **lane.stamp())
        yield from self.call(lane, intent, str(act.name).encode(), act.name)

    def call(self, lane, intent, body, name):
        question = m.Intent(line=r.encode(intent), payload=body)
        try:
            blocking = not self.attempt.live and self.attempt.blocking
            answer = (
                yield from lane.ask_to_replay(question, match_key(intent, body)) if blocking else lane.ask(question)
            )
        except Cancelled:
            lane.send(m.Withdraw(question=question.id))
            raise
        if isinstance(answer, replies.Recorded):
            if answer.cancelled:
                yield lambda wake: self.attempt.when_stuck(wake)
                yield from lane.ask(m.GiveUp(why="difference", text="The study no longer cancels this call."))
            ending, payload = r.decode(answer.kind, answer.line), answer.payload
        else:
            ending, payload = self.attempt.make_call(answer.call, intent, body, name)
            try:
                yield lambda wake: self.attempt.after(ending.microseconds, wake)
            except Cancelled:
                lane.send(m.Ending(call=answer.call, kind="failure", line=r.encode(r.Failure(cancelled=True))))
                raise
            try:
                yield from lane.ask(
                    m.Ending(call=answer.call, kind=ending.kind, line=r.encode(ending), payload=payload)
                )
            except Cancelled:
                lane.send(m.Unseen(call=answer.call))
                self.attempt.history.provider.allowed[body] += 1  # the study itself threw the reply away
                raise
            self.attempt.handed_over(answer.call)
        if isinstance(ending, r.Failure) or ending.status not in (None, 200):
            raise Failed
        return payload

    def wait_for_all(self, starters, *, gather=False):
        """Each starter makes a lane that reports its end. Raises the first error."""
        lanes, errors = [], []

        def begin(wake):
            def on_end(error):
                if error is not None:
                    errors.append(error)
                if all(each.done for each in lanes) or (gather and errors):
                    wake()

            lanes.extend(start(on_end) for start in starters)
            for each in lanes:
                each.resume()

        try:
            yield begin
        except Cancelled as cancelled:
            errors.insert(0, cancelled)
        for each in lanes:
            each.cancel()
        if errors:
            raise errors[0]

    def together(self, lane, together):
        starters = [
            lambda on_end, body=body: lane.child(lambda own: self.run(own, body), on_end) for body in together.lanes
        ]
        yield from self.wait_for_all(starters, gather=together.gather)

    def inside(self, process, task, body):
        """Runs a task's body in its first lane, and ends the task. Returns what the body raised."""

        def run(lane):
            yield from self.enter(lane)
            yield from self.run(lane, body)

        error = None
        try:
            yield from self.wait_for_all([lambda on_end: Lane(process, task, "", run, on_end)])
        except (Failed, Stopped, Cancelled) as raised:
            if isinstance(raised, Stopped) and raised.ends == "run":
                raise
            error = raised
        name = "CancelledError" if isinstance(error, Cancelled) else type(error).__name__
        line = r.encode(r.Result(error=error and r.Raised(type=f"study:{name}")))
        result = m.Result(task=task, line=line, time=r.Timing())
        if isinstance(error, Cancelled):
            process.send(result)
            raise error
        if isinstance(reply := (yield lambda wake: process.send(result, wake)), replies.Refused):
            raise Stopped(reply.ends)
        return error

    def task(self, lane, task):
        begun = yield from lane.ask(m.Begin(line=r.encode(r.Begin(labels={"t": task.name}, **lane.stamp()))))
        if error := (yield from self.inside(lane.process, begun.task, task.body)):
            raise error

    def map(self, lane, schedule):
        labels = [{"map": schedule.name, "cell": index} for index in range(len(schedule.cells))]
        record = r.Schedule(size=len(labels), digest=schedule_digest(labels), concurrency=schedule.concurrency)
        first = (yield from lane.ask(m.Schedule(line=r.encode(record), cells=labels))).first
        cells = iter(enumerate(schedule.cells, first))

        def work(_):
            for task, body in cells:
                yield from (self.on_a_worker(task, body) if self.plan.on_cluster else self.cell(self.main, task, body))

        yield from self.wait_for_all([lambda on_end: lane.child(work, on_end)] * schedule.concurrency)

    def cell(self, process, task, body):
        reply = yield lambda wake: process.send(m.Admit(task=task), wake)
        if isinstance(reply, replies.Refused):
            raise Stopped(reply.ends)
        if isinstance(reply, replies.Ok):
            yield from self.inside(process, task, body)

    def on_a_worker(self, task, body):
        """A worker can be lost at any moment. Its cell then begins again on another."""
        outcome = "lost"
        while outcome == "lost":
            yield lambda wake: self.attempt.claim(task, wake)
            self.processes.append(worker := Process(self))

            def begin(wake, worker=worker):
                self.attempt.may_lose(worker, lambda: wake("lost"))
                Lane(worker, task, "", lambda _: self.cell(worker, task, body), wake).resume()

            outcome = yield begin
            self.attempt.disconnect(worker)
        if outcome is not None:
            raise outcome
