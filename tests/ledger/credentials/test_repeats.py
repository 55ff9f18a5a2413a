"""A text that repeats an earlier one is scrubbed just as if it were searched whole."""

import json
import random

import pytest

from ledger.credentials import Secrets, repeats
from ledger.credentials.finding import find
from ledger.credentials.known import PLACEHOLDER_BYTES

KEY = "sk-proj-Zq81mXv0TtLw94bHcN27aRuK5dYe"
QUOTED = 'pass"word with "quotes" ' * 30
PEM = f"-----BEGIN PRIVATE KEY-----\n{'MIIEvQIBADANBgkqhkiG9w0BAQEFAASC ' * 99}\n-----END PRIVATE KEY-----"
HIDDEN = (KEY, f'"api_key": "{KEY[8:]}"', PEM, QUOTED)


def chat(*texts):
    return json.dumps({"messages": [{"role": "user", "content": text} for text in texts], "model": "m"}).encode()


def prose(seed, words=400):
    return " ".join(random.Random(seed).choices(["river", "stone", "a", "carries", "the", "light."], k=words))


EARLIER = [prose(seed) for seed in range(6)]


@pytest.mark.parametrize("secret", HIDDEN, ids=("key", "named", "pem", "known"))
def test_a_credential_that_begins_in_the_shared_part_is_found(secret):
    for cut in (0, 1, 10, 19, len(secret) // 2, len(secret) - 1):
        remembering, fresh = Secrets({}), Secrets({})
        for secrets in (remembering, fresh):
            secrets.learn(QUOTED)
        first, second = chat(*EARLIER, secret[:cut]), chat(*EARLIER, secret, "and then")
        if not any(find(first)):
            assert remembering.scrub(first) is first
            assert remembering.scrub(second) == fresh.scrub(second) != second


def test_a_credential_that_is_learnt_later_is_found_in_the_shared_part():
    secrets, texts = Secrets({}), ["my-own-words-0", *EARLIER]
    assert PLACEHOLDER_BYTES not in secrets.scrub(chat(*texts)) + secrets.scrub(chat(*texts, "more"))
    secrets.learn("my-own-words-0")
    assert b"my-own-words-0" not in secrets.scrub(chat(*texts, "more", "and more"))


def test_interleaved_conversations_are_searched_in_linear_time(monkeypatch):
    searched = []
    for module in ("repeats", "secrets"):
        monkeypatch.setattr(f"ledger.credentials.{module}.find", lambda data, **_: searched.append(len(data)) or ())
    secrets, chats = Secrets({}), [[] for _ in range(5)]
    for turn in range(100):
        for number, texts in enumerate(chats):
            texts.append(prose(f"{number} {turn}"))
            secrets.scrub(chat(*texts))
    assert len(chat(*chats[0])) in repeats.SIZES
    assert sum(searched) < 3 * sum(len(chat(*texts)) for texts in chats)
