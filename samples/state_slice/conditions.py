"""What the model is given under each condition."""

import random
from collections.abc import Callable

import chats
import retrieval
import router
from model import Answer, Model
from state import State, tokens

import ledger

LADDER = ("A", "B", "B_auto", "C", "E", "F", "G", "contradictory", "R1", "R2n")
ROUTED = ("router", "router_no_state", "router_stale", "router_contradictory")


def padded(text: str, budget: int) -> str:
    """Add small talk, which bears on no topic, up to the budget."""
    rng = random.Random(chats.SEED)
    while tokens(text) < budget:
        text += "\n" + chats.small_talk(rng)
    return text[: 4 * budget].strip()


def context(condition: str, model: Model, case: int, length: str, budget: int) -> str:
    chat = chats.generate(case, length)
    builders: dict[str, Callable[[], str]] = {
        "A": lambda: "\n".join(chat.turns),
        "B": lambda: chat.state().slice(),
        "B_auto": lambda: model.extract(chat).slice(),
        "C": lambda: chats.generate(case + 1, length).state().slice(),
        "E": lambda: padded(chat.state().slice(metadata=False), budget),
        "F": lambda: "",
        "G": lambda: padded("", budget),
        "contradictory": lambda: chat.state().contradictory().slice(),
        "R1": lambda: retrieval.retrieve(retrieval.bm25, chat.turns, budget),
        "R2n": lambda: retrieval.retrieve(retrieval.dense, chat.turns, budget),
    }
    return builders[condition]()


def routed_state(condition: str, chat: chats.Chat) -> State:
    return {
        "router": chat.state(),
        "router_no_state": State(),
        "router_stale": chat.state(as_of=chat.statements[-4].turn),  # three statements behind
        "router_contradictory": chat.state().contradictory(),
    }[condition]


def respond(condition: str, model: Model, case: int, length: str) -> Answer | None:
    """None if the reply was malformed, or the router withheld it."""
    chat = chats.generate(case, length)
    budget = ledger.fact("budget", tokens(chat.state().slice()))
    if condition in ROUTED:
        return router.respond(model, chat, routed_state(condition, chat), budget)
    try:
        return model.answer(context(condition, model, case, length, budget))
    except ledger.Rejected:
        return None
