"""A seal: an in-toto Statement v1 in a DSSE envelope, signed with Ed25519.

    {"payloadType": "application/vnd.in-toto+json", "payload": BASE64,
     "signatures": [{"keyid": FINGERPRINT, "sig": BASE64}]}

The signature covers `"DSSEv1" SP len(type) SP type SP len(payload) SP payload`, and is checked
before the payload is parsed. As DSSE allows, base64 may be standard or URL-safe, and others may add
signatures: one that can't be verified is passed over, and at least one must hold. Nothing here touches the disk.
"""

import base64
import hashlib
import io
import json
import re
from collections.abc import Container, Mapping
from typing import Any, TypeVar

import msgspec

from seals.digests import Digest, digest_bytes
from seals.errors import Unusable
from seals.findings import Finding
from seals.keys import FINGERPRINT, Signer, signed_by
from seals.paths import safe_name, way_up

PAYLOAD_TYPE = "application/vnd.in-toto+json"
STATEMENT_TYPE = "https://in-toto.io/Statement/v1"
FILES_TYPE = "urn:sealtrail:files:v1"
MAX_SEAL_BYTES = 128 << 20  # about 400,000 files
MAX_NAME_CHARS = 4096
MAX_NESTING = 64
MAX_SIGNATURES = 16

_ENCODED_AT_ONCE = 3 << 18
_HEX = re.compile("[0-9a-f]{64}")
_CHECKED_KEYS: list[tuple[str, Any, str]] = [
    ("scopes", list[str], "a list of globs"),
    ("excludes", list[str], "a list of globs"),
    ("current", list[str] | None, "a list of revisions"),
    ("outputs", dict[str, list[str]], "a list of files for each revision"),
]
_T = TypeVar("_T")


class BadSeal(Exception):
    """Bytes that are not a whole, correctly signed seal. The message is the reason."""


class Statement(msgspec.Struct):
    """What a seal vouches for."""

    files: Mapping[str, Digest]
    predicate_type: str
    predicate: dict[str, Any]


class Seal(msgspec.Struct):
    """A statement, and the keys whose signatures of it hold. `digest` is the SHA-256 of the signed payload."""

    statement: Statement
    signers: list[str]
    digest: str

    def signer(self, trust: Container[str] = ()) -> str:
        """The first signer that is trusted, or else the first."""
        return next((each for each in self.signers if each in trust), self.signers[0])


class _Envelope(msgspec.Struct, forbid_unknown_fields=True, rename="camel"):
    payload_type: str
    payload: str
    signatures: list[dict[str, Any]]


class _Digest(msgspec.Struct, forbid_unknown_fields=True):
    sha256: str
    blake3: str


class _Subject(msgspec.Struct, forbid_unknown_fields=True):
    name: str
    digest: _Digest


class _Payload(msgspec.Struct, forbid_unknown_fields=True):
    type: str = msgspec.field(name="_type")
    subject: list[_Subject]
    predicate_type: str = msgspec.field(name="predicateType")
    predicate: dict[str, Any]


# in-toto needs a subject. This one's name is no safe name, so no file can be taken for it.
_NO_FILES = [_Subject("sealtrail://no-files", _Digest(*msgspec.structs.astuple(digest_bytes(b""))))]


def sign(statement: Statement, signer: Signer) -> bytes:
    """The text of the seal file. A statement that `open_seal` would refuse is never signed."""
    return sign_with_digest(statement, signer)[0]


def sign_with_digest(statement: Statement, signer: Signer, before: bytes = b"") -> tuple[bytes, str]:
    """The same with `before` in front of it, and the seal's digest. That spares a copy of a large seal."""
    try:
        payload = _payload(statement)
        digest, opening = hashlib.sha256(payload).hexdigest(), _opening(payload)
        payload[:0] = opening  # in place, since a copy may take 100 MB
        signature = signer.sign(payload)
        del payload[: len(opening)]
        data = _text(payload, signer.fingerprint, signature, before)
        _check_size(len(data) - len(before))
    except BadSeal as error:
        raise Unusable(f"This can't be sealed: {error}.") from error
    return data, digest


