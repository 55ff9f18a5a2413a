"""What calls have used and what they may still have used."""

from collections.abc import Iterable
from decimal import Decimal
from functools import reduce
from typing import Any

from msgspec import structs

from ledger.state.entities import Call
from ledger.state.protocol import Price, Protocol
from ledger.state.records import Reserved, Totals

MICRO, PICO = 10**6, 10**12
CALL_COUNTS = ("intents", "returns", "unsent", "ambiguous", "quarantined", "late", "retries", "reused", "redrawn")


def priced(price: Price, input_tokens: int, output_tokens: int, cached_tokens: int = 0) -> float:
    cached = min(cached_tokens, input_tokens) if price.cached_input is not None else 0
    fresh = (input_tokens - cached) * price.input + output_tokens * price.output
    return (fresh + cached * (price.cached_input or 0)) / 1e6


def stated_cost(call: Call) -> float | None:
    """The provider's own figure, from its record of the call or from the reply."""
    if call.lookups and call.lookups[-1].cost_usd is not None:
        return call.lookups[-1].cost_usd
    return call.usage.cost_usd


def cost_of(call: Call, protocol: Protocol) -> float | None:
    """The provider's own figure, else the recorded charge, else by the protocol's prices. It may have been reused."""
    if (stated := stated_cost(call)) is not None:
        return stated
    if call.charged is not None:
        return call.charged
    usage, price = call.usage, protocol.prices.get(call.model or "")
    if price is None or usage.input_tokens is None or usage.output_tokens is None:
        return None
    return priced(price, usage.input_tokens, usage.output_tokens, usage.cached_tokens or 0)


def is_partial(call: Call) -> bool:
    """Is its cost known only in part?"""
    return call.partial and stated_cost(call) is None


def is_turned_away(call: Call) -> bool:
    """Did the provider refuse the request without running it? Then it cost nothing."""
    return 300 <= (call.status or 0) < 500 and not call.billed


def standalone_cost(call: Call, protocol: Protocol) -> float | None:
    """What the call costs when it isn't reused. That of a job is counted where its results are fetched."""
    if call.safe and not call.results:
        return 0.0
    if (cost := cost_of(call, protocol)) is not None:
        return cost
    free = not call.may_cost or call.state == "unsent" or call.job in ("open", "closed") or is_turned_away(call)
    return 0.0 if free else None


def count(totals: Totals, call: Call, protocol: Protocol, sign: int = 1) -> None:
    """Adds the call as it stands, or with a sign of -1 takes it out."""
    state = call.state
    if call.action is not None:
        totals.actions += sign
        totals.accepted_actions += sign * (call.ok and state == "returned")
        totals.ambiguous += sign * (state == "ambiguous")
        return
    totals.intents += sign
    if call.attempt:
        totals.retries += sign
    if state == "unsent":
        totals.unsent += sign
        return
    reserved = call.reserved
    if state == "pending" or state == "ambiguous":
        totals.ambiguous += sign  # until a whole return is on disk
        if reserved is not None:
            totals.held_microseconds += sign * max(round(reserved.seconds * MICRO), call.microseconds)
            _hold(totals, reserved, sign)
        return

    totals.returns += sign
    if state == "late":
        totals.late += sign
    elif state == "quarantined":
        totals.quarantined += sign
    if call.redrawn:
        totals.redrawn += sign
    if call.reused:
        totals.reused += sign
    elif call.results:
        _count_use(totals, call, Reserved(calls=call.results), protocol, sign)
    if reserved is not None:
        totals.microseconds += sign * call.microseconds
        if call.job is None:
            _count_use(totals, call, reserved, protocol, sign)
        elif call.job == "open":
            _hold(totals, reserved, sign)


