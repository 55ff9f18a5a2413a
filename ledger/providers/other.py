"""The reply to a model request of no known format: whatever it says in the words that most APIs share."""

from typing import Any

from msgspec import Struct

from ledger.providers.frames import Frames
from ledger.providers.records import Reading, Usage, cost, count, dig, name


class _Document(Struct):
    model: Any = None
    usage: Any = None
    meta: Any = None
    delta: Any = None
    error: Any = None


def read(frames: Frames) -> Reading:
    model = counts = None
    failed = False
    for document in frames.each(_Document):
        model = document.model or model
        counts = document.usage or dig(document.delta, "usage") or document.meta or counts  # the last two are Cohere's
        failed = failed or bool(document.error)
    frames.damaged = False  # it need not be JSON at all: it may be speech or an image
    billed = dig(counts, "billed_units") or counts

    def first(*keys: str) -> int | None:
        return next((count(dig(billed, key)) for key in keys if dig(billed, key) is not None), None)

    tokens = first("input_tokens", "prompt_tokens"), first("output_tokens", "completion_tokens")
    usage = Usage(*tokens, cost_usd=cost(counts, "cost"))
    return Reading(usage, name(model), whole=not failed, provider_fault=failed, stated=counts)
