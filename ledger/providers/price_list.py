"""List prices, from the table that ships with genai-prices. Importing this is slow, so do it only to price a call."""

from contextlib import suppress
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from functools import lru_cache
from typing import Any

from genai_prices import Usage
from genai_prices.data_snapshot import get_snapshot
from genai_prices.types import ModelInfo, ModelPrice, Provider, TieredPrices

from ledger.providers.prices import BATCH_SHARE, DEARER_TIERS, MAX_USD, has_extras
from ledger.providers.records import Charge, Reading
from ledger.providers.request import Asked

_DAY_MICROSECONDS = 86_400 * 10**6
_USUAL_TIERS = (None, "auto", "default", "standard", "on_demand", "batch")
_HALF_PRICE_BATCHES = ("openai", "azure", "anthropic", "google")
_READERS = {
    # By wire format: the library's name for it, and the provider whose format it is.
    "chat": ("chat", "openai", "chat"),
    "completions": ("chat", "openai", "chat"),
    "responses": ("responses", "openai", "responses"),
    "anthropic": ("anthropic", "anthropic", "default"),
    "gemini": ("", "google", "default"),
    "bedrock": ("", "aws", "default"),
    "embeddings": ("embeddings", "openai", "embeddings"),
}


def provider_names() -> list[str]:
    return [provider.id for provider in get_snapshot().providers]


@lru_cache(256)
def tariff(provider_name: str | None, url: str, model: str) -> "ListTariff | None":
    """Of the named provider, or else of the one that the table knows at the URL."""
    try:
        provider = get_snapshot().find_provider(None, provider_name, url)
    except LookupError:
        return None
    found = provider.find_model(model.removeprefix("models/"), all_providers=get_snapshot().providers)
    return None if found is None else ListTariff(provider, found)