def _payload(statement: Statement) -> bytearray:
    """The files are written one by one, since there may be hundreds of thousands."""
    content = _Payload(STATEMENT_TYPE, _NO_FILES, statement.predicate_type, statement.predicate)
    empty = json.dumps(msgspec.to_builtins(content), separators=(",", ":")).encode()
    _statement(empty)
    if not statement.files:
        return bytearray(empty)
    before, _, after = empty.partition(msgspec.json.encode(_NO_FILES))
    payload, reaches_out = bytearray(before + b"["), _reaches_out(statement.predicate)
    for name in sorted(statement.files):
        sha256, blake3 = (digest := statement.files[name]).sha256, digest.blake3
        _check_subject(name, sha256, blake3, reaches_out)
        payload += f'{{"name":{json.dumps(name)},"digest":{{"sha256":"{sha256}","blake3":"{blake3}"}}}},'.encode()
    payload[-1:] = b"]" + after
    return payload


def _reaches_out(predicate: dict[str, Any]) -> bool:
    """Only a seal with such a scope may name files beside its folder."""
    return any(glob.startswith("../") for glob in predicate.get("scopes", []))


def _check_subject(name: str, sha256: str, blake3: str, reaches_out: bool) -> None:
    if len(name) > MAX_NAME_CHARS or not safe_name(way_up(name)[1] if reaches_out else name):
        raise BadSeal(f"the name {name[:200]!r} is not a plain path inside the folder")
    if not (_HEX.fullmatch(sha256) and _HEX.fullmatch(blake3)):
        raise BadSeal(f"a digest of {name!r} is not 64 hex digits")


def _check_size(size: int) -> None:
    if size > MAX_SEAL_BYTES:
        raise BadSeal(f"it is over the limit of {MAX_SEAL_BYTES >> 20} MiB")


def open_seal(data: bytes) -> Seal:
    """Check the signatures and read the statement. Whether to trust a signer is left to the caller."""
    payload, signatures = _open_envelope(data)
    return Seal(_statement(payload), list(signatures), hashlib.sha256(payload).hexdigest())


def plain_texts(data: bytes) -> list[bytes]:
    """The seal's text as `sign` would have written it, once for each of its signers."""
    payload, signatures = _open_envelope(data)
    return [_text(bytearray(payload), signer, signature) for signer, signature in signatures.items()]


def _text(payload: bytearray, signer: str, signature: bytes, before: bytes = b"") -> bytes:
    """It uses the payload up."""
    envelope = _Envelope(PAYLOAD_TYPE, "?", [{"keyid": signer, "sig": _base64(signature)}])
    start, _, end = msgspec.json.format(msgspec.json.encode(envelope)).partition(b"?")
    text = io.BytesIO()
    text.write(before + start)
    while payload:
        text.write(base64.b64encode(payload[:_ENCODED_AT_ONCE]))
        del payload[:_ENCODED_AT_ONCE]
    text.write(end + b"\n")
    return text.getvalue()


def _open_envelope(data: bytes) -> tuple[bytes, dict[str, bytes]]:
    """The payload, and the signatures that hold, by signer."""
    _check_size(len(data))
    envelope = _parse(data, _Envelope, "envelope")
    if envelope.payload_type != PAYLOAD_TYPE:
        raise BadSeal(f"its payloadType is not {PAYLOAD_TYPE}")
    if not 1 <= len(envelope.signatures) <= MAX_SIGNATURES:
        raise BadSeal(f"it must have from 1 to {MAX_SIGNATURES} signatures")
    payload = _unbase64(envelope.payload, "payload")
    message, signatures, faults = _opening(payload) + payload, {}, []
    for entry in envelope.signatures:
        try:
            signature = _verified(entry, message)
            signatures[entry["keyid"]] = signature
        except BadSeal as fault:
            faults.append(fault)
    if not signatures:
        raise faults[0]
    return payload, signatures


