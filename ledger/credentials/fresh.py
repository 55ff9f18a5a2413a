"""Fields that a client draws anew for each request and that can't change the reply, such as idempotency tokens."""

import re

from ledger.credentials.names import idempotency_name

_FIELD = rb"""(?:(?<![^{,\s])"([\w-]{9,24})": ?"|(?<![^?&])([\w-]{9,24})=)([0-9A-Fa-f-]{32,36})(?![^"&#])"""
_CUES = (b"lientToken", b"equestToken", b"dempotency", b"requestId=", b"client_token", b"request_token")
_MAX_BYTES = 1 << 20


def fresh_values(url: str, body: bytes) -> list[str]:
    """The random ids in such fields. One that the study chose, such as "order-17", tells its requests apart."""
    found = []
    for text in (url.partition("?")[2].encode(errors="replace"), body):
        if 32 < len(text) <= _MAX_BYTES and any(cue in text for cue in _CUES):
            for field, parameter, value in re.findall(_FIELD, text):
                if idempotency_name((field or parameter).decode()) and not (field and field.endswith(b"Id")):
                    found.append(value.decode())
    return found
