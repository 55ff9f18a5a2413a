"""Anthropic's Messages replies."""

from typing import Any

from msgspec import Struct

from ledger.providers.frames import Frames
from ledger.providers.records import Reading, Usage, cost, count, dig, name, total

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
    whole = ended and not failed
    return Reading(_usage(counts, ended), name(message.model), name(message.id), name(message.provider), whole)


def _usage(counts: dict[str, Any], ended: bool) -> Usage:
    passes = [counts]
    if isinstance(counts.get("iterations"), list):  # compaction is billed, but left out of the top level
        passes += [step for step in counts["iterations"] if dig(step, "type") == "compaction"]

    def summed(*keys: str) -> int | None:
        return total(*(step.get(key) for step in passes for key in keys)) if keys[0] in counts else None

    return Usage(
        summed(*_INPUT_PARTS),
        summed("output_tokens") if ended else None,
        count(counts.get("cache_read_input_tokens")),
        cost(counts, "cost") if ended else None,
    )