def _verified(entry: dict[str, Any], message: bytes) -> bytes:
    keyid, text = entry.get("keyid"), entry.get("sig")
    if not isinstance(keyid, str) or not FINGERPRINT.fullmatch(keyid):
        raise BadSeal("its keyid is not an Ed25519 fingerprint")
    if not isinstance(text, str) or len(entry) > 2:
        raise BadSeal("its signature lacks `sig`, or has an unknown field")
    signature = _unbase64(text, "signature")
    if not signed_by(keyid, message, signature):
        raise BadSeal("its signature doesn't match its content")
    return signature


def untrusted(fingerprint: str, path: str | None = None) -> Finding:
    """The finding for a good signature by a key that the user doesn't trust."""
    return Finding(
        "untrusted_key",
        f"Signed by {fingerprint}, which you haven't trusted. Confirm that fingerprint with the author, "
        "then put it in SEALS_TRUST or pass their public key with --key.",
        path=path,
        inconclusive=True,
    )


def _statement(payload: bytes) -> Statement:
    content = _parse(payload, _Payload, "statement")
    if content.type != STATEMENT_TYPE or not content.subject:
        raise BadSeal("it is not an in-toto Statement v1 with a subject")
    _check_predicate(content.predicate)
    files: dict[str, Digest] = {}
    reaches_out = _reaches_out(content.predicate)
    for subject in [] if content.subject == _NO_FILES else content.subject:
        name, digest = subject.name, subject.digest
        _check_subject(name, digest.sha256, digest.blake3, reaches_out)
        if name in files:
            raise BadSeal(f"it lists {name!r} twice")
        files[name] = Digest(digest.sha256, digest.blake3)
    return Statement(files, content.predicate_type, content.predicate)


def _check_predicate(predicate: dict[str, Any]) -> None:
    for key, shape, wording in _CHECKED_KEYS:
        try:
            if key in predicate:
                msgspec.convert(predicate[key], shape)
        except msgspec.ValidationError:
            raise BadSeal(f"its `{key}` is not {wording}") from None
    level: list[Any] = [predicate]
    for _ in range(MAX_NESTING):
        groups = (each.values() if isinstance(each, dict) else each for each in level)
        level = [value for group in groups for value in group if isinstance(value, dict | list)]
    if level:
        raise BadSeal(f"its predicate is nested over {MAX_NESTING} deep")


def _opening(payload: bytes | bytearray) -> bytes:
    """What comes before the payload in the signed bytes."""
    return b"DSSEv1 %d %b %d " % (len(PAYLOAD_TYPE), PAYLOAD_TYPE.encode(), len(payload))


def _parse(data: bytes, shape: type[_T], what: str) -> _T:
    try:
        text = data.decode("utf-8-sig")
        return msgspec.convert(json.loads(text, object_pairs_hook=_unique, parse_constant=_refuse), shape)
    except UnicodeDecodeError as error:
        raise BadSeal(f"its {what} is not UTF-8 text") from error
    except RecursionError as error:
        raise BadSeal(f"its {what} is nested too deeply") from error
    except (ValueError, msgspec.ValidationError) as error:
        raise BadSeal(f"its {what} is malformed ({str(error)[:200]})") from error


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    mapping = dict(pairs)
    if len(mapping) != len(pairs):
        raise ValueError("a JSON key appears twice")
    return mapping


def _refuse(constant: str) -> None:
    raise ValueError(f"{constant} is not JSON")


def _base64(data: bytes) -> str:
    return base64.b64encode(data).decode()


def _unbase64(text: str, what: str) -> bytes:
    """Decodes standard or URL-safe base64, with or without padding.

    It refuses any other character, which Python's decoder would skip.
    """
    try:
        data = base64.b64decode(text.replace("-", "+").replace("_", "/") + "==")
        for encode in (base64.b64encode, base64.urlsafe_b64encode):
            spelled = encode(data).decode()
            if text in (spelled, spelled.rstrip("=")):
                return data
    except ValueError:
        pass
    raise BadSeal(f"its {what} is not canonical base64")
