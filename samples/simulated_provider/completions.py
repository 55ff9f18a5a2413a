"""Computes a chat completion from a request, and lays it out in OpenAI's and OpenRouter's formats."""

import json
import re
from collections.abc import Iterator
from importlib import import_module, util
from typing import Any

Json = dict[str, Any]

PROVIDER = "simulated"
RELEASE = "20260709"
CHARACTERS_PER_TOKEN = 4
INPUT_USD_PER_MILLION = 0.5
OUTPUT_USD_PER_MILLION = 1.5
_MODEL = re.compile(r"simulated/([a-z][a-z0-9_]*)(?:[-:].+)?")


class Refusal(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


def complete(request: Json, generation_id: str, routed: bool) -> Json:
    """The plain reply. A `routed` one also has OpenRouter's cost and provider."""
    model = request.get("model")
    named = _MODEL.fullmatch(str(model))
    if not named or not util.find_spec(module := f"{__package__}.models.{named[1]}"):
        raise Refusal(404, f"There is no model {model!r}. Ask for simulated/SAMPLE or simulated/echo.")
    try:
        text = import_module(module).reply(request)
        prompt_tokens = sum(4 + _tokens(str(turn.get("content") or "")) for turn in request["messages"])
        cap = int(request.get("max_completion_tokens") or request.get("max_tokens") or _tokens(text))
    except Exception as error:
        raise Refusal(400, f"{model} can't answer this request: {error!r}") from error
    kept = text[: cap * CHARACTERS_PER_TOKEN]
    output_tokens = _tokens(kept)
    usage: Json = {
        "prompt_tokens": prompt_tokens,
        "completion_tokens": output_tokens,
        "total_tokens": prompt_tokens + output_tokens,
    }
    choice = {
        "index": 0,
        "message": {"role": "assistant", "content": kept},
        "finish_reason": "stop" if kept == text else "length",
    }
    completion = {
        "id": generation_id,
        "object": "chat.completion",
        "created": 0,
        "model": model,
        "system_fingerprint": PROVIDER,
        "choices": [choice],
        "usage": usage,
    }
    if routed:
        completion["provider"] = PROVIDER
        usage["cost"] = cost_usd(completion)
    return completion


def cost_usd(completion: Json) -> float:
    usage = completion["usage"]
    return (usage["prompt_tokens"] * INPUT_USD_PER_MILLION + usage["completion_tokens"] * OUTPUT_USD_PER_MILLION) / 1e6


def stream_events(completion: Json, with_usage: bool) -> Iterator[bytes]:
    def event(choices: list[Json], usage: Json | None = None) -> bytes:
        chunk = {**completion, "object": "chat.completion.chunk", "choices": choices, "usage": usage}
        return f"data: {json.dumps(chunk)}\n\n".encode()

    choice = completion["choices"][0]
    yield event([{"index": 0, "delta": {"role": "assistant", "content": ""}, "finish_reason": None}])
    for word in re.findall(r"\S+\s*|\s+", choice["message"]["content"]):
        yield event([{"index": 0, "delta": {"content": word}, "finish_reason": None}])
    yield event([{"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]}])
    if with_usage:
        yield event([], completion["usage"])
    yield b"data: [DONE]\n\n"


def generation_record(completion: Json) -> Json:
    """OpenRouter's record of a call. Only here does an alias show the dated model that served it."""
    usage = completion["usage"]
    return {
        "id": completion["id"],
        "model": f"{completion['model'].removesuffix('-' + RELEASE)}-{RELEASE}",
        "provider_name": PROVIDER,
        "total_cost": usage["cost"],
        "native_tokens_prompt": usage["prompt_tokens"],
        "native_tokens_completion": usage["completion_tokens"],
        "finish_reason": completion["choices"][0]["finish_reason"],
    }


def _tokens(text: str) -> int:
    return -(-len(text) // CHARACTERS_PER_TOKEN)
