"""Time stamps (RFC 3161): a service's signed word that a seal existed by a certain time.

A stamp is the service's whole reply, kept in a `.tsr` file beside its seal. It covers the SHA-256 of the seal's
text as sealtrail writes it, so `openssl ts -verify -data SEAL` checks it too. It still fits when the seal's
file has been laid out anew or has gained a signature.
"""

import hashlib
import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from seals.envelope import BadSeal, plain_texts
from seals.errors import Unusable
from seals.findings import INCONCLUSIVE, Finding
from seals.paths import write_new
from seals.store import read_text

if TYPE_CHECKING:
    from cryptography.x509 import Certificate
    from rfc3161_client import TimeStampResponse

MAX_STAMP_BYTES = 1 << 20
MAX_DESCRIBED = 10
TIMEOUT_S = 15

_HASHES = {"2.16.840.1.101.3.4.2.1": "sha256", "2.16.840.1.101.3.4.2.2": "sha384", "2.16.840.1.101.3.4.2.3": "sha512"}


class NotStamped(Unusable):
    """The service gave no stamp. The seal is unharmed, and can be stamped later."""

    exit_code = INCONCLUSIVE


class Stamp(msgspec.Struct):
    """`time` is in UTC. `trusted` means that the service's signature leads to a root that the user gave."""

    seal: str
    time: str
    trusted: bool


class _BadStamp(Exception):
    """Bytes that are no stamp of the seal. The message is the reason."""


def describe(stamps: Sequence[Stamp]) -> list[str]:
    """A line for each of the newest stamps."""
    lines = [
        f"{each.seal} existed by {each.time}, says {'a trusted' if each.trusted else 'an unchecked'} time stamp."
        for each in stamps[-MAX_DESCRIBED:]
    ]
    if earlier := len(stamps) - len(lines):
        lines.insert(0, f"{earlier:,} earlier time stamps are listed by --json.")
    return lines


def stamp_path(seal: Path) -> Path:
    return seal.with_name(seal.name.removesuffix(".json") + ".tsr")


def stamp(seal: Path, url: str) -> Stamp:
    """Has the service at `url` stamp a seal that has no stamp yet. The service sees only a digest."""
    from rfc3161_client import HashAlgorithm, TimestampRequestBuilder

    text = plain_texts(read_text(seal))[0]
    request = TimestampRequestBuilder().data(text).hash_algorithm(HashAlgorithm.SHA256).build()
    reply = _post(url, request.as_bytes())
    try:
        response = _decode(reply, [text])
        if response.tst_info.nonce != request.nonce:
            raise _BadStamp("it answers another request")
    except _BadStamp as error:
        raise NotStamped(f"The reply of the time-stamp service at {url} can't be used: {error}.") from None
    write_new(stamp_path(seal), reply)
    return Stamp(str(seal), _time(response), trusted=False)


def _post(url: str, body: bytes) -> bytes:
    from http.client import HTTPException
    from urllib.request import Request, urlopen

    if not url.lower().startswith(("http://", "https://")):
        raise Unusable(f"A time-stamp service's address starts with http:// or https://, and {url!r:.80} doesn't.")
    try:
        with urlopen(Request(url, body, {"Content-Type": "application/timestamp-query"}), timeout=TIMEOUT_S) as reply:
            return bytes(reply.read(MAX_STAMP_BYTES + 1))
    except (OSError, HTTPException, ValueError) as error:
        reason = str(getattr(error, "reason", error))[:200]
        raise NotStamped(f"The time-stamp service at {url} gave no stamp ({reason}).") from None


def check_stamps(seals: Iterable[Path], root_files: Sequence[Path]) -> tuple[list[Stamp], list[Finding]]:
    """The stamps that lie beside these seals, and what is wrong with them.

    With no roots, a stamp is only held to its seal. With roots, the user wants proof of time, so a stamp that
    they don't vouch for is a doubt, and so is having no stamp at all.
    """
    roots = [root for path in root_files for root in _read_roots(path)]
    stamps, findings = [], []
    for seal in seals:
        path = stamp_path(seal)
        if not os.path.lexists(path):
            continue
        try:
            stamps.append(_check(seal, path, roots))
        except BadSeal:  # the check of the seal itself reports that
            continue
        except _BadStamp as error:
            message = f"This time stamp can't be accepted: {error}. Restore it from git or a copy."
            findings.append(Finding("bad_stamp", message, path=str(path)))
            continue
        if roots and not stamps[-1].trusted:
            message = "No certificate given with --tsa-cert vouches for this time stamp. Get its service's root."
            findings.append(Finding("untrusted_stamp", message, path=str(path), inconclusive=True))
    if roots and not stamps and not findings:
        message = "No seal has a time stamp, so every time rests on the author's clock. `seals stamp` adds one."
        findings.append(Finding("unstamped", message, inconclusive=True))
    return stamps, findings


def _check(seal: Path, path: Path, roots: list["Certificate"]) -> Stamp:
    if not seal.is_file():
        raise BadSeal("it is not a regular file")
    if not path.is_file():
        raise _BadStamp("it is not a regular file")
    text = read_text(seal)
    with path.open("rb") as file:
        response = _decode(file.read(MAX_STAMP_BYTES + 1), [*plain_texts(text), text])
    return Stamp(str(seal), _time(response), bool(roots) and _vouched_for(response, roots))


def _decode(data: bytes, texts: list[bytes]) -> "TimeStampResponse":
    """A granted stamp of one of the texts. Its signature isn't checked here."""
    from rfc3161_client import PKIStatus, decode_timestamp_response

    try:
        response = decode_timestamp_response(data)
        if response.status != PKIStatus.GRANTED:
            raise _BadStamp(f"the service refused ({'; '.join(response.status_string)[:200] or response.status})")
        imprint = response.tst_info.message_imprint
        algorithm = _HASHES.get(imprint.hash_algorithm.dotted_string)
        _time(response)
    except ValueError:
        raise _BadStamp("it is not an RFC 3161 reply in strict DER") from None
    if algorithm is None or all(hashlib.new(algorithm, text).digest() != imprint.message for text in texts):
        raise _BadStamp("it is the stamp of something other than its seal")
    return response


def _vouched_for(response: "TimeStampResponse", roots: list["Certificate"]) -> bool:
    """Whether the stamp's certificate leads to one of the roots. Raises if its signature is broken."""
    from rfc3161_client import VerificationError, VerifierBuilder

    try:
        return VerifierBuilder(roots=roots).build().verify(response, response.tst_info.message_imprint.message)
    except (VerificationError, ValueError) as error:
        if "certificate verify error" in str(error):
            return False
        raise _BadStamp("the service's signature doesn't match its content") from None


def _time(response: "TimeStampResponse") -> str:
    return f"{response.tst_info.gen_time:%Y-%m-%dT%H:%M:%SZ}"


def _read_roots(path: Path) -> list["Certificate"]:
    from cryptography.x509 import load_pem_x509_certificates

    with path.open("rb") as file:
        data = file.read(MAX_STAMP_BYTES)
    try:
        return load_pem_x509_certificates(data.removeprefix(b"\xef\xbb\xbf"))
    except ValueError:
        raise Unusable(f"{path} holds no certificate in PEM form. Give --tsa-cert the service's root.") from None
