"""Anthropic's Messages replies."""

from typing import Any

from msgspec import Struct

from ledger.providers.frames import Frames
from ledger.providers.records import Reading, Usage, cost, dig, name, total

_INPUT_PARTS = ("input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens")


class _Message(Struct):
    id: Any = None
    model: Any = None
    provider: Any = None
    usage: Any = None


class _Event(_Message):
    type: Any = None
    error: Any = None
    message: _Message | None = None


def read(frames: Frames) -> Reading:
    message = _Message()
    counts: dict[str, Any] = {}
    ended = failed = False
    for event in frames.each(_Event):
        message = (event.message or message) if frames.streamed else event
        usage = (event.message or event).usage
        if isinstance(usage, dict):  # a stream's counts are running totals
            counts.update((key, value) for key, value in usage.items() if value is not None)
        ended = ended or not frames.streamed or event.type == "message_stop"
        failed = failed or bool(event.error) or event.type == "error"
    apart = _billed_apart(counts)
    reading = Reading(
        _usage([counts, *apart], ended),
        name(message.model),
        name(message.id),
        name(message.provider),
        whole=ended and not failed,
        provider_fault=failed,
        stated=counts,
        tier="fast" if counts.get("speed") == "fast" else name(counts.get("service_tier")),
    )
    if apart:
        reading.passes = [
            Reading(_usage([step], ended), name(step.get("model")) or reading.model, stated=step, tier=reading.tier)
            for step in (counts, *apart)
        ]
    return reading


def _billed_apart(counts: dict[str, Any]) -> list[dict[str, Any]]:
    """Compaction and an advisor's turns are billed, but left out of the top-level counts."""
    steps = counts.get("iterations")
    if not isinstance(steps, list):
        return []
    return [step for step in steps if dig(step, "type") in ("compaction", "advisor_message")]


def _usage(passes: list[dict[str, Any]], ended: bool) -> Usage:
    def summed(*keys: str) -> int | None:
        return total(*(step.get(key) for step in passes for key in keys)) if keys[0] in passes[0] else None

    return Usage(
        summed(*_INPUT_PARTS),
        summed("output_tokens") if ended else None,
        summed("cache_read_input_tokens"),
        cost(passes[0], "cost") if ended else None,
        cache_write_tokens=summed("cache_creation_input_tokens") or None,
    )
