"""What the readers report, and the checks that turn a provider's values into trusted ones."""

from typing import Annotated, Any

from msgspec import Meta, Struct

from ledger.text import storable

MAX_TOKENS = 10**10
MAX_AMOUNT = 1e6  # dollars or seconds, for one call

_Tokens = Annotated[int, Meta(ge=0, le=2**63 - 1)]
_Amount = Annotated[float, Meta(ge=0, le=1e15)]


class Usage(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """What one call used. None is unknown, never zero. `input_tokens` contains `cached_tokens`."""

    input_tokens: _Tokens | None = None
    output_tokens: _Tokens | None = None
    cached_tokens: _Tokens | None = None
    cost_usd: _Amount | None = None
    load_seconds: _Amount | None = None


class Reading(Struct):
    """A reply's facts. It is `whole` if it is 2xx, reached its end and holds no error."""

    usage: Usage = Usage()
    model: str | None = None
    id: str | None = None
    provider: str | None = None
    whole: bool = False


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
    """OpenRouter's charge. With the user's own provider key, the provider bills its part besides."""
    charged = amount(dig(usage, key))
    if charged is None or not dig(usage, "is_byok"):
        return charged
    upstream = amount(dig(dig(usage, "cost_details") or usage, "upstream_inference_cost"))
    return None if upstream is None else charged + upstream
