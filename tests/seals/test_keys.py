from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from cryptography.hazmat.primitives import serialization

from seals.errors import Unusable
from seals.keys import key_path, load_signer, trusted


def test_racing_first_uses_agree_on_one_private_key():
    with ThreadPoolExecutor(8) as pool:
        assert len(set(pool.map(lambda _: load_signer().fingerprint, range(8)))) == 1
    assert list(key_path().parent.iterdir()) == [key_path()]
    assert key_path().stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("line_end", [b"\n", b"\r\n"])
def test_the_key_is_the_one_that_the_library_reads(line_end):
    for _ in range(20):
        load_signer()
        key_path().write_bytes(pem := key_path().read_bytes().replace(b"\n", line_end))
        public = serialization.load_pem_private_key(pem, None).public_key()
        form = serialization.Encoding.PEM, serialization.PublicFormat.SubjectPublicKeyInfo
        assert load_signer().public_pem == public.public_bytes(*form)
        key_path().unlink()


def test_asking_about_keys_makes_none(program):
    assert trusted() == frozenset()
    assert "seals keygen" in program("fingerprint").stderr
    assert not key_path().parent.exists()


def test_keygen_keeps_a_key_and_fingerprint_agrees(seals):
    first = seals("keygen").stdout
    Path("pub.pem").write_text(seals("fingerprint", "--pem").stdout)
    assert first == seals("keygen").stdout == seals("fingerprint").stdout
    assert first == seals("fingerprint", "pub.pem").stdout


def test_keys_saved_on_windows_work():
    signer = load_signer()
    for path, pem in [(key_path(), key_path().read_bytes()), (Path("pub.pem"), signer.public_pem)]:
        path.write_bytes(b"\xef\xbb\xbf" + pem.replace(b"\n", b"\r\n"))
    assert trusted([Path("pub.pem")]) == {load_signer().fingerprint} == {signer.fingerprint}


def test_a_damaged_key_is_reported_and_kept(write):
    write(key_path(), data=b"half a key")
    with pytest.raises(Unusable, match="backup"):
        load_signer()
    assert key_path().read_bytes() == b"half a key"


def test_a_private_key_is_not_taken_for_a_public_one_nor_echoed(monkeypatch):
    load_signer()
    with pytest.raises(Unusable, match="public key"):
        trusted([key_path()])
    body = key_path().read_text().splitlines()[1]
    monkeypatch.setenv("SEALS_TRUST", body)
    with pytest.raises(Unusable, match="SEALS_TRUST") as error:
        trusted()
    assert body.lower() not in str(error.value).lower()


def test_several_keys_can_be_pinned(monkeypatch):
    pins = [f"ed25519:{digit * 64}" for digit in "abc"]
    monkeypatch.setenv("SEALS_TRUST", f"{pins[0]}, {pins[1].upper()}\r\n{pins[2]}\r\n")
    assert trusted() == set(pins)
