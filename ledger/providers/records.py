"""What the readers report, and the checks that turn a provider's values into trusted ones."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from ledger.text import storable

MAX_TOKENS = 10**10
MAX_AMOUNT = 1e6  # dollars or seconds, for one call

_Tokens = Annotated[int, Meta(ge=0, le=2**63 - 1)]
_Amount = Annotated[float, Meta(ge=0, le=1e15)]


class _Stored(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """A part of a `return` event. SPEC.md lists these."""


class Usage(_Stored, frozen=True):
    """What one call used. None is unknown, never zero. `input_tokens` contains what was read from or put in a cache."""

    input_tokens: _Tokens | None = None
    output_tokens: _Tokens | None = None
    cached_tokens: _Tokens | None = None
    cost_usd: _Amount | None = None
    load_seconds: _Amount | None = None
    cache_write_tokens: _Tokens | None = None


class Charge(_Stored, frozen=True):
    """A cost that was worked out from `rates`. It is `partial` if the bill may hold more."""

    usd: _Amount
    rates: dict[str, _Amount] = {}
    partial: bool = False


class Item(_Stored, frozen=True):
    """The result of one request of a job. `name` is the id that the study gave that request."""

    name: str = ""
    model: str | None = None
    whole: bool = False
    usage: Usage = Usage()
    charge: Charge | None = None


class Job(_Stored, frozen=True):
    """A batch or a background response, as one reply reports it.

    It is "finished" once its results can be fetched, from `file` if that is set. It is "settled" by the reply that
    holds its results, or that says there are none.
    """

    id: str
    state: Literal["running", "finished", "settled"]
    file: str | None = None
    items: list[Item] = []


class Reading(Struct):
    """A reply's facts. It is `whole` if it is 2xx, reached its end and holds no error."""

    usage: Usage = Usage()
    model: str | None = None
    id: str | None = None
    provider: str | None = None
    whole: bool = False
    provider_fault: bool = False
    """The provider failed or turned the account away, whatever the status suggests."""
    billed: bool = False
    """It may have been charged for, though its status says that it was turned away."""
    background: bool = False
    running: bool = False
    """It is a background response, and the provider goes on with it."""
    stated: Any = None
    """The usage as the provider wrote it, with the details that have rates of their own."""
    tier: str | None = None
    searches: int = 0
    """The web searches that are billed, where the usage doesn't count them."""
    passes: "list[Reading]" = []
    """The parts of the usage, if the provider bills each by itself."""


def dig(value: Any, *keys: str) -> Any:
    """The value under nested keys, or None where the shape is another."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def count(value: Any) -> int | None:
    if type(value) is float and value.is_integer():
        value = int(value)
    return value if type(value) is int and 0 <= value <= MAX_TOKENS else None


def total(*parts: Any) -> int | None:
    """A sum in which an absent part is zero, and an absurd part makes the whole unknown."""
    counts = [count(part) for part in parts if part is not None]
    return None if None in counts else sum(filter(None, counts))


def amount(value: Any, per: float = 1) -> float | None:
    return value / per if type(value) in (int, float) and 0 <= value <= MAX_AMOUNT * per else None


def name(value: Any) -> str | None:
    """A model name or an id. A lone surrogate is spelled out, so that the name can always be encoded."""
    return storable(value) if isinstance(value, str) and value else None


def cost(usage: Any, key: str) -> float | None:
    """The cost that a reply states. With the user's own key on OpenRouter, the provider bills its part besides."""
    stated = dig(usage, key)
    charged = amount(stated.get("total_cost") if isinstance(stated, dict) else stated)  # Perplexity itemises it
    if charged is None or not dig(usage, "is_byok"):
        return charged
    upstream = amount(dig(dig(usage, "cost_details") or usage, "upstream_inference_cost"))
    return None if upstream is None else charged + upstream
