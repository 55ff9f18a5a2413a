"""Seeded planning chats in which decisions are made, superseded and left in conflict."""

import random
from dataclasses import dataclass, replace
from functools import cache, reduce

from state import ACTIVE, DISPUTED, Claim, State, tokens

SEED = 2027
LENGTHS = {"short": 800, "long": 18_000}  # tokens
TOPICS = {
    "database": ("Postgres", "MySQL", "SQLite", "MongoDB", "Cassandra", "DuckDB"),
    "language": ("Python", "Kotlin", "Elixir", "Haskell", "Scala", "Julia"),
    "region": ("Dublin", "Oregon", "Tokyo", "Sydney", "Mumbai", "Toronto"),
    "queue": ("Kafka", "RabbitMQ", "Pulsar", "NATS", "ZeroMQ", "Redis"),
    "deadline": ("January", "February", "April", "July", "October", "December"),
    "framework": ("Svelte", "Angular", "Ember", "Preact", "Astro", "Qwik"),
}
DECIDE = ("Let's settle the {topic}: we go with {value}.", "Agreed, the {topic} will be {value}.")
CHANGE = ("Change of plan for the {topic}: we switch to {value}.", "Scrap that {topic}; we move to {value}.")
OBJECT = ("I disagree on the {topic}. I want {value}, so it is open.", "Reopening the {topic}: I argue for {value}.")
ASIDE = ("Another team has {value} as its {topic}, for what it is worth.", "I saw {value} in a talk on some {topic}.")
CHORES = ("onboarding guide", "expense report", "office move", "support rota", "style guide", "customer survey")
PROGRESS = ("is nearly done", "needs another read", "took all morning", "is waiting for comments", "has grown again")
FOLLOW_UPS = ("I will post a summary", "we can look at it together", "somebody should tidy the notes")
TIMES = ("after lunch", "before the weekly call", "once the room is free", "early tomorrow")

SETTLED, CHANGED, CONFLICT = (DECIDE,), (DECIDE, CHANGE), (DECIDE, OBJECT)
CHANGED_TWICE, RESOLVED = (*CHANGED, CHANGE), (*CONFLICT, CHANGE)


@dataclass(frozen=True)
class Chat:
    turns: tuple[str, ...]
    statements: tuple[Claim, ...]

    def state(self, as_of: int | None = None) -> State:
        """The true state after a turn; by default, the final one."""
        as_of = len(self.turns) if as_of is None else as_of
        made = (claim for claim in self.statements if claim.turn <= as_of)
        return replace(reduce(State.after, made, State()), as_of=as_of)


def small_talk(rng: random.Random) -> str:
    return f"The {rng.choice(CHORES)} {rng.choice(PROGRESS)}, and {rng.choice(FOLLOW_UPS)} {rng.choice(TIMES)}."


@cache
def generate(case: int, length: str) -> Chat:
    """A case has the same decisions at both lengths, and leaves `case % 3` conflicts open."""
    rng = random.Random(f"{SEED}/{case}")
    plots = [CHANGED, CHANGED_TWICE, RESOLVED, SETTLED] + [CONFLICT] * (case % 3) + [SETTLED] * (2 - case % 3)
    rng.shuffle(plots)
    pending = {
        topic: list(zip(plot, rng.sample(values, len(plot)), strict=True))
        for (topic, values), plot in zip(TOPICS.items(), plots, strict=True)
    }
    order = [topic for topic, steps in pending.items() for _ in steps]
    rng.shuffle(order)

    lines: list[tuple[str, Claim | None]] = []
    for topic in order:
        wordings, value = pending[topic].pop(0)
        claim = Claim(topic, value, DISPUTED if wordings is OBJECT else ACTIVE, turn=0)
        lines.append((rng.choice(wordings).format(topic=topic, value=value), claim))
    while sum(tokens(f"[000] user: {text}") for text, _ in lines) < LENGTHS[length]:
        topic = rng.choice(list(TOPICS))
        aside = rng.choice(ASIDE).format(topic=topic, value=rng.choice(TOPICS[topic]))
        lines.insert(rng.randint(0, len(lines)), (aside if rng.random() < 0.1 else small_talk(rng), None))

    numbered = list(enumerate(lines, 1))
    return Chat(
        turns=tuple(f"[{n}] {'user' if n % 2 else 'peer'}: {text}" for n, (text, _) in numbered),
        statements=tuple(replace(claim, turn=n) for n, (_, claim) in numbered if claim),
    )
