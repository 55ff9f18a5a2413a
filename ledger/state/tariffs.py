"""Finds the prices that apply to a model at a URL."""

import re
from contextlib import suppress

from ledger.providers.prices import OwnTariff, Tariff, combined
from ledger.providers.records import Charge, Reading
from ledger.providers.request import Asked
from ledger.state.protocol import FREE, Protocol

_PUBLIC_URL = re.compile(r"https://(?!localhost[:/]|[\d.]+[:/]|\[)[^/]*\.")
"""The price list knows no other kind, so a study of local models never loads it."""
_UNPRICED_ON_ERROR = suppress(Exception)
"""A price list that fails, or can't be imported, must never cost the study a reply that was paid for."""


def tariff(protocol: Protocol, url: str, model: str | None) -> Tariff | None:
    """The model's entry under [prices], else its list price. None if it has neither."""
    if model is None:
        return None
    if price := protocol.prices.get(model):
        return OwnTariff(price.input, price.output, price.cached_input, price.cache_write)
    if not may_be_listed(protocol, url):
        return None
    from ledger.providers import price_list

    return price_list.tariff(protocol.provider(url), url, model)


def may_be_listed(protocol: Protocol, url: str) -> bool:
    provider = protocol.provider(url)
    if provider is not None:
        return provider != FREE
    if _PUBLIC_URL.match(url) is None:
        return False
    from ledger.providers import price_hosts

    return price_hosts.may_know(url)


def bound(
    protocol: Protocol, url: str, asked: Asked, tokens: tuple[int, int], time: int, batch: bool = False
) -> float | None:
    """The most that a request can cost with so many tokens in and out. None if its model has no price."""
    with _UNPRICED_ON_ERROR:
        if found := tariff(protocol, url, asked.model):
            return found.bound(asked, *tokens, time, batch)
    return None


def charge(
    protocol: Protocol,
    url: str,
    model: str | None,
    format: str | None,
    reading: Reading,
    time: int,
    batch: bool = False,
) -> Charge | None:
    """What a reply costs. `model` is the one that was asked for, and `time` is when."""
    if reading.passes:
        own = [model if each.model == reading.model else each.model for each in reading.passes]
        parts = zip(own, reading.passes, strict=True)
        return combined([charge(protocol, url, name, format, each, time, batch) for name, each in parts])
    # [prices] goes by the name in the request. The list goes by the model that answered, which an alias may hide.
    for name in (model, None) if model in protocol.prices else (reading.model, model):
        with _UNPRICED_ON_ERROR:
            if found := tariff(protocol, url, name):
                return found.charge(format, reading, time, batch)
    return Charge(0) if protocol.provider(url) == FREE else None
