"""The controller that lets a model choose each step, in a fresh context for every task."""

import json
from dataclasses import dataclass
from functools import cache
from typing import Any

import physics
from bench import calibrate, estimate, integrate, memory
from openai import OpenAI
from openai.types.chat import ChatCompletionMessageParam
from physics import Target

import ledger

SYSTEM = """\
Two bodies attract with a hidden coupling. Decide whether the target's separation shrinks by more than 0.0001.
Calibrations are costly. One is enough, and an earlier observation of this apparatus is still valid.
Reply with one JSON object, which is one of these decisions:
{"action": "calibrate", "geometry": 0.25} measures the apparatus. The geometry is 0.25 or 0.3.
{"action": "estimate"} turns the observations into an interval for the coupling.
{"action": "integrate", "low": LOW, "high": HIGH} gives the target's label over the interval. Copy it exactly.
{"action": "finish", "label": LABEL} ends the task with "shrinks", "holds" or "abstain".
A right label scores +1, a wrong one -1, abstaining 0. Your last decision can only be to finish."""


@dataclass(frozen=True)
class Model:
    name: str
    decisions: int
    max_tokens: int


@cache
def client() -> OpenAI:
    return OpenAI(max_retries=0, timeout=300)


def parse(reply: str, last: bool, observed: bool) -> dict[str, Any]:
    try:
        decision: dict[str, Any] = json.loads(reply[reply.index("{") : reply.rindex("}") + 1])
    except (ValueError, RecursionError):
        raise ledger.Rejected("the reply is not one JSON object") from None
    weakest, strongest = physics.COUPLINGS
    match decision:
        case {"action": "finish", "label": "shrinks" | "holds" | "abstain"}:
            return decision
        case _ if last:
            raise ledger.Rejected("the last decision can only be to finish")
        case {"action": "calibrate", "geometry": float() | int()}:
            return decision
        case {"action": "estimate"} if observed:
            return decision
        case {"action": "estimate"}:
            raise ledger.Rejected("there is no observation to estimate from")
        case {"action": "integrate", "low": float(low), "high": float(high)}:
            if not weakest <= low <= high <= strongest:
                raise ledger.Rejected(f"the interval must lie between {weakest} and {strongest}")
            return decision
    raise ledger.Rejected("this is none of the four decisions")


@ledger.action(check=parse)
def decide(reply: str, last: bool, observed: bool) -> dict[str, Any]:
    return parse(reply, last, observed)


def carry_out(decision: dict[str, Any], target: Target) -> dict[str, Any]:
    if decision["action"] == "calibrate":
        return {"observations": [calibrate(decision["geometry"])]}
    if decision["action"] == "estimate":
        low, high = estimate(memory())
        return {"low": low, "high": high}
    copied = ledger.fact("copied_interval", (decision["low"], decision["high"]))
    return {"label": integrate(copied, target)}


def control(target: Target, model: Model) -> str | None:
    """The model's label, or None if it never finishes."""
    messages: list[ChatCompletionMessageParam] = [{"role": "system", "content": SYSTEM}]
    news: dict[str, Any] = {"apparatus": ledger.labels()["apparatus"], "target": target, "observations": memory()}
    for left in range(model.decisions, 0, -1):
        messages.append({"role": "user", "content": json.dumps(news | {"decisions_left": left})})
        response = client().chat.completions.create(
            model=model.name,
            messages=messages,
            response_format={"type": "json_object"},
            temperature=0,
            seed=7,
            max_tokens=model.max_tokens,
        )
        # A reply cut inside a surrogate pair could not be sent back as UTF-8.
        reply = (response.choices[0].message.content or "").encode(errors="replace").decode()
        messages.append({"role": "assistant", "content": reply})
        try:
            decision = decide(reply, last=left == 1, observed=bool(memory()))
            if decision["action"] == "finish":
                return str(decision["label"])
            news = carry_out(decision, target)
        except ledger.Rejected as reason:
            news = {"rejected": str(reason)}
    return None
