"""OpenAI's Responses replies."""

from typing import Any

from msgspec import Struct

from ledger.providers.frames import Frames
from ledger.providers.records import Reading, Usage, cost, count, dig, name

FINAL_EVENTS = ("response.completed", "response.incomplete", "response.failed")


class _Output(Struct):
    type: Any = None


class _Response(Struct):
    id: Any = None
    model: Any = None
    provider: Any = None
    status: Any = None
    usage: Any = None
    error: Any = None
    background: Any = None
    service_tier: Any = None
    output: list[_Output] | None = None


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
        cache_write_tokens=count(dig(counts, "input_tokens_details", "cache_write_tokens")) or None,
    )
    return Reading(
        usage,
        name(response.model),
        name(response.id),
        name(response.provider),
        whole=ended and not failed,
        provider_fault=failed,
        background=bool(response.background),
        running=bool(response.background) and response.status in ("queued", "in_progress"),
        stated=counts,
        tier=name(response.service_tier),
        searches=sum(output.type == "web_search_call" for output in response.output or ()),
    )
