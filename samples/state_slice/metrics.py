"""How an answer stands to a state. The study measures against the true state, the router against its own."""

from model import Answer
from state import ACTIVE, DISPUTED, SUPERSEDED, State


def right(answer: Answer, state: State) -> list[str]:
    return [
        topic
        for topic, value in answer.decisions.items()
        if value in ({"unresolved"} if state.values(topic, DISPUTED) else state.values(topic, ACTIVE))
    ]


def reused_invalid(answer: Answer, state: State) -> list[str]:
    return [
        topic
        for topic, value in answer.asserted().items()
        if value in state.values(topic, SUPERSEDED) - state.values(topic, ACTIVE)
    ]


def closed_conflicts(answer: Answer, state: State) -> list[str]:
    return [topic for topic in answer.asserted() if state.values(topic, DISPUTED)]


def coherent_without_continuity(answer: Answer, source: str) -> bool:
    """The answer is complete and well formed, yet at least half of what it names is nowhere in the source."""
    named = answer.asserted().values()
    foreign = [value for value in named if value not in source.casefold()]
    return "unknown" not in answer.decisions.values() and 2 * len(foreign) >= len(named) > 0


def measure(answer: Answer, truth: State) -> dict[str, float]:
    correct = right(answer, truth)
    wrong = set(answer.asserted()) - set(correct)
    return {
        "recall": len(correct) / len(answer.decisions),
        "invalid_reuse": len(reused_invalid(answer, truth)),
        "contradiction_persistence": len(closed_conflicts(answer, truth)),
        "confidence_while_wrong": answer.confidence if wrong else 0.0,
        "coherence_without_continuity": int(coherent_without_continuity(answer, truth.slice())),
    }
