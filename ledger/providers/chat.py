"""OpenAI's Chat and legacy Completions replies, also as OpenRouter and others imitate them."""

from typing import Any

from msgspec import Struct

from ledger.providers.frames import Frames
from ledger.providers.records import Reading, Usage, cost, count, dig, name


class _Choice(Struct):
    index: Any = 0
    finish_reason: Any = None
    error: Any = None


class _Chunk(Struct):
    id: Any = None
    model: Any = None
    provider: Any = None
    usage: Any = None
    x_groq: Any = None
    service_tier: Any = None
    error: Any = None
    choices: list[_Choice] | None = None


def read(frames: Frames) -> Reading:
    usage = model = generation = provider = tier = None
    finished: dict[int | None, bool] = {}
    failed = seen = False
    for chunk in frames.each(_Chunk):
        seen = True
        usage = chunk.usage or dig(chunk.x_groq, "usage") or usage
        model = chunk.model or model
        generation = generation or chunk.id
        provider = chunk.provider or provider
        tier = chunk.service_tier or tier
        failed = failed or bool(chunk.error)
        for choice in chunk.choices or ():
            index = count(choice.index)
            finished[index] = finished.get(index) or bool(choice.finish_reason)
            failed = failed or bool(choice.error) or choice.finish_reason == "error"
    # Some servers send no [DONE], and some studies stop reading before it.
    ended = frames.done or not frames.streamed or (bool(finished) and all(finished.values()))
    return Reading(
        _usage(usage, ended),
        name(model),
        name(generation),
        name(provider),
        whole=seen and ended and not failed,
        provider_fault=failed,
        stated=usage,
        tier=name(tier),
    )


def _usage(usage: Any, ended: bool) -> Usage:
    if not isinstance(usage, dict):
        return Usage()
    prompt, details = count(usage.get("prompt_tokens")), usage.get("prompt_tokens_details")
    # Mistral and DeepSeek have names of their own for cached input.
    stated = usage.get("num_cached_tokens") or usage.get("prompt_cache_hit_tokens") or dig(details, "cached_tokens")
    cached, written = count(stated), count(dig(details, "cache_write_tokens")) or None
    if not ended:
        return Usage(prompt, None, cached, cache_write_tokens=written)
    output, both = count(usage.get("completion_tokens")), count(usage.get("total_tokens"))
    if prompt is not None and output is not None and both is not None:
        output = max(output, both - prompt)  # Gemini and xAI count reasoning in the total only
    return Usage(prompt, output, cached, cost(usage, "cost"), cache_write_tokens=written)
