"""Under any order of arrival, the reuse of an unchanged study gives each item the reply that it had."""

import json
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
from tests.simulation import programs as p
from tests.simulation.attempt import Attempt
from tests.simulation.history import History, User
from tests.simulation.study import Study


class Keeping(Study):
    """Its output is the reply that each request of each item got."""

    def __init__(self, attempt, plan):
        super().__init__(attempt, plan)
        self.output = {}

    def call(self, lane, intent, body, name):
        payload = yield from super().call(lane, intent, body, name)
        tasks = [(task.name, task.lane) for task in self.attempt.engine.revision.tasks[lane.task].lineage()]
        self.output[*tasks, lane.name, lane.number("output")] = json.loads(payload)["id"]
        return payload


def program(rng, names, identical, depth=0):
    """Most of its requests are identical, and its lanes nest."""

    def operation():
        if depth < 2 and rng.random() < 0.7 - 0.3 * depth:
            parts = [program(rng, names, identical, depth + 1) for _ in range(rng.randint(2, 4))]
            cells = [p.Map(next(names), parts, rng.randint(1, 3))] * (depth == 0)
            return rng.choice([p.Together(parts, False), p.Task(next(names), parts[0]), *cells])
        if rng.random() < 0.2:
            return p.Sleep(rng.randint(1, 400_000))
        ask = p.Ask(0 if rng.random() < 0.8 else next(names), 1, False, False, None)
        identical.extend([ask] * (ask.name == 0))
        return ask

    return [operation() for _ in range(rng.randint(1, 3))]


def record(seed, plan, earlier=None):
    history = History(seed)
    history.plan = history.provider.plan = plan
    history.provider.fault_rate = 0
    user = User(history, revision := Revision("r1"))
    user.register(plan.protocol)
    user.record(resumption.next_start(revision))
    attempt = Attempt(history, revision, live=True)
    if earlier is not None:
        offers = offers_in("r1", earlier.disk.events, lambda seq, time, _: name_of_draw(seq, time))
        shelf = Shelf(offers, lambda seq: earlier.disk.event(seq).data, "earlier", offered=True)
        revision.reuses = [Offered(ledger="earlier")]
        meter = Meter(revision, lambda seq: history.disk.event(seq).data)
        attempt.engine = Engine(revision, Live(meter, Reusable(revision, lambda: [shelf], Savings())))
    attempt.study = Keeping(attempt, plan)
    assert attempt.run().code == 0
    return history, attempt.study.output


@pytest.mark.parametrize(
    "seeds", [range(40), pytest.param(range(40, 1000), marks=pytest.mark.heavy)], ids=["quick", "long"]
)
def test_a_reuse_gives_the_same_output_in_any_order(seeds):
    reordered = 0
    for seed in seeds:
        identical = []
        plan = p.Plan(program(History(seed).rng, count(1), identical), Protocol(), False, identical)
        original, output = record(seed, plan)
        reuse, again = record(seed + 10**6, plan, original)
        assert (again, reuse.provider.calls) == (output, 0), seed
        reordered += list(again) != list(output)
    assert reordered > len(seeds) / 3
