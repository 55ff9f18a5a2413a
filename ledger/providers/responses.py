"""OpenAI's Responses replies."""

from typing import Any

from msgspec import Struct

from ledger.providers.frames import Frames
from ledger.providers.records import Reading, Usage, cost, count, dig, name

FINAL_EVENTS = ("response.completed", "response.incomplete", "response.failed")


class _Response(Struct):
    id: Any = None
    model: Any = None
    provider: Any = None
    status: Any = None
    usage: Any = None
    error: Any = None


class _Event(_Response):
    type: Any = None
    response: _Response | None = None


def read(frames: Frames) -> Reading:
    response = _Response()
    ended = failed = False
    for event in frames.each(_Event):
        response = (event.response or response) if frames.streamed else event
        ended = ended or not frames.streamed or event.type in FINAL_EVENTS
        failed = failed or bool(event.error) or event.type in ("error", "response.failed")
    failed = failed or bool(response.error) or response.status in ("failed", "cancelled")
    counts = response.usage if ended else None
    usage = Usage(
        count(dig(counts, "input_tokens")),
        count(dig(counts, "output_tokens")),
        count(dig(counts, "input_tokens_details", "cached_tokens")),
        cost(counts, "cost"),
    )
    whole = ended and not failed
    return Reading(usage, name(response.model), name(response.id), name(response.provider), whole)
