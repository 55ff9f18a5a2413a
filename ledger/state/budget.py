"""The ceilings that a reservation must stay under, and that real use must not pass."""

from ledger.state.accounting import MICRO, PICO, cost_of
from ledger.state.entities import Call
from ledger.state.protocol import Budget, Protocol
from ledger.state.records import Intent, Reserved, Totals
from ledger.state.revision_state import RevisionState

NO_BUDGET = Budget()


def unenforceable(budget: Budget, intent: Intent, reserved: Reserved) -> str | None:
    """Why a ceiling can't be held to for this request, and what to do about it."""
    unbounded = {
        "calls": reserved.calls is None,
        "input_tokens": reserved.open_input,
        "output_tokens": reserved.output_tokens is None,
        "cost_usd": reserved.cost_usd is None,
    }
    for ceiling, lacks_bound in unbounded.items():
        if lacks_bound and getattr(budget, ceiling) is not None:
            return f"The {ceiling} ceiling can't be enforced: {_why_unbounded(ceiling, intent, reserved)}"
    return None


def _why_unbounded(ceiling: str, intent: Intent, reserved: Reserved) -> str:
    if reserved.calls is None:
        return "this batch's requests can't be read. Upload its input file in the same run that submits it."
    if intent.opaque:
        return f"{may_be_paid(intent)} Otherwise set [budget] {ceiling}_per_call."
    steps = []
    if reserved.open_input and ceiling != "output_tokens":
        steps.append("set [budget] input_tokens_per_call, since the provider adds input of its own to this request")
    if reserved.output_tokens is None and ceiling != "input_tokens":
        steps.append("give the request a max_tokens, or set [budget] output_tokens_per_call")
    if ceiling != "cost_usd":
        return f"nothing bounds this request's {ceiling.partition('_')[0]}. In ledger.toml, {steps[0]}."
    host = host_of(intent.url)
    text = (
        f"nothing bounds the cost of a request for {intent.model or 'an unnamed model'} at {host}."
        " In ledger.toml, set [budget] cost_usd_per_call."
    )
    if intent.model is None:
        return f'{text} If that host charges nothing, add "{host}" = "free" under [providers].'
    prices = (
        f'add [prices."{intent.model}"] with input and output in USD per million tokens,'
        f' or say whose prices the host has: "{host}" = "openai" (or "free") under [providers]'
    )
    return f"{text} Or {', and '.join([*steps, f'if the model has no list price, {prices}'])}."


def may_be_paid(intent: Intent) -> str:
    """What to tell the user about a POST in an unknown format."""
    host = host_of(intent.url)
    return (
        f"a POST to {host} is in no known format, so it may be a paid call."
        f' If it is none, add "{host}" = "free" under [providers] in ledger.toml.'
    )


def host_of(url: str) -> str:
    return "".join(url.split("/", 3)[2:3]).rpartition("@")[2]


def too_large(budget: Budget, reserved: Reserved) -> str | None:
    """The per-call ceiling that a reservation passes, if any. A batch has that much for each of its requests."""
    amounts = reserved.input_tokens, reserved.output_tokens, reserved.cost_usd
    return _passed(budget, "reserves", *amounts, calls=reserved.calls or 1)


def _passed(
    budget: Budget, verb: str, input_tokens: int | None, output_tokens: int | None, cost: float | None, calls: int = 1
) -> str | None:
    for name, ceiling, amount in (
        ("input_tokens_per_call", budget.input_tokens_per_call, input_tokens),
        ("output_tokens_per_call", budget.output_tokens_per_call, output_tokens),
        ("cost_usd_per_call", budget.cost_usd_per_call, cost),
    ):
        if ceiling is not None and amount is not None and amount > ceiling * calls:
            return f"A request {verb} {amount:,} against the ceiling {name} = {ceiling:,}."
    return None


def over_ceiling(budget: Budget, totals: Totals, reserved: Reserved) -> str | None:
    """The ceiling that `committed` would pass with this reservation, if any."""
    t = totals
    cost = None if reserved.cost_usd is None else round(reserved.cost_usd * PICO)
    for name, ceiling, unit, committed, more in (
        ("calls", budget.calls, 1, t.calls + t.held_calls, reserved.calls),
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
    """The ceiling that a call's actual use has passed, if any. That happens only if its estimate was too low."""
    budget, usage = protocol.budget, call.usage
    if call.reserved is None and not call.results:
        return None
    for name, ceiling, actual in (
        ("input_tokens", budget.input_tokens, totals.input_tokens),
        ("output_tokens", budget.output_tokens, totals.output_tokens),
        ("seconds", budget.seconds, totals.microseconds / MICRO),
        ("cost_usd", budget.cost_usd, totals.picodollars / PICO),
    ):
        if ceiling is not None and actual > ceiling:
            return f"The budget is spent: {name} reached {actual:,.10g} of {ceiling:,.10g}."
    amounts = usage.input_tokens, usage.output_tokens, cost_of(call, protocol)
    return _passed(budget, "used", *amounts, calls=call.results or 1)


def crowded(revision: RevisionState) -> bool:
    """Should a request wait for the calls in flight, because together they may pass the ceiling on `seconds`?

    Without `seconds_per_call`, nothing bounds a call's time. So each call in flight counts as the slowest so far,
    and since a few quick replies prove little, each answer makes room for only one more call in flight.
    """
    budget, pace = revision.protocol.budget, revision.pace
    if budget.seconds is None or budget.seconds_per_call is not None:
        return False
    committed = revision.totals.microseconds + revision.totals.held_microseconds
    expected = (pace.in_flight + 1) * pace.slowest_microseconds
    return pace.in_flight > pace.answered or committed + expected > budget.seconds * MICRO
