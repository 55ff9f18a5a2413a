"""Ollama's chat and generate replies."""

from typing import Any

from msgspec import Struct

from ledger.providers.frames import Frames
from ledger.providers.records import Reading, Usage, amount, count, name


class _Line(Struct):
    model: Any = None
    done: Any = None
    error: Any = None
    prompt_eval_count: Any = None
    prompt_eval_cached_count: Any = None
    eval_count: Any = None
    load_duration: Any = None


def read(frames: Frames) -> Reading:
    model = last = None
    failed = False
    for line in frames.each(_Line):
        model = line.model or model
        failed = failed or bool(line.error)
        if line.done is True:
            last = line
    if last is None:
        return Reading(model=name(model), provider_fault=failed)
    usage = Usage(
        count(last.prompt_eval_count),
        count(last.eval_count),
        count(last.prompt_eval_cached_count),
        load_seconds=amount(last.load_duration, per=1e9),
    )
    return Reading(usage, name(model), whole=not failed, provider_fault=failed)
