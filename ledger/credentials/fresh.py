"""Fields that a client draws anew each time and that can't change the reply, such as idempotency tokens.

Each is given whole, with its name, so that leaving it out of a match leaves the same id in a prompt alone.
"""

import re

import msgspec
from msgspec import Raw

from ledger.credentials.names import idempotency_name

_TOKEN_FIELD = rb"""(?:(?<![^{,\s])"([\w-]{9,24})": ?"|(?<![^?&])([\w-]{9,24})=)[0-9A-Fa-f-]{32,36}(?![^"&#])"""
_TOKEN_CUES = (b"lientToken", b"equestToken", b"dempotency", b"requestId=", b"client_token", b"request_token")
_UUID = rb"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
_MAX_BYTES = 1 << 20
_MAX_FIELD_BYTES = 1024


class _Caller(msgspec.Struct):
    """The fields in which a request to a model says who is asking. Coding agents put their session's id there."""

    user: Raw = Raw()
    metadata: Raw = Raw()
    prompt_cache_key: Raw = Raw()


def fresh_fields(url: str, body: bytes, *, asks_model: bool) -> list[str]:
    """Those that hold a random id. One that the study chose, such as "order-17", tells its requests apart."""
    found = _caller_fields(body) if asks_model else []
    if not asks_model:
        for text in (url.partition("?")[2].encode(errors="replace"), body):
            if 32 < len(text) <= _MAX_BYTES and any(cue in text for cue in _TOKEN_CUES):
                found += [match[0].decode() for match in re.finditer(_TOKEN_FIELD, text) if _is_token(match)]
    return found


def _is_token(match: re.Match[bytes]) -> bool:
    """In a body, a `requestId` may well name the thing that is asked for."""
    field, parameter = match.groups()
    return idempotency_name((field or parameter).decode()) and not (field or b"").lower().endswith(b"id")


def _caller_fields(body: bytes) -> list[str]:
    try:  # which skips over a long prompt faster than a search for the three names would
        caller = msgspec.json.decode(body, type=_Caller)
    except (ValueError, RecursionError):
        return []
    if not (caller.user or caller.metadata or caller.prompt_cache_key):
        return []
    found = []
    for name, raw in msgspec.structs.asdict(caller).items():
        if len(raw) <= _MAX_FIELD_BYTES and re.search(_UUID, value := bytes(raw)):
            spellings = (b'"%b":%b%b' % (name.encode(), space, value) for space in (b"", b" "))
            found += [field.decode(errors="replace") for field in spellings if body.count(field) == 1]
    return found
