"""Telling apart prompts that differ only in a credential, without storing it."""

import re
from functools import lru_cache

import msgspec

from ledger.credentials.known import ANY_PLACEHOLDER, PLACEHOLDER_BYTES

_PROMPT_FIELDS = ("messages", "input", "inputs", "prompt", "contents", "system", "instructions", "systemInstruction")
_ROUNDS, _DIGEST_BYTES = 200_000, 4


def prompt_of(body: bytes) -> bytes:
    """The parts of a request that a model reads. A key for one of the provider's tools lies outside them."""
    try:
        members = msgspec.json.decode(body, type=dict[str, msgspec.Raw])
    except (ValueError, RecursionError):
        return b""
    return b"\n".join(bytes(members[name]) for name in _PROMPT_FIELDS if name in members)


def digest(credentials: list[bytes]) -> str | None:
    return "-".join(map(_slow_digest, credentials)) or None


def restore(credential: bytes, reply: bytes) -> bytes:
    """A model can repeat only what its prompt holds. The same object, if the reply has no shared placeholder."""
    if PLACEHOLDER_BYTES not in reply:
        return reply
    return re.sub(ANY_PLACEHOLDER, lambda found: credential if found[0] == PLACEHOLDER_BYTES else found[0], reply)


@lru_cache(maxsize=1024)
def _slow_digest(credential: bytes) -> str:
    """Slow and short, since a password may be weak enough to guess. Every ledger has to give the same one."""
    from hashlib import pbkdf2_hmac

    return pbkdf2_hmac("sha256", credential, b"sealtrail prompt", _ROUNDS, _DIGEST_BYTES).hex()
