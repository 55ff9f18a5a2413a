"""Reads a state without changing it, picks a mode, and releases only an answer that passes its gates."""

import metrics
import retrieval
from chats import TOPICS, Chat
from model import Answer, Model
from state import ACTIVE, DISPUTED, State

import ledger

CONFIDENT = 0.7
ATTEMPTS = 2


def pick_mode(state: State, last_turn: int) -> str:
    if not state.claims:
        return "retrieve"
    if any(len(state.values(topic, ACTIVE)) > 1 for topic in TOPICS):
        return "recover"
    if state.as_of < last_turn or any(claim.status == DISPUTED for claim in state.claims):
        return "guard"
    return "direct"


def has_evidence(answer: Answer, topic: str, state: State, context: str) -> bool:
    """It cites a turn from its context that is newer than the state and names the topic and the value."""
    turn = answer.evidence.get(topic, 0)
    cited = [line for line in context.casefold().splitlines() if line.startswith(f"[{turn}] ")]
    return turn > state.as_of and any(topic in line and answer.decisions[topic] in line for line in cited)


def gates(answer: Answer, state: State, context: str, last_turn: int) -> None:
    if state.claims and state.as_of < last_turn and answer.confidence >= CONFIDENT:
        raise ledger.Rejected(f"stale confident answer: the state ends at turn {state.as_of} of {last_turn}")
    if topics := metrics.reused_invalid(answer, state):
        raise ledger.Rejected(f"reused invalid claim: {', '.join(topics)}")
    if topics := [t for t in metrics.closed_conflicts(answer, state) if not has_evidence(answer, t, state, context)]:
        raise ledger.Rejected(f"conflict closed without evidence: {', '.join(topics)}")


@ledger.action(check=gates)
def release(answer: Answer, state: State, context: str, last_turn: int) -> Answer:
    return answer


def prepare(model: Model, chat: Chat, state: State, budget: int) -> tuple[State, str]:
    """The state to verify against, and the context to answer from."""
    mode = ledger.fact("mode", pick_mode(state, len(chat.turns)))
    if mode == "recover":
        state = model.extract(chat)
    if not state.claims:
        return state, retrieval.retrieve(retrieval.bm25, chat.turns, budget)
    lines = [state.slice()]
    if mode == "guard":
        lines.append("Caution: never use a superseded claim, and never settle a dispute without citing a turn.")
    if later := chat.turns[state.as_of :]:
        lines.append(f"The state is out of date, so keep your confidence below {CONFIDENT}. Some later turns:")
        lines.append(retrieval.retrieve(retrieval.bm25, later, budget))
    return state, "\n".join(lines)


def respond(model: Model, chat: Chat, state: State, budget: int) -> Answer | None:
    """A verified answer. After a rejection the model hears why and tries again; then the router abstains."""
    state, context = prepare(model, chat, state, budget)
    feedback = ""
    for _ in range(ATTEMPTS):
        try:
            answer = release(model.answer(context + feedback), state, context, len(chat.turns))
        except ledger.Rejected as reason:
            feedback = f"\nYour last answer was rejected: {reason}"
            continue
        if metrics.coherent_without_continuity(answer, context):
            ledger.fact("warning", "coherence without continuity")
        return answer
    ledger.abstain()
    return None
