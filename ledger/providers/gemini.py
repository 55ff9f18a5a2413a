"""Gemini's generateContent replies."""

from typing import Any

from msgspec import Struct

from ledger.providers.frames import Frames
from ledger.providers.parts import items
from ledger.providers.records import Reading, Usage, count, dig, name, total


class _Candidate(Struct, rename="camel"):
    index: Any = 0
    finish_reason: Any = None
    grounding_metadata: Any = None


class _Chunk(Struct, rename="camel"):
    response_id: Any = None
    model_version: Any = None
    usage_metadata: Any = None
    prompt_feedback: Any = None
    error: Any = None
    candidates: list[_Candidate] | None = None


def read(frames: Frames) -> Reading:
    counts = model = generation = None
    finished: dict[int | None, bool] = {}
    failed = blocked = False
    searches = 0
    for chunk in frames.each(_Chunk):
        counts = chunk.usage_metadata or counts
        model = chunk.model_version or model
        generation = chunk.response_id or generation
        for candidate in chunk.candidates or ():
            index = count(candidate.index)
            finished[index] = finished.get(index) or bool(candidate.finish_reason) or not frames.streamed
            searches = max(searches, len(items(dig(candidate.grounding_metadata, "webSearchQueries"))))
        failed = failed or bool(chunk.error)
        blocked = blocked or bool(dig(chunk.prompt_feedback, "blockReason"))
    answered = bool(finished) and all(finished.values())
    usage = _usage(counts, ended=answered or blocked or not frames.streamed)
    return Reading(
        usage,
        name(model),
        name(generation),
        whole=answered and not failed and not blocked,
        provider_fault=failed,
        stated=counts,
        tier=name(dig(counts, "serviceTier")),
        # Before Gemini 3, a grounded prompt is billed once, however many searches it makes.
        searches=min(searches, 1) if str(model).startswith(("gemini-1", "gemini-2")) else searches,
    )


def _usage(counts: Any, ended: bool) -> Usage:
    if dig(counts, "promptTokenCount") is None:
        return Usage()
    # Gemini leaves out a count that is zero.
    return Usage(
        total(counts["promptTokenCount"], counts.get("toolUsePromptTokenCount")),
        total(counts.get("candidatesTokenCount"), counts.get("thoughtsTokenCount")) if ended else None,
        count(counts.get("cachedContentTokenCount")),
    )
