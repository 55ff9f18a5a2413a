"""Whether a command came out of a model's reply."""

import json
import re
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import islice, pairwise
from typing import Any

from ledger.chain.store import Store
from ledger.providers.messages import reply_messages
from ledger.state import records as r
from ledger.state.entities import Call
from ledger.state.revision import Revision

MAX_SEARCHED_CHARS = 16 << 20
"""Only the latest replies are searched, so that a launch takes the same time however long the run has been."""
_DISTINCTIVE_CHARS = 20
_BEFORE, _AFTER = frozenset("\n`>:=$[({,;&"), frozenset("\n`<])},;&#")
_MAX_CANDIDATES = 40
_RUNS_CODE = re.compile(r"(^|/)([a-z]{0,3}sh|python[\d.]*|node|perl|ruby|Rscript|R|julia|lua|su|psql|mysql)$")


def _plain(text: str) -> str:
    """Without the quoting and spacing that a study may change on the way from the reply to the command."""
    return re.sub(r" ?\n ?", "\n", re.sub(r"[ \t\r]+", " ", re.sub(r"""["'\\]""", "", text))).strip()


def _strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, list) and all(isinstance(each, str) for each in value):
        yield " ".join(value)
        yield from value
    elif isinstance(value, list | dict):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _strings(each)


def _with_json_opened(text: str) -> str:
    """The text, and then each string of the JSON in it, such as a tool call's arguments."""
    parts, decode, end = [text], json.JSONDecoder(strict=False).raw_decode, 0
    for found in islice(re.finditer(r"""[{\[]\s*["{]""", text), 200):
        if found.start() >= end:
            try:
                value, end = decode(text, found.start())
                parts += _strings(value)
            except (ValueError, RecursionError):
                pass
    return "\n".join(parts)


class Replies:
    """The text of the model replies that a revision has had so far."""

    def __init__(self, revision: Revision, store: Store) -> None:
        self._revision, self._store = revision, store
        self._texts: deque[str] = deque()
        self._chars = self._calls_seen = 0
        self._unanswered: list[Call] = []

    def _catch_up(self) -> None:
        calls = self._revision.calls
        new = [*islice(reversed(calls.values()), len(calls) - self._calls_seen)][::-1]
        waiting, self._calls_seen = [*self._unanswered, *new], len(calls)
        self._unanswered = [call for call in waiting if call.state == "pending"]
        for call in waiting:
            if call.action is None and not call.safe and call.status is not None and call.end is not None:
                event = self._store.event(call.end)
                headers = r.decode(event.kind, event.data or b"").headers  # type: ignore[attr-defined]
                said = [message.text for message in reply_messages(call.format, headers, event.payload)]
                if not said and call.asks_model:  # in a format that isn't known
                    said = [event.payload.decode(errors="replace")]
                self._texts.append(searchable("\n".join(said)))
                self._chars += len(self._texts[-1])
        while self._chars > MAX_SEARCHED_CHARS and len(self._texts) > 1:
            self._chars -= len(self._texts.popleft())

    def chose(self, words: list[str]) -> bool:
        self._catch_up()
        return stands_in_reply(words, reversed(self._texts))


def searchable(reply: str) -> str:
    return f"\n{_plain(_with_json_opened(reply))}\n"


def stands_in_reply(words: list[str], texts: Iterable[str]) -> bool:
    """A study may put `cd`, `timeout` or `bash -c` in front of what the model wrote, and tests after it."""
    candidates = [*islice(dict.fromkeys(filter(None, map(_plain, _candidates(words)))), _MAX_CANDIDATES)]
    return any(_stands_in(text, each) for text in texts for each in candidates if each in text)


def _candidates(words: list[str]) -> Iterator[str]:
    yield " ".join(words)
    if words[0].endswith("timeout"):
        yield " ".join(words[2:])
    for at, (option, code) in enumerate(pairwise(words)):
        if re.fullmatch(r"-[a-z]*[ce]|--command|--eval", option) and any(map(_RUNS_CODE.search, words[:at])):
            yield code
            yield from (code[found.end() :] for found in islice(re.finditer(r"&&|;|\n| -\w*c ", code), 8))
            yield re.sub(r"^\s*(timeout \S+|[({])|[;)}\s]*(2>&1)?\s*$", "", code)
            yield from (line for line in re.split(r"\n|; |&&", code) if len(line.strip()) >= _DISTINCTIVE_CHARS)


def _stands_in(text: str, command: str) -> bool:
    """A short command has to stand by itself, since `make` and `date` are words too."""
    if len(command) >= _DISTINCTIVE_CHARS:
        return True
    start = text.find(command)
    while start >= 0:
        end = start + len(command)
        if (
            text[max(0, start - 2) : start].rstrip(" ")[-1:] in _BEFORE
            and text[end : end + 2].lstrip(" ")[:1] in _AFTER
        ):
            return True
        start = text.find(command, end)
    return False
