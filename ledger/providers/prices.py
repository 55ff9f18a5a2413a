"""What a call costs, and the most that a request can cost, by the protocol's prices or by list prices."""

from typing import Any, Protocol

from ledger.providers.records import Charge, Reading, count, dig
from ledger.providers.request import Asked

BATCH_SHARE = 0.5
"""What OpenAI, Anthropic and Gemini charge for a request in a batch, as a share of the usual rates."""
DEARER_TIERS = ("priority", "fast", "ultrafast")
MAX_USD = 1e15

# What Claude charges to write to its cache, as a multiple of the input rate.
_CACHE_FOR_MINUTES, _CACHE_FOR_AN_HOUR = 1.25, 2


class Tariff(Protocol):
    """The prices of one model."""

    def charge(self, format: str | None, reading: Reading, time: int, batch: bool) -> Charge | None:
        """None if the reply doesn't state what the prices are for. `time` is in microseconds since 1970."""

    def bound(self, asked: Asked, input_tokens: int, output_tokens: int, time: int, batch: bool) -> float | None:
        """The most that these tokens can cost. None if the model isn't priced by the token."""


class OwnTariff:
    """An entry under [prices], in USD per million tokens."""

    def __init__(self, input: float, output: float, cached_input: float | None, cache_write: float | None) -> None:
        self._input, self._output, self._cache_write = input, output, cache_write
        self._cached_input = input if cached_input is None else cached_input

    def charge(self, format: str | None, reading: Reading, time: int, batch: bool) -> Charge | None:
        usage, stated = reading.usage, reading.stated
        if usage.input_tokens is None or usage.output_tokens is None:
            return None
        cached = min(usage.cached_tokens or 0, usage.input_tokens)
        written = min(usage.cache_write_tokens or 0, usage.input_tokens - cached)
        for_an_hour = min(count(dig(stated, "cache_creation", "ephemeral_1h_input_tokens")) or 0, written)
        if self._cache_write is not None:
            write_rate = hour_rate = self._cache_write
            writes_are_known = not for_an_hour or hour_rate >= _CACHE_FOR_AN_HOUR * self._input
        else:
            writes_are_known = format == "anthropic"
            write_rate = self._input * (_CACHE_FOR_MINUTES if writes_are_known else 1)
            hour_rate = self._input * _CACHE_FOR_AN_HOUR
        share = BATCH_SHARE if batch else 1
        lines = (
            ("input_mtok", usage.input_tokens - cached - written, self._input * share),
            ("output_mtok", usage.output_tokens, self._output * share),
            ("cache_read_mtok", cached, self._cached_input * share),
            ("cache_write_mtok", written - for_an_hour, write_rate * share),
            ("cache_write_1h_mtok", for_an_hour, hour_rate * share),
        )
        return Charge(
            min(sum(tokens * rate for _, tokens, rate in lines) / 1e6, MAX_USD),
            {name: min(rate, MAX_USD) for name, tokens, rate in lines if tokens},
            partial=bool(written and not writes_are_known) or reading.tier in DEARER_TIERS or has_extras(reading),
        )

    def bound(self, asked: Asked, input_tokens: int, output_tokens: int, time: int, batch: bool) -> float | None:
        rate = max(self._input, self._cache_write or 0)
        if self._cache_write is None and b'"cache_control"' in asked.body:
            rate *= _CACHE_FOR_AN_HOUR if b'"1h"' in asked.body else _CACHE_FOR_MINUTES
        return (input_tokens * rate + output_tokens * self._output) / 1e6 * (BATCH_SHARE if batch else 1)


def has_extras(reading: Reading) -> bool:
    """Did the call use something that costs more than text does: a search, audio, or an image that it made?"""
    stated = reading.stated if isinstance(reading.stated, dict) else {}
    if reading.searches or dig(stated, "server_tool_use", "web_search_requests"):
        return True
    for key, details in stated.items():
        if isinstance(details, dict | list):
            dearer = ("audio",) if key.startswith(("prompt", "input", "cache")) else ("audio", "image", "video")
            if any(_tokens_of(medium, details) for medium in dearer):
                return True
    return False


def _tokens_of(medium: str, details: dict[str, Any] | list[Any]) -> bool:
    if isinstance(details, dict):
        return bool(details.get(f"{medium}_tokens"))
    return any(str(dig(entry, "modality")).lower() == medium for entry in details)


def combined(charges: list[Charge | None]) -> Charge | None:
    """Their sum, with the highest of each rate. It is partial if one of them is, or is missing."""
    known = [charge for charge in charges if charge is not None]
    rates: dict[str, float] = {}
    for charge in known:
        rates.update((name, max(rate, rates.get(name, 0))) for name, rate in charge.rates.items())
    partial = any(charge is None or charge.partial for charge in charges)
    return Charge(min(sum(charge.usd for charge in known), MAX_USD), rates, partial) if known else None
