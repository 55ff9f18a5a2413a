"""Bedrock's Converse replies, and those of InvokeModel for any model but Claude."""

from typing import Any

from msgspec import Struct, field

from ledger.providers.frames import Frames, header
from ledger.providers.records import Reading, Usage, count, dig, name, total


class _Event(Struct, rename="camel"):
    usage: Any = None
    service_tier: Any = None
    metadata: Any = None
    message_stop: Any = None
    metrics: Any = field(default=None, name="amazon-bedrock-invocationMetrics")
    llama_input: Any = field(default=None, name="prompt_token_count")
    llama_output: Any = field(default=None, name="generation_token_count")
    error: Any = None


def read(frames: Frames) -> Reading:
    counts = tier = None
    ended = failed = False
    for event in frames.each(_Event):
        counts = dig(event.metadata, "usage") or event.usage or counts
        tier = dig(event.metadata, "serviceTier", "type") or dig(event.service_tier, "type") or tier
        if dig(counts, "inputTokens") is None and isinstance(event.metrics, dict):
            counts = {f"{side}Tokens": event.metrics.get(f"{side}TokenCount") for side in ("input", "output")}
        elif event.llama_input is not None and not frames.streamed:
            counts = {"inputTokens": event.llama_input, "outputTokens": event.llama_output}
        ended = ended or not frames.streamed or event.message_stop is not None or event.metrics is not None
        failed = failed or bool(event.error)
    if dig(counts, "inputTokens") is None:
        counts = {f"{side}Tokens": _from_header(frames, side) for side in ("input", "output")}
    return Reading(_usage(counts), whole=ended and not failed, provider_fault=failed, stated=counts, tier=name(tier))


def _from_header(frames: Frames, side: str) -> int | None:
    text = header(frames.headers, f"x-amzn-bedrock-{side}-token-count")
    return int(text) if text.isdecimal() and len(text) < 20 else None


def _usage(counts: Any) -> Usage:
    if counts["inputTokens"] is None:
        return Usage()
    cached, written = counts.get("cacheReadInputTokens"), counts.get("cacheWriteInputTokens")
    return Usage(
        total(counts["inputTokens"], cached, written),
        count(counts.get("outputTokens") or 0),  # an embedding states none
        count(cached),
        cache_write_tokens=count(written) or None,
    )
