"""Reserving before dispatch, and the ceilings that a reservation must stay under."""

from __future__ import annotations

from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from ledger.providers.request import Asked
from ledger.state.accounting import MICRO, PICO, combined, cost_of, priced, totals_of
from ledger.state.entities import Call
from ledger.state.protocol import Budget, Protocol
from ledger.state.records import Reserved, Totals

if TYPE_CHECKING:
    from ledger.state.revision import Revision

NO_BUDGET = Budget()


def reserve(protocol: Protocol, asked: Asked, url: str, totals: Totals, dearest: float) -> Reserved:
    """An upper estimate of a request. `dearest` is the highest cost of a call so far."""
    budget = protocol.budget
    if not asked.is_model:
        free = None if budget.cost_usd is None else 0.0
        return Reserved(output_tokens=0, seconds=budget.seconds_per_call or 0, cost_usd=free)
    output = budget.output_tokens_per_call if asked.output_cap is None else asked.output_cap
    price, cost = protocol.prices.get(asked.model or ""), budget.cost_usd_per_call
    if price is not None and output is not None:
        cost = min(priced(price, asked.input_bound, output), 1e15)
    elif cost is None and budget.cost_usd is not None and _reports_cost(protocol, url):
        # Nothing bounds the first call, so it goes alone. Later ones reserve twice the dearest so far.
        left = max(0.0, budget.cost_usd - totals.picodollars / PICO)
        cost = 2 * dearest if totals.priced else left
    return Reserved(
        input_tokens=asked.input_bound,
        output_tokens=output,
        seconds=budget.seconds_per_call or 0,
        cost_usd=cost,
    )


def _reports_cost(protocol: Protocol, url: str) -> bool:
    route = protocol.route(url)
    return (route is not None and route.via == "openrouter") or urlsplit(url).hostname == "openrouter.ai"


def unenforceable(budget: Budget, model: str | None, reserved: Reserved) -> str | None:
    """Why a ceiling can't be held to for this request, if so."""
    bound = "Give the request a max_tokens, or set [budget] output_tokens_per_call in ledger.toml."
    if budget.output_tokens is not None and reserved.output_tokens is None:
        return f"The output_tokens ceiling can't be enforced: nothing bounds this request's output. {bound}"
    if budget.cost_usd is not None and reserved.cost_usd is None:
        return (
            f"The cost_usd ceiling can't be enforced: nothing bounds the cost of a request for {model}. In"
            f' ledger.toml, set [budget] cost_usd_per_call, or add [prices."{model}"] with input and output'
            f" in USD per million tokens.{f' {bound}' if reserved.output_tokens is None else ''}"
        )
    return None


def too_large(budget: Budget, reserved: Reserved) -> str | None:
    """The per-call ceiling that a reservation passes, if any."""
    return _passed(budget, "reserves", reserved.input_tokens, reserved.output_tokens, reserved.cost_usd)


def _passed(
    budget: Budget, verb: str, input_tokens: int | None, output_tokens: int | None, cost: float | None
) -> str | None:
    for name, ceiling, amount in (
        ("input_tokens_per_call", budget.input_tokens_per_call, input_tokens),
        ("output_tokens_per_call", budget.output_tokens_per_call, output_tokens),
        ("cost_usd_per_call", budget.cost_usd_per_call, cost),
    ):
        if ceiling is not None and amount is not None and amount > ceiling:
            return f"A request {verb} {amount:,} against the ceiling {name} = {ceiling:,}."
    return None


def over_ceiling(budget: Budget, totals: Totals, reserved: Reserved) -> str | None:
    """The ceiling that `committed` would pass with one more call, if any."""
    t = totals
    cost = None if reserved.cost_usd is None else round(reserved.cost_usd * PICO)
    for name, ceiling, unit, committed, more in (
        ("calls", budget.calls, 1, t.calls + t.held_calls, 1),
        ("input_tokens", budget.input_tokens, 1, t.input_tokens + t.held_input_tokens, reserved.input_tokens),
        ("output_tokens", budget.output_tokens, 1, t.output_tokens + t.held_output_tokens, reserved.output_tokens),
        ("seconds", budget.seconds, MICRO, t.microseconds + t.held_microseconds, round(reserved.seconds * MICRO)),
        ("cost_usd", budget.cost_usd, PICO, t.picodollars + t.held_picodollars, cost),
    ):  # fmt: skip
        if ceiling is not None and committed + (more or 0) > round(ceiling * unit):
            return (
                f"The budget is spent: {name} has {committed / unit:,.10g} committed of {ceiling:,.10g},"
                f" and the next request reserves {(more or 0) / unit:,.10g}."
            )
    return None


def overspent(protocol: Protocol, totals: Totals, call: Call) -> str | None:
    """The ceiling that a call's actual use has passed, if any. Only an estimate that was too low can do so."""
    budget, usage = protocol.budget, call.usage
    if call.reserved is None:
        return None
    for name, ceiling, actual in (
        ("input_tokens", budget.input_tokens, totals.input_tokens),
        ("output_tokens", budget.output_tokens, totals.output_tokens),
        ("seconds", budget.seconds, totals.microseconds / MICRO),
        ("cost_usd", budget.cost_usd, totals.picodollars / PICO),
    ):
        if ceiling is not None and actual > ceiling:
            return f"The budget is spent: {name} reached {actual:,.10g} of {ceiling:,.10g}."
    return _passed(budget, "used", usage.input_tokens, usage.output_tokens, cost_of(call, protocol))


def fits_after(revision: Revision, reserved: Reserved, flying: list[Call]) -> bool:
    """Might the request fit once these calls in flight have ended, and given up their reservations?"""
    ceilings = revision.protocol.budget
    if not flying or too_large(ceilings, reserved):
        return False
    held = totals_of(flying, revision.protocol)
    released = Totals(
        held_input_tokens=-held.held_input_tokens,
        held_output_tokens=-held.held_output_tokens,
        held_microseconds=-held.held_microseconds,
        held_picodollars=-held.held_picodollars,
    )
    return not over_ceiling(ceilings, combined([revision.totals, released]), reserved)
