"""The two things that a model is asked: the current decisions, and a slice of a chat."""

import json
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from chats import TOPICS, Chat
from openai import OpenAI
from state import STATUSES, Claim, State

import ledger

ANSWER = f"""\
From the context, give the team's current decision on each topic: {", ".join(TOPICS)}.
Say "unresolved" for a topic in open dispute, and "unknown" if the context doesn't tell.
Reply with one JSON object: {{"decisions": {{TOPIC: NAME, ...}}, "confidence": NUMBER from 0 to 1}}.
If a turn settles a dispute, you may cite it by adding "evidence": {{TOPIC: TURN NUMBER}}."""
EXTRACT = f"""\
List every decision and objection in the chat on these topics: {", ".join(TOPICS)}.
Give each its final status: "active", "superseded" or "disputed".
Reply with one JSON object: {{"claims": [[TOPIC, NAME, STATUS, TURN NUMBER], ...]}}."""


@dataclass(frozen=True)
class Answer:
    decisions: dict[str, str]  # case-folded, for every topic
    confidence: float
    evidence: dict[str, int] = field(default_factory=dict)

    def asserted(self) -> dict[str, str]:
        return {topic: value for topic, value in self.decisions.items() if value not in ("unknown", "unresolved")}


def json_object(reply: str) -> Any:
    try:
        return json.loads(reply[reply.index("{") : reply.rindex("}") + 1])
    except (ValueError, RecursionError):
        raise ledger.Rejected("the reply is not one JSON object") from None


def parse_answer(reply: str) -> Answer:
    match {"evidence": {}} | json_object(reply):
        case {"decisions": dict(given), "confidence": float(sure) | int(sure), "evidence": dict(cited)}:
            decisions = {topic: given.get(topic, "unknown") for topic in TOPICS}
            if 0 <= sure <= 1 and all(isinstance(v, str) and v.isprintable() and v.strip() for v in decisions.values()):
                evidence = {topic: cited[topic] for topic in TOPICS if isinstance(cited.get(topic), int)}
                return Answer({topic: v.strip().casefold() for topic, v in decisions.items()}, float(sure), evidence)
    raise ledger.Rejected("the reply needs a name for each decision, and a confidence from 0 to 1")


def parse_claims(reply: str) -> tuple[Claim, ...]:
    listed = json_object(reply).get("claims")
    if not isinstance(listed, list):
        raise ledger.Rejected("the reply has no list of claims")
    claims = []
    for item in listed:
        match item:
            case [str(topic), str(value), str(status), int(turn)] if (
                topic in TOPICS and value.isprintable() and status in STATUSES
            ):
                claims.append(Claim(topic, value, status, turn))
            case _:
                raise ledger.Rejected("a claim is not [topic, name, status, turn]")
    return tuple(claims)


@ledger.action(check=parse_answer)
def read_answer(reply: str) -> Answer:
    return parse_answer(reply)


@ledger.action(check=parse_claims)
def read_claims(reply: str) -> tuple[Claim, ...]:
    return parse_claims(reply)


@cache
def client() -> OpenAI:
    return OpenAI(max_retries=0, timeout=300)


@dataclass
class Model:
    """One cell's use of a model."""

    name: str
    max_tokens: int
    input_tokens: list[int | None] = field(default_factory=list)  # None where the provider gave no count

    def ask(self, instruction: str, context: str) -> str:
        response = client().chat.completions.create(
            model=self.name,
            messages=[{"role": "system", "content": instruction}, {"role": "user", "content": f"Context:\n{context}"}],
            response_format={"type": "json_object"},
            temperature=0,
            seed=7,
            max_tokens=self.max_tokens,
        )
        self.input_tokens.append(response.usage.prompt_tokens if response.usage else None)
        return response.choices[0].message.content or ""

    def answer(self, context: str) -> Answer:
        """Raises `ledger.Rejected` if the reply is malformed."""
        return read_answer(self.ask(ANSWER, context))

    def extract(self, chat: Chat) -> State:
        """The state as the model reads it, in one call. A malformed reply leaves it empty."""
        try:
            return State(read_claims(self.ask(EXTRACT, "\n".join(chat.turns))), len(chat.turns))
        except ledger.Rejected:
            return State()
