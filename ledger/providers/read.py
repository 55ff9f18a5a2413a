"""Reads a request or a reply in any known wire format. Pure, and no bytes make it raise."""

from collections.abc import Sequence

from ledger.providers import (
    anthropic,
    bedrock,
    chat,
    embeddings,
    gemini,
    interactions,
    ollama,
    other,
    refusals,
    responses,
)
from ledger.providers.frames import Frames, header
from ledger.providers.records import Reading, Usage, name
from ledger.providers.request import Asked, read_request

__all__ = ["OTHER", "Asked", "Reading", "Usage", "read_reply", "read_request"]

OTHER = "other"
"""Stands for the format of a model request that is in none of the known ones."""

_READERS = {
    "chat": chat.read,
    "completions": chat.read,
    "responses": responses.read,
    "embeddings": embeddings.read,
    "anthropic": anthropic.read,
    "gemini": gemini.read,
    "interactions": interactions.read,
    "ollama": ollama.read,
    "bedrock": bedrock.read,
    OTHER: other.read,
}


def read_reply(format: str | None, status: int, headers: Sequence[tuple[str, str]], body: bytes) -> Reading:
    """`body` is as on the wire, and header names are in lower case. With no model's format, only the status counts."""
    if format not in _READERS:
        return Reading(whole=200 <= status < 300)
    frames = Frames(headers, body)
    reading = _READERS[format](frames)
    reading.id = name(header(headers, "x-generation-id")) or reading.id
    if 200 <= status < 300:
        reading.whole = reading.whole and not frames.damaged
    else:
        reading.whole = reading.running = False
        reading.provider_fault = refusals.blames_the_account(frames)
        reading.billed = refusals.may_be_billed(status, frames)
    return reading
