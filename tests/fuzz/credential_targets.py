"""Targets for finding credentials, in any text and in any file."""

import gzip
import io
import pickle
from contextlib import suppress

from ledger.credentials import Secrets, secret_file, signing_in
from ledger.credentials.contents import comparable, spans_in, stored_form
from ledger.credentials.fresh import fresh_fields
from ledger.credentials.unpacking import Unsearchable, hidden_texts
from ledger.views import formats
from ledger.views.formats.making import Making
from tests.ledger.credentials.packing import REWRITTEN, UNCHANGEABLE, database

KEY = b"Zq3vT8kLw0pR5nYb2HxC7mDf"


def _secrets():
    return Secrets({"SERVICE_API_KEY": KEY.decode()})


def credential(data):
    """In each place where one is sought. Whatever stands around a known one, it doesn't get through."""
    data = data[: len(data) // 2] + KEY + data[len(data) // 2 :] if data.startswith(b"!") else data
    text, secrets = data.decode(errors="replace"), _secrets()
    url, *_ = secrets.request(f"https://{text}", [("Authorization", text), ("Cookie", text)])
    headers = secrets.response_headers([("Location", text)])
    texts = [url, *headers[0], secrets.variable("BASE_URL", text), *secrets.command(text.split(" "))]
    texts.append(signing_in.outline(secrets, data))
    form = secrets.request_body("application/x-www-form-urlencoded", data)
    stored = [secrets.scrub(form), secrets.reply(data, by_model=False), secrets.scrub_file(data)]
    assert not any(KEY in each for each in (*stored, *(each.encode(errors="replace") for each in texts)))
    secrets.key_file(data)
    secrets.in_prompt(data)
    secret_file(text)
    signing_in.stand_in(secrets, texts[-1])
    if signing_in.subject(f"https://a.test/token?{text[:80]}", {}, data) is not None:
        signing_in.learn_request(secrets, "https://a.test/token", data)
    for asks_model in (True, False):
        fresh_fields(f"https://a.test/?{text[:80]}", data, asks_model=asks_model)


def _credential_seeds():
    token, uuid = b"a1B2c3D4e5F6g7H8i9J0k1L2", b"12345678-1234-1234-1234-123456789abc"
    seeds = [
        b'API_KEYS = ["%b", "sk-%b"]\nos.getenv("X_API_KEY", "%b")' % (token, token, token[::-1]),
        b"me:%b@a.test/v1/models?key=%b&sig=a%%2Fb&X-Amz-Credential=AKIA%%2F1" % (token, token),
        b'{"access_token": "eyJhbGciOiJ9.eyJleHAiOjQxMDI0.%b", "expires_on": "2026-01-02T03:04:05Z"}' % token,
        b"grant_type=password&client_secret=%b&scope=a&clientToken=%b" % (token, uuid),
        b'{"model": "m", "user": "%b", "messages": [{"content": "password: \\"%b\\""}]}' % (uuid, token),
        b"<SecretAccessKey>%b</SecretAccessKey> --token %b -u me:%b" % (token, token, token),
        b"export A_TOKEN='%b' # mine\nazure:\n  key: ${KEY:-%b}\nBasic bWU6d29yZA==" % (token, token),
        b"-----BEGIN PRIVATE KEY-----\\n%b\\n-----END PRIVATE KEY-----" % (token * 3),
        b'[{"$base64":"gASVCg=="}]',
    ]
    return [*seeds, *(b"!" + seed for seed in seeds)]


def packed_file(data):
    """What is stored of a file holds no known credential, and is equal to the file in a replay's eyes."""
    secrets = _secrets()
    spans_in(secrets.known, b"{}\n" + data)
    if (stored := stored_form(secrets, data)) is not None:
        assert KEY not in stored
        with suppress(Unsearchable):
            assert not any(KEY in text for text in hidden_texts(io.BytesIO(stored)))
        comparable(secrets, stored, data)
    assert KEY not in secrets.scrub(data)
    assert KEY not in gzip.decompress(secrets.scrub(gzip.compress(KEY + data, 1)))
    assert KEY not in stored_form(secrets, pickle.dumps([KEY, data.decode("latin-1")]))


def _file_seeds():
    text = f"use {KEY.decode()}, and so on"
    names = [name for name in UNCHANGEABLE if "parquet" not in name and name not in ("categories", "feather")]
    return [*(pack(text.encode()) for pack, _ in REWRITTEN.values()), *(UNCHANGEABLE[name](text) for name in names)]


_NOTEBOOK = b'{"cells": [{"id": "a", "outputs": [{"output_type": "stream", "name": "stdout", "text": ["1"]}]}]}'
_OUTPUTS = {"a.db": database("a"), "a.ipynb": _NOTEBOOK, "a.pdf": b"%PDF /CreationDate (1) a", "a.txt": b"a\nb\n"}
_OUTPUTS |= {name: REWRITTEN[name][0](b"text") for name in ("gzip", "zip", "zip in tar.gz")}


def output(data):
    """Comparing a replay's output with a run's, in each format whose content is read."""
    for name, recorded in _OUTPUTS.items():
        assert formats.difference(name, data, data, Making()) is None
        forth, back = (formats.difference(name, *pair, Making()) for pair in ((recorded, data), (data, recorded)))
        assert (forth is None) == (back is None)


TARGETS = {
    "credential": (credential, _credential_seeds),
    "packed_file": (packed_file, _file_seeds),
    "output": (output, lambda: list(_OUTPUTS.values())),
}
