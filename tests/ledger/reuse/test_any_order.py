"""Under any order of arrival, the reuse of an unchanged study gives each item the reply that it had."""

import json
from dataclasses import dataclass
from itertools import count

import pytest

from ledger.engine.machine import Engine, Live
from ledger.state import resumption
from ledger.state.metering import Meter
from ledger.state.offers import name_of_draw, offers_in
from ledger.state.protocol import Protocol
from ledger.state.records import Offered
from ledger.state.reuse import Reusable, Savings, Shelf
from ledger.state.revision import Revision
from ledger.state.timeline import timeline_of
from tests.simulation import programs as p
from tests.simulation.attempt import Attempt
from tests.simulation.history import History, User
from tests.simulation.study import Study


@dataclass
class Share:
    """Workers take the items from one list. Nothing tells the recorder which item a worker has."""

    items: list
    workers: int


@dataclass
class Collect:
    """The items run side by side, and one loop does `then` for each, in the order in which they end."""

    items: list
    then: list


class Keeping(Study):
    """Its output is the reply that each request of each item got."""

    def __init__(self, attempt, plan):
        super().__init__(attempt, plan)
        self.output = {}

    def as_item(self, lane, name, body):
        outer, lane.item = getattr(lane, "item", None), (name, count())
        yield from self.run(lane, body)
        lane.item = outer

    def share(self, lane, share):
        items = list(enumerate(share.items))

        def work(own):
            while items:
                number, body = items.pop()
                yield from self.as_item(own, (id(share), number), body)

        yield from self.wait_for_all([lambda on_end: lane.child(work, on_end)] * share.workers)

    def collect(self, lane, collect):
        ended, waiting = [], []

        def start(number, body):
            lane.child(
                lambda own: self.run(own, body), lambda _: (ended.append(number), waiting and waiting.pop()())
            ).resume()

        for number, body in enumerate(collect.items):
            start(number, body)
        for at in range(len(collect.items)):
            if len(ended) == at:
                yield waiting.append
            yield from self.as_item(lane, (id(collect), ended[at]), collect.then)

    def call(self, lane, intent, body, name):
        payload = yield from super().call(lane, intent, body, name)
        tasks = [(task.name, task.lane) for task in self.attempt.engine.revision.tasks[lane.task].lineage()]
        item = getattr(lane, "item", None)
        place = (item[0], next(item[1])) if item else (*tasks, lane.name, lane.number("output"))
        self.output[place] = json.loads(payload)["id"]
        return payload


def program(rng, names, identical, depth=0):
    """Most of its requests are identical, and its lanes nest."""

    def request():
        ask = p.Ask(0 if rng.random() < 0.8 else next(names), 1, False, False, None)
        identical.extend([ask] * (ask.name == 0))
        return ask

    def item():
        return [*(request() for _ in range(rng.randint(1, 2))), *[p.Sleep(rng.randint(1, 400_000))] * rng.randint(0, 1)]

    def operation():
        if rng.random() < 0.25 / (1 + depth) ** 2:
            items = [item() for _ in range(rng.randint(3, 7))]
            if rng.random() < 0.5:
                return Share(items, rng.randint(2, 3))
            identical.extend([judge := p.Ask(0, 1, False, False, None)] * len(items))
            return Collect(items, [judge])
        if depth < 2 and rng.random() < 0.7 - 0.3 * depth:
            parts = [program(rng, names, identical, depth + 1) for _ in range(rng.randint(2, 4))]
            cells = [p.Map(next(names), parts, rng.randint(1, 3))] * (depth == 0)
            return rng.choice([p.Together(parts, False), p.Task(next(names), parts[0]), *cells])
        return p.Sleep(rng.randint(1, 400_000)) if rng.random() < 0.2 else request()

    return [operation() for _ in range(rng.randint(1, 3))]


def record(seed, plan, earlier=None, *, follows=True):
    history = History(seed)
    history.plan = history.provider.plan = plan
    history.provider.fault_rate = 0
    user = User(history, revision := Revision("r1"))
    user.register(plan.protocol, [Offered(ledger="earlier")] if earlier else [])
    user.record(resumption.next_start(revision))
    attempt = Attempt(history, revision, live=True)
    if earlier is not None:
        offers = offers_in("r1", earlier.disk.events, lambda seq, time, intent: intent.draw or name_of_draw(seq, time))
        shelf = Shelf(offers, lambda seq: earlier.disk.event(seq).data, "earlier", offered=True)
        if follows:
            shelf.timeline = lambda: timeline_of("r1", earlier.disk.events, offers.decoded())
        meter = Meter(revision, lambda seq: history.disk.event(seq).data)
        attempt.engine = Engine(revision, Live(meter, Reusable(revision, lambda: [shelf], Savings())))
    attempt.study = Keeping(attempt, plan)
    assert attempt.run().code == 0
    return history, attempt.study.output


def plan_of(seed):
    identical = []
    return p.Plan(program(History(seed).rng, count(1), identical), Protocol(), False, identical)


@pytest.mark.parametrize(
    "seeds", [range(40), pytest.param(range(40, 250), marks=pytest.mark.heavy)], ids=["quick", "long"]
)
def test_a_reuse_gives_the_same_output_in_any_order(seeds):
    for seed in seeds:
        earlier, output = record(seed, plan := plan_of(seed))
        for later in (1, 2):  # the second reuses the first
            earlier, again = record(seed + later * 10**6, plan, earlier)
            assert (again, earlier.provider.calls) == (output, 0), seed


def test_out_of_the_originals_order_only_items_without_a_lane_of_their_own_swap_replies():
    reordered = swapped = 0
    for seed in range(30):
        original, output = record(seed, plan := plan_of(seed))
        reuse, again = record(seed + 10**6, plan, original, follows=False)
        assert reuse.provider.calls == 0, seed
        assert again == output or "Share" in repr(plan) or "Collect" in repr(plan), seed
        reordered, swapped = reordered + (list(again) != list(output)), swapped + (again != output)
    assert reordered > swapped > 5
