"""The replies of Gemini's Interactions API."""

from typing import Any

from msgspec import Struct

from ledger.providers.frames import Frames
from ledger.providers.records import Reading, Usage, count, dig, name, total


class _Interaction(Struct):
    id: Any = None
    model: Any = None
    status: Any = None
    usage: Any = None
    service_tier: Any = None


class _Event(_Interaction):
    error: Any = None
    interaction: _Interaction | None = None


def read(frames: Frames) -> Reading:
    last, model, failed = _Interaction(), None, False
    for event in frames.each(_Event):
        last = (event.interaction or last) if frames.streamed else event
        model = last.model or model
        failed = failed or bool(event.error)
    failed = failed or last.status in ("failed", "cancelled")
    running = last.status in ("queued", "in_progress")
    ended = last.status is not None and not (running and frames.streamed)
    return Reading(
        Usage() if running else _usage(last.usage),
        name(model),
        name(last.id),
        whole=ended and not failed,
        provider_fault=failed,
        background=running and not frames.streamed,
        running=running and not frames.streamed,
        stated=last.usage,
        tier=name(last.service_tier),
    )


def _usage(counts: Any) -> Usage:
    if dig(counts, "total_input_tokens") is None:
        return Usage()
    return Usage(
        total(counts["total_input_tokens"], counts.get("total_tool_use_tokens")),
        total(counts.get("total_output_tokens"), counts.get("total_thought_tokens")),
        count(counts.get("total_cached_tokens")),
    )
