"""Reads a request or a reply in any known wire format. Pure, and no bytes make it raise."""

from collections.abc import Sequence

from ledger.providers import anthropic, chat, embeddings, gemini, ollama, responses
from ledger.providers.frames import Frames, header
from ledger.providers.records import Reading, Usage, name
from ledger.providers.request import Asked, read_request

__all__ = ["Asked", "Reading", "Usage", "read_reply", "read_request"]

_READERS = {
    "chat": chat.read,
    "completions": chat.read,
    "responses": responses.read,
    "embeddings": embeddings.read,
    "anthropic": anthropic.read,
    "gemini": gemini.read,
    "ollama": ollama.read,
}


def read_reply(format: str | None, status: int, headers: Sequence[tuple[str, str]], body: bytes) -> Reading:
    """`body` is as on the wire, and header names are in lower case."""
    succeeded = 200 <= status < 300
    if reader := _READERS.get(format or ""):
        frames = Frames(headers, body)
        reading = reader(frames)
        reading.whole = reading.whole and succeeded and not frames.damaged
    else:
        reading = Reading(whole=succeeded)
    reading.id = name(header(headers, "x-generation-id")) or reading.id
    return reading