def _count_use(totals: Totals, call: Call, reserved: Reserved, protocol: Protocol, sign: int) -> None:
    usage, status = call.usage, call.status or 0
    turned_away = is_turned_away(call)
    calls = requests_in(reserved)
    totals.calls += sign * (min(calls, 1) if turned_away else calls)
    totals.input_tokens += sign * (usage.input_tokens or 0)
    totals.output_tokens += sign * (usage.output_tokens or 0)
    if usage.load_seconds:
        totals.loading_microseconds += sign * min(round(usage.load_seconds * MICRO), call.microseconds)
    if not turned_away and (usage.input_tokens is None or usage.output_tokens is None):
        totals.unknown_usage += sign
        if usage.input_tokens is None:
            totals.held_input_tokens += sign * reserved.input_tokens
        if usage.output_tokens is None:
            totals.held_output_tokens += sign * (reserved.output_tokens or 0)
    if (cost := cost_of(call, protocol)) is not None:
        totals.priced += sign
        totals.picodollars += sign * round(cost * PICO)
        if call.partial and is_partial(call):
            totals.partly_priced += sign
    elif call.may_cost and not turned_away:
        if reserved.cost_usd is None and status < 300:
            totals.unpriced += sign
        else:
            _hold_cost(totals, reserved, sign)


def requests_in(reserved: Reserved) -> int:
    """A batch of unknown size counts as one."""
    return 1 if reserved.calls is None else reserved.calls


def _hold(totals: Totals, reserved: Reserved, sign: int) -> None:
    totals.held_calls += sign * requests_in(reserved)
    totals.held_input_tokens += sign * reserved.input_tokens
    totals.held_output_tokens += sign * (reserved.output_tokens or 0)
    _hold_cost(totals, reserved, sign)


def _hold_cost(totals: Totals, reserved: Reserved, sign: int) -> None:
    if reserved.cost_usd is None:
        totals.held_unpriced += sign
    else:
        totals.held_picodollars += sign * round(reserved.cost_usd * PICO)


def totals_of(calls: Iterable[Call], protocol: Protocol) -> Totals:
    totals = Totals()
    for call in calls:
        count(totals, call, protocol)
    return totals


def combined(parts: Iterable[Totals]) -> Totals:
    return reduce(add, parts, Totals())


def add(totals: Totals, more: Totals) -> Totals:
    """Adds to `totals` in place, and returns them."""
    for name, amount in zip(Totals.__struct_fields__, structs.astuple(more), strict=True):
        if amount:
            setattr(totals, name, getattr(totals, name) + amount)
    return totals


def call_counts(totals: Totals) -> dict[str, int]:
    return {name: getattr(totals, name) for name in CALL_COUNTS}


def accounting(totals: Totals) -> dict[str, dict[str, Any]]:
    """`actual`, `outstanding` and `committed`. A cost of which no part is known is None."""
    t = totals
    spent = None if t.calls and not t.priced else t.picodollars
    held = None if t.held_unpriced else t.held_picodollars
    both = None if held is None or t.unpriced or (spent is None and not held) else t.picodollars + held
    actual = t.calls, t.input_tokens, t.output_tokens, t.microseconds
    outstanding = t.held_calls, t.held_input_tokens, t.held_output_tokens, t.held_microseconds
    committed = tuple(a + b for a, b in zip(actual, outstanding, strict=True))
    return {
        "actual": _amounts(actual, spent),
        "outstanding": _amounts(outstanding, held),
        "committed": _amounts(committed, both),
    }


def _amounts(counts: tuple[int, ...], picodollars: int | None) -> dict[str, Any]:
    calls, input_tokens, output_tokens, microseconds = counts
    return {
        "calls": calls,
        "input_tokens": input_tokens,
        "output_tokens": output_tokens,
        "seconds": microseconds / MICRO,
        "cost_usd": None if picodollars is None else picodollars / PICO,
    }


def cost_is_lower_bound(totals: Totals) -> bool:
    """May the bill be higher than the actual cost? It may while a cost is unknown, partial or only reserved."""
    return bool(totals.unpriced or totals.partly_priced or totals.held_unpriced or totals.held_picodollars)


def dollars(value: float, lower_bound: bool = False) -> str:
    """Three digits of a small amount, so that it never shows as zero."""
    figure = f"{value:,.2f}" if value >= 1 or not value else f"{Decimal(f'{value:.3g}'):f}"
    return f"{'≥' * lower_bound}${figure}"
