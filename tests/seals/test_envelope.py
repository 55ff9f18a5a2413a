import base64
import json

import pytest

from seals import envelope
from seals.digests import digest_bytes
from seals.envelope import BadSeal, Statement, open_seal, sign
from seals.errors import Unusable
from seals.keys import load_signer

STATEMENT = Statement({"é/a.txt": digest_bytes(b"a")}, "urn:sealtrail:ledger:v1", {"size": 3})


def payload_of(data):
    return base64.b64decode(json.loads(data)["payload"])


def signed(payload):
    """An envelope made without `sign`, as another tool would."""
    signer = load_signer()
    signature = signer.sign(b"DSSEv1 28 application/vnd.in-toto+json %d %b" % (len(payload), payload))
    return json.dumps(
        {
            "payloadType": "application/vnd.in-toto+json",
            "payload": base64.b64encode(payload).decode(),
            "signatures": [{"keyid": signer.fingerprint, "sig": base64.b64encode(signature).decode()}],
        }
    ).encode()


@pytest.mark.parametrize("files", [STATEMENT.files, {}, {"caf\udce9": digest_bytes(b"")}])
def test_a_statement_round_trips_and_always_has_a_subject(files):
    statement = Statement(files, "urn:x", {"note": "\ud800"})
    data = sign(statement, load_signer())
    seal = open_seal(data)
    assert (seal.statement, seal.signer()) == (statement, load_signer().fingerprint)
    assert len(json.loads(payload_of(data))["subject"]) == 1


def test_a_bom_crlf_or_new_layout_is_the_same_seal():
    data = sign(STATEMENT, load_signer())
    assert open_seal(b"\xef\xbb\xbf" + data.replace(b"\n", b"\r\n")) == open_seal(data)
    assert open_seal(signed(payload_of(data))) == open_seal(data)


@pytest.mark.parametrize("padding", ["=", ""])
def test_url_safe_base64_is_the_same_seal(padding):
    data = sign(Statement({}, "urn:x", {"text": "???>>>~~~"}), load_signer())
    content = json.loads(data)
    assert {"+", "/"} <= set(content["payload"])
    respelled = str.maketrans({"+": "-", "/": "_", "=": padding})
    content["payload"] = content["payload"].translate(respelled)
    content["signatures"][0]["sig"] = content["signatures"][0]["sig"].translate(respelled)
    assert open_seal(json.dumps(content).encode()) == open_seal(data)


def test_any_good_signature_by_a_trusted_key_is_enough_and_no_other_is(sealed, verdict, monkeypatch):
    author, content = load_signer().fingerprint, json.loads(sealed.read_text())
    monkeypatch.setenv("SEALS_HOME", "../colleague")
    (second,) = json.loads(signed(payload_of(sealed.read_text())))["signatures"]
    monkeypatch.setenv("SEALS_HOME", "../reviewer")
    forged = {"keyid": load_signer().fingerprint, "sig": second["sig"]}
    content["signatures"] = [{"sig": "AAAA", "cert": "of another scheme"}, forged, second, *content["signatures"]]
    sealed.write_text(json.dumps(content))
    assert verdict() == (3, [("untrusted_key", str(sealed))])
    for key in (author, second["keyid"]):
        monkeypatch.setenv("SEALS_TRUST", key)
        assert verdict() == (0, [])


def test_every_flipped_bit_and_every_cut_is_refused():
    data = sign(STATEMENT, load_signer()).rstrip()
    for at, byte in enumerate(data):
        for damaged in [data[:at], *(data[:at] + bytes([byte ^ 1 << n]) + data[at + 1 :] for n in range(8))]:
            with pytest.raises(BadSeal):
                open_seal(damaged)


@pytest.mark.parametrize(
    ("old", "new", "reason"),
    [
        (b"{", b'{"extra": 1,', "unknown field"),
        (b'"sig"', b'"extra": 1, "sig"', "unknown field"),
        (b"{", b'{"payload": "",', "twice"),
        (b"[", b"[" + b'{"keyid": "", "sig": ""},' * 16, "from 1 to 16 signatures"),
        (b'"payload": "', b'"payload": " ', "canonical"),
        (b"{", b"[" * 100_000, "nested"),
        (b"{", b"\xff\xfe{", "UTF-8"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_altered_envelope_is_refused_with_the_reason(old, new, reason):
    with pytest.raises(BadSeal, match=reason):
        open_seal(sign(STATEMENT, load_signer()).replace(old, new, 1))


@pytest.mark.parametrize(
    ("alter", "reason"),
    [
        (lambda s: s["subject"][0].update(name="../x"), "inside the folder"),
        (lambda s: s["subject"][0].update(name="/x"), "inside the folder"),
        (lambda s: s["subject"][0]["digest"].update(blake3="00"), "hex"),
        (lambda s: s["subject"][0]["digest"].update(md5="00"), "unknown field"),
        (lambda s: s["subject"].extend(s["subject"]), "twice"),
        (lambda s: s["subject"].clear(), "subject"),
        (lambda s: s.update(_type="other"), "Statement v1"),
        (lambda s: s["predicate"].update(scopes="*"), "list of globs"),
        (lambda s: s["predicate"].update(x=float("nan")), "NaN"),
        (lambda s: s["predicate"].update(x=json.loads("[" * 70 + "]" * 70)), "nested"),
    ],
)
def test_a_good_signature_does_not_excuse_a_bad_statement(alter, reason):
    statement = json.loads(payload_of(sign(STATEMENT, load_signer())))
    alter(statement)
    with pytest.raises(BadSeal, match=reason):
        open_seal(signed(json.dumps(statement).encode()))


def test_a_seal_past_the_size_limit_is_neither_opened_nor_made(monkeypatch):
    data = sign(STATEMENT, load_signer())
    monkeypatch.setattr(envelope, "MAX_SEAL_BYTES", len(data) - 1)
    with pytest.raises(BadSeal, match="limit"):
        open_seal(data)
    with pytest.raises(Unusable, match="limit"):
        sign(STATEMENT, load_signer())
