"""OpenAI's Chat and legacy Completions replies, also as OpenRouter and others imitate them."""

from typing import Any

from msgspec import Struct

from ledger.providers.frames import Frames
from ledger.providers.records import Reading, Usage, cost, count, dig, name


class _Choice(Struct):
    finish_reason: Any = None
    error: Any = None


class _Chunk(Struct):
    id: Any = None
    model: Any = None
    provider: Any = None
    usage: Any = None
    x_groq: Any = None
    error: Any = None
    choices: list[_Choice] | None = None


def read(frames: Frames) -> Reading:
    usage = model = generation = provider = None
    failed = seen = False
    for chunk in frames.each(_Chunk):
        seen = True
        usage = chunk.usage or dig(chunk.x_groq, "usage") or usage
        model = chunk.model or model
        generation = generation or chunk.id
        provider = chunk.provider or provider
        if chunk.error or any(c.error or c.finish_reason == "error" for c in chunk.choices or ()):
            failed = True
    ended = frames.done or not frames.streamed
    whole = seen and ended and not failed
    return Reading(_usage(usage, ended), name(model), name(generation), name(provider), whole)


def _usage(usage: Any, ended: bool) -> Usage:
    prompt = count(dig(usage, "prompt_tokens"))
    cached = count(dig(usage, "prompt_tokens_details", "cached_tokens"))
    if not ended:
        return Usage(prompt, None, cached)
    output = count(dig(usage, "completion_tokens"))
    both = count(dig(usage, "total_tokens"))
    if prompt is not None and output is not None and both is not None:
        output = max(output, both - prompt)  # Gemini and xAI count reasoning in the total only
    return Usage(prompt, output, cached, cost(usage, "cost"))
