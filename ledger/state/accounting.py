"""What calls have used and what they may still have used."""

from collections.abc import Iterable
from decimal import Decimal
from typing import Any

from msgspec import structs

from ledger.state.entities import Call
from ledger.state.protocol import Price, Protocol
from ledger.state.records import Reserved, Totals

MICRO, PICO = 10**6, 10**12
CALL_COUNTS = ("intents", "returns", "unsent", "ambiguous", "quarantined", "late", "retries", "reused")


def priced(price: Price, input_tokens: int, output_tokens: int, cached_tokens: int = 0) -> float:
    cached = min(cached_tokens, input_tokens) if price.cached_input is not None else 0
    fresh = (input_tokens - cached) * price.input + output_tokens * price.output
    return (fresh + cached * (price.cached_input or 0)) / 1e6


def cost_of(call: Call, protocol: Protocol) -> float | None:
    """The provider's own figure where it gives one, else from the protocol's prices."""
    usage = call.usage
    if call.lookups and call.lookups[-1].cost_usd is not None:
        return call.lookups[-1].cost_usd
    if usage.cost_usd is not None:
        return usage.cost_usd
    price = protocol.prices.get(call.model or "")
    if price is None or usage.input_tokens is None or usage.output_tokens is None:
        return None
    return priced(price, usage.input_tokens, usage.output_tokens, usage.cached_tokens or 0)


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
            totals.held_calls += sign
            totals.held_input_tokens += sign * reserved.input_tokens
            totals.held_output_tokens += sign * (reserved.output_tokens or 0)
            totals.held_microseconds += sign * max(round(reserved.seconds * MICRO), call.microseconds)
            _hold_cost(totals, reserved, sign)
        return

    totals.returns += sign
    if state == "late":
        totals.late += sign
    elif state == "quarantined":
        totals.quarantined += sign
    if call.reused:
        totals.reused += sign
    if reserved is None:
        return
    usage, status = call.usage, call.status or 0
    totals.calls += sign
    totals.microseconds += sign * call.microseconds
    totals.input_tokens += sign * (usage.input_tokens or 0)
    totals.output_tokens += sign * (usage.output_tokens or 0)
    if usage.load_seconds:
        totals.loading_microseconds += sign * min(round(usage.load_seconds * MICRO), call.microseconds)
    turned_away = 300 <= status < 500  # taken as not run, so its reservation is released
    if not turned_away and (usage.input_tokens is None or usage.output_tokens is None):
        totals.unknown_usage += sign
        if usage.input_tokens is None:
            totals.held_input_tokens += sign * reserved.input_tokens
        if usage.output_tokens is None:
            totals.held_output_tokens += sign * (reserved.output_tokens or 0)
    if (cost := cost_of(call, protocol)) is not None:
        totals.priced += sign
        totals.picodollars += sign * round(cost * PICO)
    elif call.asks_model and not turned_away:
        if reserved.cost_usd is None and status < 300:
            totals.unpriced += sign
        else:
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
    sums = map(sum, zip(*map(structs.astuple, parts), strict=True))
    return Totals(**dict(zip(Totals.__struct_fields__, sums, strict=False)))


def call_counts(totals: Totals) -> dict[str, int]:
    return {name: getattr(totals, name) for name in CALL_COUNTS}


def accounting(totals: Totals) -> dict[str, dict[str, Any]]:
    """`actual`, `outstanding` and `committed`. A cost that isn't known is None."""
    t = totals
    spent = None if t.unpriced or (t.calls and not t.priced) else t.picodollars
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


def dollars(value: float) -> str:
    """Three digits of a small amount, so that it never shows as zero."""
    return f"${value:,.2f}" if value >= 1 or not value else f"${Decimal(f'{value:.3g}'):f}"
