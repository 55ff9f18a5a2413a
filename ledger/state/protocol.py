"""The protocol: what `ledger.toml` says, as stored in a registration."""

from typing import Annotated, Literal, TypeVar
from urllib.parse import urlsplit

from msgspec import Meta, Struct

Count = Annotated[int, Meta(ge=0, le=2**63 - 1)]
Amount = Annotated[float, Meta(ge=0)]

FREE = "free"

_T = TypeVar("_T")
_DEFAULT_PORTS = {"http": 80, "https": 443}


class Budget(Struct, frozen=True, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    """Ceilings for a revision and for one call. None is no ceiling."""

    calls: Count | None = None
    input_tokens: Count | None = None
    output_tokens: Count | None = None
    seconds: Amount | None = None
    cost_usd: Amount | None = None
    input_tokens_per_call: Count | None = None
    output_tokens_per_call: Count | None = None
    seconds_per_call: Amount | None = None
    cost_usd_per_call: Amount | None = None


class StopRules(Struct, frozen=True, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    on_ambiguous: Literal["stop", "freeze", "resend"] = "stop"
    max_retries: Count | None = None
    max_missing_cells: Count | None = None


class Attest(Struct, frozen=True, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    """How returns on one route are attested. `models` maps a model asked for to the one identity accepted."""

    via: str
    host: str | None = None
    poll: tuple[Amount, ...] = (0, 2, 5, 15, 60)
    models: dict[str, str] = {}


class Price(Struct, frozen=True, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    """USD per million tokens."""

    input: Amount
    output: Amount = 0
    cached_input: Amount | None = None
    cache_write: Amount | None = None


class Timestamp(Struct, frozen=True, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    """The RFC 3161 service that stamps each seal."""

    url: str


class Programs(Struct, frozen=True, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    """Patterns on a command line, for programs that a replay runs again or takes from the record."""

    rerun: tuple[str, ...] = ()
    record: tuple[str, ...] = ()


class Protocol(Struct, frozen=True, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    question: str | None = None
    hypothesis: str | None = None
    methods: str | None = None
    limitations: str | list[str] | None = None
    sources: tuple[str, ...] = ()
    private: tuple[str, ...] = ()
    volatile: tuple[str, ...] = ()
    programs: Programs = Programs()
    reuse: str | list[str] | None = None
    """What every run reuses unless its options say otherwise."""
    budget: Budget = Budget()
    stop: StopRules = StopRules()
    attest: tuple[Attest, ...] = ()
    prices: dict[str, Price] = {}
    providers: dict[str, str] = {}
    """By host, the provider whose list prices it has, or FREE."""
    timestamp: Timestamp | None = None

    def route(self, url: str) -> Attest | None:
        """The entry for a URL: one with its host and port, else its host, else one that names no host."""
        if not self.attest:
            return None
        return _most_specific({address(entry.host) if entry.host else None: entry for entry in self.attest}, url)

    def provider(self, url: str) -> str | None:
        """What [providers] says of the URL's host and port, else of its host."""
        if not self.providers:
            return None
        return _most_specific({address(host): name for host, name in self.providers.items()}, url)


def _most_specific(entries: dict[tuple[str, int | None] | None, _T], url: str) -> _T | None:
    try:
        parts = urlsplit(url)
        host, port = (parts.hostname or "").rstrip("."), parts.port or _DEFAULT_PORTS.get(parts.scheme)
    except ValueError:
        return entries.get(None)
    return entries.get((host, port)) or entries.get((host, None)) or entries.get(None)


def address(host: str) -> tuple[str, int | None]:
    """The lower-cased name and the port in "name" or "name:port". Raises ValueError for a bad port."""
    parts = urlsplit("//" + host)
    return (parts.hostname or "").rstrip("."), parts.port
