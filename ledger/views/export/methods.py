"""What a methods section says of a revision's model calls: who was asked, who answered, when and with what settings."""

import json
from collections import Counter
from collections.abc import Iterator
from typing import Any
from urllib.parse import urlsplit

from msgspec import Struct, field

from ledger.evidence.reading import Reader
from ledger.state import records as r
from ledger.state.entities import Call
from ledger.state.revision import Revision
from ledger.views.items import job_items

_GROUPS = frozenset({"generationConfig", "generation_config", "options", "inferenceConfig", "parameters"})
"""Where Gemini, Ollama, Bedrock and text-generation-inference keep their settings."""
_SETTINGS = frozenset(
    {"temperature", "top_p", "top_k", "min_p", "seed", "n", "best_of", "stop", "stop_sequences", "logprobs"}
    | {"max_tokens", "max_completion_tokens", "max_output_tokens", "top_logprobs", "logit_bias", "verbosity"}
    | {
        "frequency_penalty",
        "presence_penalty",
        "repetition_penalty",
        "reasoning_effort",
        "reasoning",
        "thinking",
        "think",
    }
)


class ModelUse(Struct):
    """The calls that asked one host for one model. Each counter is by the value's text."""

    host: str
    asked: str
    calls: int = 0
    served: Counter[str] = field(default_factory=Counter)
    settings: dict[str, Counter[str]] = {}
    first: int = 0
    last: int = 0


class _Asked(Struct):
    """One request to a model: a call of its own, or an item of a batch."""

    model: str | None
    served: str | None
    fields: dict[str, Any]


def model_uses(reader: Reader, revision: Revision) -> list[ModelUse]:
    uses: dict[tuple[str, str], ModelUse] = {}
    for call in revision.calls.values():
        drawn = _time_drawn(reader, call)
        for asked in _requests(reader, revision, call):
            key = _host(call.url), asked.model or "(not named)"
            use = uses.setdefault(key, ModelUse(*key, first=drawn))
            use.calls, use.first, use.last = use.calls + 1, min(use.first, drawn), max(use.last, drawn)
            use.served.update(filter(None, [asked.served]))
            for name, value in _settings(asked.fields):
                use.settings.setdefault(name, Counter())[json.dumps(value, ensure_ascii=False)] += 1
    return list(uses.values())


def _requests(reader: Reader, revision: Revision, call: Call) -> Iterator[_Asked]:
    """A job's requests count where its results are fetched, and not where it is started."""
    for item in job_items(reader, revision, call):
        fields = _fields(item.body)
        yield _Asked(str(fields.get("model") or item.model or ""), item.model, fields)
    if call.asks_model and not call.results and call.job is None:
        served = call.lookups[-1].model if call.lookups else None
        if served is None and call.state == "returned" and call.end is not None:
            served = r.read(r.Return, reader.store.data(call.end)).model
        yield _Asked(call.model, served, _fields(reader.store.event(call.seq).payload))


def _host(url: str) -> str:
    try:
        return urlsplit(url).hostname or ""
    except ValueError:
        return ""


def _fields(body: bytes) -> dict[str, Any]:
    try:
        fields = json.loads(body)
    except (ValueError, RecursionError):
        return {}
    return fields if isinstance(fields, dict) else {}


def _settings(fields: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    for name, value in fields.items():
        if name in _GROUPS and isinstance(value, dict):
            yield from value.items()
        elif name in _SETTINGS and value is not None:
            yield name, value


def _time_drawn(reader: Reader, call: Call) -> int:
    """A reused reply was drawn when the call that paid for it was made, and its name begins with that time."""
    if call.draw is not None:
        time = call.draw.partition("-")[0]
        return int(time) if time.isdecimal() and len(time) < 18 else call.time
    return next((event.time for event in reader.store.select("seq = ?", call.reused, bodies=False)), call.time)
