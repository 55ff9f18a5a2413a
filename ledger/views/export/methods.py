"""What a methods section says of a revision's model calls: who was asked, who answered, when and with what settings."""

import json
from collections import Counter
from collections.abc import Iterator
from typing import Any
from urllib.parse import urlsplit

from msgspec import Struct, field

from ledger.evidence.reading import Reader
from ledger.state import records as r
from ledger.state.revision import Revision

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


def model_uses(reader: Reader, revision: Revision) -> list[ModelUse]:
    uses: dict[tuple[str, str], ModelUse] = {}
    for call in revision.calls.values():
        if not call.asks_model:
            continue
        event = reader.store.event(call.seq)
        key = _host(r.read(r.Intent, event.data or b"").url), call.model or "(not named)"
        # A reused reply was drawn when the call that it repeats was made.
        drawn = (
            next(reader.store.select("seq = ?", call.reused, bodies=False), event).time if call.reused else event.time
        )
        use = uses.setdefault(key, ModelUse(*key, first=drawn))
        use.calls, use.first, use.last = use.calls + 1, min(use.first, drawn), max(use.last, drawn)
        for name, value in _settings(event.payload):
            use.settings.setdefault(name, Counter())[json.dumps(value, ensure_ascii=False)] += 1
        if call.state == "returned" and call.end is not None:
            attested = call.lookups[-1].model if call.lookups else None
            if served := attested or r.read(r.Return, reader.store.data(call.end)).model:
                use.served[served] += 1
    return list(uses.values())


def _host(url: str) -> str:
    try:
        return urlsplit(url).hostname or ""
    except ValueError:
        return ""


def _settings(body: bytes) -> Iterator[tuple[str, Any]]:
    try:
        fields = json.loads(body)
    except (ValueError, RecursionError):
        return
    for name, value in fields.items() if isinstance(fields, dict) else ():
        if name in _GROUPS and isinstance(value, dict):
            yield from value.items()
        elif name in _SETTINGS and value is not None:
            yield name, value
