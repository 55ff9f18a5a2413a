"""The most that a request may use, which it reserves before it leaves."""

import math

from ledger.providers import jobs
from ledger.providers.prices import MAX_USD
from ledger.providers.request import Asked
from ledger.state import tariffs
from ledger.state.budget import too_large
from ledger.state.protocol import FREE, Protocol
from ledger.state.records import Reserved

MAX_COUNT = 2**63 - 1


def reserve(protocol: Protocol, asked: Asked, url: str, time: int) -> Reserved:
    """`time` chooses the list prices."""
    if asked.format == jobs.SUBMISSION:
        return _batch(protocol, asked.requests, url, time)
    if asked.is_model or asked.opaque:
        return _request(protocol, asked, url, time, batch=False)
    # A batch's input file is no call of its own, so a batch of 50 fits under `calls = 50`.
    calls = 0 if asked.format == jobs.UPLOAD else 1
    return Reserved(calls=calls, output_tokens=0, seconds=protocol.budget.seconds_per_call or 0, cost_usd=0)


def _request(protocol: Protocol, asked: Asked, url: str, time: int, batch: bool) -> Reserved:
    budget = protocol.budget
    input_tokens, open_input = asked.input_bound, asked.open_input and budget.input_tokens_per_call is None
    if asked.open_input:
        input_tokens = max(input_tokens, budget.input_tokens_per_call or 0)
    output = budget.output_tokens_per_call if asked.output_cap is None else min(asked.output_cap, MAX_COUNT)
    cost = None
    if asked.model not in protocol.prices and protocol.provider(url) == FREE:
        cost = 0.0
    elif output is not None and not (open_input or asked.has_fallbacks):
        cost = tariffs.bound(protocol, url, asked, (input_tokens, output), time, batch)
    return Reserved(
        input_tokens=input_tokens,
        output_tokens=output,
        seconds=budget.seconds_per_call or 0,
        cost_usd=budget.cost_usd_per_call if cost is None else min(cost, MAX_USD),
        open_input=open_input,
    )


def _batch(protocol: Protocol, requests: list[Asked] | None, url: str, time: int) -> Reserved:
    seconds = protocol.budget.seconds_per_call or 0
    if requests is None:
        return Reserved(calls=None, seconds=seconds, open_input=True)
    each = [_request(protocol, asked, url, time, batch=True) for asked in requests]
    if oversized := next((reserved for reserved in each if too_large(protocol.budget, reserved)), None):
        return oversized  # the batch is refused, as that request would be
    outputs = [reserved.output_tokens for reserved in each if reserved.output_tokens is not None]
    costs = [reserved.cost_usd for reserved in each if reserved.cost_usd is not None]
    return Reserved(
        calls=len(each),
        input_tokens=min(sum(reserved.input_tokens for reserved in each), MAX_COUNT),
        output_tokens=min(sum(outputs), MAX_COUNT) if len(outputs) == len(each) else None,
        seconds=seconds,
        cost_usd=min(math.fsum(costs), MAX_USD) if len(costs) == len(each) else None,
        open_input=any(reserved.open_input for reserved in each),
    )
