"""The user's Ed25519 signing key, and whose signatures they trust.

A fingerprint is `ed25519:` and the whole raw public key in hex, so checking a signature needs no
key file. Whether its signer is trusted is a separate question.
"""

import os
import re
from binascii import a2b_base64, b2a_base64
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from seals.errors import Unusable
from seals.paths import write_new

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

PREFIX = "ed25519:"
FINGERPRINT = re.compile(PREFIX + "[0-9a-f]{64}")
MAX_KEY_BYTES = 1 << 16
_PUBLIC_HEADER = bytes.fromhex("302a300506032b6570032100")
"""What comes before the raw key in every Ed25519 SubjectPublicKeyInfo (RFC 8410)."""
_PLAIN_PEM = rb"-----BEGIN PRIVATE KEY-----\n(MC4CAQAwBQYDK2VwBCIEI[A-P][A-Za-z0-9+/]{42})\n-----END PRIVATE KEY-----\n"
"""An Ed25519 key as `_generate` and OpenSSL write it: a fixed header of 16 bytes, then the key's own 32."""


class Signer:
    """A private key, with its public half in the forms that others need."""

    def __init__(self, key: "Ed25519PrivateKey") -> None:
        self._key = key
        self.fingerprint = _fingerprint(key.public_key())

    @property
    def public_pem(self) -> bytes:
        encoded = b2a_base64(_PUBLIC_HEADER + self._key.public_key().public_bytes_raw())
        return b"-----BEGIN PUBLIC KEY-----\n%b-----END PUBLIC KEY-----\n" % encoded

    def sign(self, message: bytes | bytearray) -> bytes:
        return self._key.sign(message)


def key_path() -> Path:
    """Where the user's private key is, or will be."""
    home = os.environ.get("SEALS_HOME")
    if not home:
        from platformdirs import user_config_dir

        home = user_config_dir("sealtrail")
    return Path(home).expanduser() / "signing-key.pem"


def load_signer() -> Signer:
    """The user's key, made on first use."""
    path = key_path()
    if not os.path.lexists(path):
        _generate(path)
    return _read_signer(path)


def own_signer() -> Signer | None:
    """The user's key, if they have one."""
    path = key_path()
    return _read_signer(path) if os.path.lexists(path) else None


def trusted(key_files: Sequence[Path] = ()) -> frozenset[str]:
    """The fingerprints of the user's own key, of `key_files`, and in SEALS_TRUST."""
    pinned = re.findall(r"[^\s,\ufeff]+", os.environ.get("SEALS_TRUST", "").lower())
    for place, entry in enumerate(pinned, 1):
        if not FINGERPRINT.fullmatch(entry):  # not echoed: it could be a private key pasted by mistake
            raise Unusable(
                f"Entry {place} of SEALS_TRUST is not a fingerprint (ed25519: and 64 hex digits). "
                "Use what `seals fingerprint` prints, with commas between several."
            )
    own = own_signer()
    return frozenset([*pinned, *map(fingerprint_of, key_files), *([own.fingerprint] if own else [])])


def fingerprint_of(path: Path) -> str:
    """The fingerprint of the public key in a PEM file."""
    from cryptography.exceptions import UnsupportedAlgorithm
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey
    from cryptography.hazmat.primitives.serialization import load_pem_public_key

    with suppress(ValueError, UnsupportedAlgorithm):
        key = load_pem_public_key(_read_pem(path))
        if isinstance(key, Ed25519PublicKey):
            return _fingerprint(key)
    raise Unusable(
        f"{path} is not an Ed25519 public key in PEM form, saved as UTF-8. "
        "Its owner can print one with `seals fingerprint --pem`."
    )


def signed_by(fingerprint: str, message: bytes, signature: bytes) -> bool:
    from cryptography.exceptions import InvalidSignature
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

    try:
        key = Ed25519PublicKey.from_public_bytes(bytes.fromhex(fingerprint.removeprefix(PREFIX)))
        key.verify(signature, message)
    except (InvalidSignature, ValueError):
        return False
    return True


def _fingerprint(key: "Ed25519PublicKey") -> str:
    return PREFIX + key.public_bytes_raw().hex()


def _read_pem(path: Path) -> bytes:
    try:
        with open(path, "rb") as file:
            return file.read(MAX_KEY_BYTES).decode("utf-8-sig").encode()
    except OSError as error:
        raise Unusable(f"Can't read the key {path}: {error.strerror}. Check its path and permissions.") from error


def _read_signer(path: Path) -> Signer:
    from cryptography.exceptions import UnsupportedAlgorithm
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

    with suppress(ValueError, TypeError, UnsupportedAlgorithm):
        if plain := re.fullmatch(_PLAIN_PEM, pem := _read_pem(path)):
            return Signer(Ed25519PrivateKey.from_private_bytes(a2b_base64(plain[1])[16:]))
        # Importing the general reader takes a tenth of a short command's time.
        from cryptography.hazmat.primitives.serialization import load_pem_private_key

        key = load_pem_private_key(pem, password=None)
        if isinstance(key, Ed25519PrivateKey):
            return Signer(key)
    raise Unusable(
        f"{path} is not an unencrypted Ed25519 private key in PEM form, saved as UTF-8. "
        "Restore it from a backup, or move it away to have a new key made."
    )


def _generate(path: Path) -> None:
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
    from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

    pem = Ed25519PrivateKey.generate().private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
    try:
        with suppress(FileExistsError):  # another process was first, and its key is the key
            write_new(path, pem, 0o600)
    except OSError as error:
        raise Unusable(
            f"Can't make a signing key at {path}: {error.strerror}. Set SEALS_HOME to a writable folder."
        ) from error
