"""What a replay gives an SDK in place of a key that isn't stored. Some SDKs parse theirs before they sign in."""

import functools
import json
import re
from collections.abc import Sequence
from typing import Protocol

from ledger.credentials.known import PLACEHOLDER, PLACEHOLDER_BYTES

_REMOVED_PRIVATE_KEY = rb'(?<="private_key":)( ?)"%b[\w\\-]*"' % PLACEHOLDER_BYTES


class _SignIn(Protocol):
    @property
    def url(self) -> str: ...


@functools.cache
def _throwaway_key() -> str:
    from cryptography.hazmat.primitives.asymmetric import rsa
    from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

    return (
        rsa.generate_private_key(65537, 2048).private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()).decode()
    )


def key_file(name: str, sign_ins: Sequence[_SignIn]) -> bytes:
    """The content for a key file that the replay's project lacks. `sign_ins` are those of the run."""
    if ".env" in name:
        return b""
    if name.endswith(".json"):
        fields = ("api_key", "token", "refresh_token", "client_id", "client_secret", "client_email", "project_id")
        account = dict.fromkeys(fields, PLACEHOLDER)
        if url := next((each.url for each in sign_ins if each.url.endswith("/token")), None):
            account |= {"type": "service_account", "private_key": _throwaway_key(), "token_uri": url}
        return json.dumps(account).encode()
    return _throwaway_key().encode() if name.endswith(".pem") and sign_ins else PLACEHOLDER_BYTES


def usable(stored: bytes) -> bytes:
    """A stored file, with a throwaway key where a service account's private key was removed."""
    if PLACEHOLDER_BYTES not in stored:
        return stored
    return re.sub(_REMOVED_PRIVATE_KEY, lambda match: match[1] + json.dumps(_throwaway_key()).encode(), stored)
