"""Random studies, as data. A program is a list of operations, and some operations hold further programs."""

from dataclasses import dataclass, field
from itertools import count

from ledger.state.protocol import Attest, Budget, Protocol, StopRules

OUTPUT_CAP = 10


@dataclass
class Ask:
    """A model request. A `name` of 0 makes it identical to others. `quotes` puts the shared log into its prompt."""

    name: int
    tries: int
    catches: bool
    quotes: bool
    timeout_us: int | None


@dataclass
class Act:
    name: int
    key: str | None


@dataclass
class Sleep:
    microseconds: int


@dataclass
class Fact:
    name: int


@dataclass
class Restart:
    pass


@dataclass
class Task:
    name: int
    body: list


@dataclass
class Together:
    """Lanes side by side. With `gather`, the first error cancels the others, as it does under `asyncio.run`."""

    lanes: list
    gather: bool


@dataclass
class Map:
    name: int
    cells: list
    concurrency: int


@dataclass
class Plan:
    program: list
    protocol: Protocol
    on_cluster: bool
    identical: list = field(default_factory=list)


class _Generator:
    def __init__(self, rng, on_cluster):
        self.rng, self.on_cluster, self.names, self.identical = rng, on_cluster, count(1), []

    def program(self, depth):
        return [self.operation(depth) for _ in range(self.rng.choice((1, 1, 2) if depth else (1, 2, 2)))]

    def operation(self, depth):
        rng, roll = self.rng, self.rng.random()
        if depth < 2 and roll < (0.75 if depth == 0 else 0.12):
            parts = [self.program(depth + 1) for _ in range(rng.choice((2, 2, 3)))]
            sort = rng.random()
            if depth == 0 and (self.on_cluster or sort < 0.3):
                return Map(next(self.names), parts, rng.randint(1, 3))
            return Together(parts, sort > 0.7) if sort < 0.88 else Task(next(self.names), parts[0])
        roll = rng.random()
        if roll < 0.08:
            return Act(next(self.names), rng.choice((None, None, "once")))
        if roll < 0.16:
            return Sleep(rng.randint(1, 400_000))
        if roll < 0.2:
            return Fact(next(self.names))
        if roll < 0.22 and not self.on_cluster:
            return Restart()
        same = rng.random() < 0.15
        timeout_us = rng.randint(1, 300_000) if rng.random() < 0.1 else None
        ask = Ask(0 if same else next(self.names), rng.randint(1, 3), rng.random() < 0.5, False, timeout_us)
        if same:
            self.identical.append(ask)
        return ask


def plan(rng):
    on_cluster = rng.random() < 0.15
    generator = _Generator(rng, on_cluster)
    program = generator.program(0)
    if (roll := rng.random()) < 0.06:  # as a loop that polls
        program += [each for _ in range(4) for each in (generator.operation(2), Sleep(1_000))]
    if roll < 0.5:
        program.append(Ask(next(generator.names), 2, False, True, None))
    budget = Budget()
    if (roll := rng.random()) < 0.12:
        budget = Budget(calls=rng.randint(1, 8))
    elif roll < 0.3:
        budget = Budget(output_tokens=rng.randint(OUTPUT_CAP, 4 * OUTPUT_CAP))
    elif roll < 0.35:
        budget = Budget(seconds_per_call=0.28)
    rules = StopRules(
        on_ambiguous=rng.choice(("stop",) * 6 + ("resend", "freeze")),
        max_retries=rng.choice((None,) * 6 + (0, 1)),
        max_missing_cells=rng.choice((None,) * 7 + (1,)),
    )
    attest = [Attest(via="check:model", poll=[0, 0.1, 1], models={"m": "m"})] if rng.random() < 0.2 else []
    return Plan(program, Protocol(budget=budget, stop=rules, attest=attest), on_cluster, generator.identical)
