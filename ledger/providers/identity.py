"""Where a route keeps its record of what served a call, and what that record says."""

import re
from typing import Any
from urllib.parse import quote, urlsplit

from msgspec import Struct

from ledger.providers.frames import parse
from ledger.providers.records import cost, dig, name

_OPENROUTER_ENDPOINT = re.compile(r"/(?:chat/completions|completions|responses|messages|embeddings)/?$")
_OLLAMA_ENDPOINT = re.compile(
    r"/(?:api/(?:chat|generate|embed|embeddings)"
    r"|v1/(?:chat/completions|completions|responses|messages|embeddings))/?$"
)


class Identity(Struct):
    """For Ollama, `model` is the manifest digest."""

    model: str | None = None
    provider: str | None = None
    cost_usd: float | None = None
    id: str | None = None


def lookup_url(via: str, request_url: str, generation_id: str | None) -> str | None:
    """The URL to GET, under the request's own origin and path prefix. None if there is nothing to ask."""
    try:
        url = urlsplit(request_url)
    except ValueError:
        return None
    if via == "openrouter" and generation_id:
        endpoint = _OPENROUTER_ENDPOINT.search(url.path)
        lookup = "/generation?id=" + quote(generation_id, safe="", errors="backslashreplace")
    elif via == "ollama":
        endpoint = _OLLAMA_ENDPOINT.search(url.path)
        lookup = "/api/tags"
    else:
        return None
    if endpoint is None:
        return None
    return f"{url.scheme}://{url.netloc.rpartition('@')[2]}{url.path[: endpoint.start()]}{lookup}"


def read_identity(via: str, asked_model: str | None, body: bytes) -> Identity | None:
    """Reads a lookup's decoded body. None means that it holds no record yet."""
    document = parse(body, dict[str, Any])
    if via == "openrouter":
        record = dig(document, "data")
        if not isinstance(record, dict) or not record:
            return None
        return Identity(
            name(record.get("model")),
            name(record.get("provider_name")),
            cost(record, "total_cost"),
            name(record.get("id")),
        )
    models = dig(document, "models")
    if via == "ollama" and asked_model and isinstance(models, list):
        for entry in models:
            listed = name(dig(entry, "name")) or name(dig(entry, "model"))
            if listed and _tagged(listed) == _tagged(asked_model):
                if entry.get("remote_host") or entry.get("remote_model") or runs_in_the_cloud(listed):
                    return Identity(provider=name(entry.get("remote_host")))
                return Identity(name(entry.get("digest")))
    return None


def runs_in_the_cloud(model: str) -> bool:
    """Ollama keeps only a stub of such a model, so its digest covers no weights."""
    return _tagged(model).endswith((":cloud", "-cloud"))


def _tagged(model: str) -> str:
    """An Ollama name as the server compares it: any case, the default registry and tag implied."""
    model = model.lower().removeprefix("registry.ollama.ai/").removeprefix("library/")
    return model if ":" in model.rpartition("/")[2] else model + ":latest"
