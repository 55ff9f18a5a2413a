"""Embedding replies of OpenAI and its imitators, Ollama and Gemini. The vectors are never decoded."""

from typing import Any

from msgspec import Struct, field

from ledger.providers.frames import Frames
from ledger.providers.records import Reading, Usage, amount, cost, count, dig, name


class _Reply(Struct):
    id: Any = None
    model: Any = None
    provider: Any = None
    usage: Any = None
    usage_metadata: Any = field(default=None, name="usageMetadata")
    prompt_eval_count: Any = None
    load_duration: Any = None
    error: Any = None


def read(frames: Frames) -> Reading:
    reply = next(frames.each(_Reply), None)
    if reply is None or reply.error:
        return Reading(provider_fault=reply is not None)
    reported = (
        dig(reply.usage, "prompt_tokens"),
        dig(reply.usage, "total_tokens"),
        dig(reply.usage_metadata, "promptTokenCount"),
        reply.prompt_eval_count,
    )
    tokens = next((count(value) for value in reported if value is not None), None)
    usage = Usage(tokens, 0, None, cost(reply.usage, "cost"), amount(reply.load_duration, per=1e9))
    return Reading(usage, name(reply.model), name(reply.id), name(reply.provider), whole=True, stated=reply.usage)