class ListTariff:
    def __init__(self, provider: Provider, model: ModelInfo) -> None:
        self._provider, self._model = provider, model
        own = any(model is each for each in provider.models)  # a reseller has none of the maker's tiers
        self._variants = [variant.when for variant in model.price_variants or () if own]
        self._dearest: dict[tuple[int, str | None, bool], list[tuple[ModelPrice, float]]] = {}

    def _prices(self, moment: datetime, tier: str | None, batch: bool) -> tuple[ModelPrice, float, bool]:
        """The prices, the share of them that is paid, and whether that is certain."""
        if batch:
            wanted = [{"processing": "batch"}]
        else:
            wanted = [] if tier in _USUAL_TIERS else [{"service_tier": tier or ""}, {"speed": tier or ""}]
        context = next((each for each in wanted if each in self._variants), None)
        prices = self._model.get_prices(moment, context)
        if context or not wanted:
            return prices, 1, True
        if batch or tier == "flex":
            return prices, BATCH_SHARE, batch and self._provider.id in _HALF_PRICE_BATCHES
        return prices, 1, False

    def charge(self, format: str | None, reading: Reading, time: int, batch: bool) -> Charge | None:
        prices, share, certain = self._prices(_moment(time), reading.tier, batch)
        details = self._details(format, reading.stated)
        # Our own counts come last, since they also know a stream's totals and each provider's quirks.
        usage = reading.usage
        ours = {
            "input_tokens": usage.input_tokens,
            "output_tokens": usage.output_tokens,
            "cache_read_tokens": usage.cached_tokens,
            "cache_write_tokens": usage.cache_write_tokens,
            "web_searches": reading.searches or None,
        }
        totals = {unit: number for unit, number in ours.items() if number is not None}
        counts = details | totals
        if not counts or (format is not None and not {"input_tokens", "output_tokens"} <= counts.keys()):
            return None
        try:
            usd = prices.calc_price(Usage(**counts))["total_price"]
        except ValueError:  # the details overlap, or contradict the totals
            plain = {unit: counts.get(unit) for unit in ("input_tokens", "output_tokens")}
            plain["cache_read_tokens"] = min(counts.get("cache_read_tokens", 0), counts.get("input_tokens", 0))
            usd, certain = prices.calc_price(Usage(**plain))["total_price"], False
        rates = _rates(prices, counts.get("input_tokens", 0))
        if has_extras(reading) and not _covers_extras(counts, rates):
            certain = False
        rates = {name: rate * share for name, rate in rates.items()}
        return Charge(min(float(usd) * share, MAX_USD), rates, partial=not certain)

    def _details(self, format: str | None, stated: Any) -> dict[str, Any]:
        """What the library's reader finds in the usage: tokens by medium, cache writes by lifetime, searches."""
        readers = self._provider.extractors or []
        if format in _READERS:
            own_name, maker, makers_name = _READERS[format]
            makers = get_snapshot().find_provider(None, maker, None).extractors or []
            readers = [each for each in readers if each.api_flavor == own_name]
            readers += [each for each in makers if each.api_flavor == makers_name]
        found: list[dict[str, Any]] = []
        for reader in readers:
            with suppress(ValueError, TypeError, AttributeError):
                found.append(vars(reader.extract(dict.fromkeys(("usage", "usageMetadata", "meta"), stated))[1]))
        return max(found, key=len, default={})

    def bound(self, asked: Asked, input_tokens: int, output_tokens: int, time: int, batch: bool) -> float | None:
        tier = asked.tier if asked.tier in DEARER_TIERS else None
        if (key := (time // _DAY_MICROSECONDS, tier, batch)) not in self._dearest:
            # Some prices change with the time of day.
            hours = [self._prices(_moment(time) + timedelta(hours=hour), tier, batch) for hour in range(24)]
            distinct = {repr(prices): (prices, share if certain else 1) for prices, share, certain in hours}
            self._dearest[key] = list(distinct.values()) if hours[0][2] or not tier else []
        bounds = []
        for prices, share in self._dearest[key]:
            rates = _rates(prices, input_tokens)
            if "input_mtok" not in rates:
                return None
            possible = {name: rate for name, rate in rates.items() if name.endswith("_mtok") and _may_use(name, asked)}
            per_input = max(rate for name, rate in possible.items() if not name.startswith("output"))
            per_output = max((rate for name, rate in possible.items() if name.startswith("output")), default=0)
            fee = rates.get("requests_kcount", 0) / 1e3
            bounds.append(((input_tokens * per_input + output_tokens * per_output) / 1e6 + fee) * share)
        return max(bounds, default=None)


def _moment(time: int) -> datetime:
    return datetime.fromtimestamp(time / 1e6, UTC)


def _rates(prices: ModelPrice, input_tokens: float) -> dict[str, float]:
    """By the library's names for them. A long prompt moves every token to a dearer tier."""
    rates = {}
    for name, price in vars(prices).items():
        if isinstance(price, TieredPrices):
            price = next((tier.price for tier in reversed(price.tiers) if input_tokens > tier.start), price.base)
        if isinstance(price, Decimal):
            rates[name] = float(price)
    return rates


def _covers_extras(counts: dict[str, Any], rates: dict[str, float]) -> bool:
    """Was each search, and each token of a dearer medium, both counted and given a rate of its own?"""
    needed = {
        "web_searches": "web_searches_kcount",
        **{
            f"{unit}_tokens": f"{unit}_mtok" for unit in ("input_audio", "output_audio", "output_image", "output_video")
        },
    }
    used = [rate for unit, rate in needed.items() if counts.get(unit)]
    return bool(used) and all(rate in rates for rate in used)


def _may_use(rate: str, asked: Asked) -> bool:
    if "1h" in rate:
        return b'"1h"' in asked.body
    if "cache_write" in rate and asked.format == "anthropic":  # OpenAI needs no such opt-in
        return b'"cache_control"' in asked.body
    return "audio" not in rate or b"audio" in asked.body or b"AUDIO" in asked.body
