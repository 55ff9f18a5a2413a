"""What may be stored of a file in any format, and where a stored body holds a credential."""

import io
from collections.abc import Callable, Iterator
from contextlib import suppress

from ledger.credentials.binary import bytes_values, is_binary, may_hide_text
from ledger.credentials.finding import find
from ledger.credentials.known import PLACEHOLDER_BYTES, Known, placeholder_for
from ledger.credentials.search import Span
from ledger.credentials.secrets import Secrets
from ledger.credentials.shapes import known_key

LEFT_OUT = PLACEHOLDER_BYTES + b": the file held a credential that couldn't be taken out of it.\n"
"""Is stored in place of such a file's whole content."""


def stored_form(secrets: Secrets, data: bytes) -> bytes | None:
    """A file's content without credentials, or else LEFT_OUT.

    None if only its digests may be stored: it can't be searched, or can't be rid of what may be a credential.
    """
    if not may_hide_text(data):
        return secrets.scrub_file(data)
    from ledger.credentials.repacking import repacked
    from ledger.credentials.unpacking import Unsearchable

    secrets.search(data, thorough=True)
    found = False
    try:
        for text in _texts(data):
            for value, written in find(text) if text is not data else ():
                if known_key(value):  # a name beside a value is lost on the study's processes, which never see it
                    secrets.learn(value, placeholder_for(value), written)
            found = found or bool(secrets.known.find(text))
        if not found:
            return data
        cleaned = repacked(data, lambda part: _if_it_fits(part, secrets.known.replace))
        if not any(map(secrets.known.find, _texts(cleaned))):
            return cleaned
    except Unsearchable:
        pass
    return LEFT_OUT if _holds(secrets.own, data) else None


def _if_it_fits(part: bytes, edit: Callable[[bytes], bytes]) -> bytes:
    """A binary format counts bytes, so a placeholder of another length would spoil it."""
    edited = edit(part)
    return edited if len(edited) == len(part) or not is_binary(part) else part


def _texts(data: bytes) -> Iterator[bytes]:
    """The data, and all that it hides."""
    yield data
    if may_hide_text(data):
        from ledger.credentials.unpacking import MAX_EXPANDED_BYTES, Unsearchable, hidden_texts

        room = 4 * MAX_EXPANDED_BYTES
        for text in hidden_texts(io.BytesIO(data)):
            if (room := room - len(text)) < 0:
                raise Unsearchable("it expands to too much")
            yield text


def _shows(data: bytes, sign: Callable[[bytes], object]) -> bool:
    """Whether any of its texts that can be read has the sign."""
    if not may_hide_text(data):
        return bool(sign(data))
    from ledger.credentials.unpacking import Unsearchable

    with suppress(Unsearchable):
        return any(map(sign, _texts(data)))
    return False


def _holds(known: Known, data: bytes) -> bool:
    return _shows(data, known.find)


def comparable(secrets: Secrets, stored: bytes, data: bytes) -> tuple[bytes, bytes]:
    """A stored copy and a file that a replay wrote, each with its credentials taken out in the same way."""
    if not may_hide_text(stored):
        return stored, secrets.scrub_like(data, stored)
    if not _shows(stored, lambda text: PLACEHOLDER_BYTES in text):
        return stored, data
    from ledger.credentials.repacking import repacked

    parts: list[bytes] = []

    def noted(part: bytes) -> bytes:
        parts.append(part)
        return part

    stored, in_turn = repacked(stored, noted), iter(parts)
    return stored, repacked(data, lambda part: secrets.scrub_like(part, next(in_turn, b"")))


def spans_in(known: Known, body: bytes) -> list[Span]:
    """Where an event's body holds a known credential. What holds one packed counts as a whole."""
    spans = known.find(body)
    start = body.find(b"\n") + 1
    payload = body[start:] if start else b""
    if may_hide_text(payload) and _shows(payload, lambda text: text is not payload and known.find(text)):
        return [*(span for span in spans if span[0] < start), (start, len(body))]
    for match, value in bytes_values(body):
        if _holds(known, value):
            spans += [match.span(1), match.span(2)]  # without its tag too, it is still a value that can be read
    return sorted(spans)
