"""Whether a command came out of a model's reply."""

import json
import os
import re
from collections import deque
from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase
from functools import cached_property
from itertools import islice, pairwise
from typing import Any

from ledger.chain.store import Store
from ledger.providers.messages import reply_messages
from ledger.runner.programs.own_scripts import RULE_FILES, OwnScripts
from ledger.state import records as r
from ledger.state.entities import Call
from ledger.state.revision import Revision

MAX_SEARCHED_CHARS = 16 << 20
"""Only the latest replies are searched, so that a launch takes the same time however long the run has been."""
_DISTINCTIVE_CHARS = 20
_BEFORE, _AFTER = frozenset("\n`>:=$[({,;&|"), frozenset("\n`<])},;&#|")
_MAX_CANDIDATES, _MAX_SCRIPT_LINES = 40, 200
_BOILERPLATE = re.compile(
    r"#|//|(import|from|set|if __name__|library)\b|(\W|\d|fi|done|do|then|else|esac|try|pass|EOF)*$"
)
_COMMAND_BEGINS = r"(?:[\n;&|(`:$!{@]|\b(?:do|then|else|if|elif|while|until|time|exec|xargs|sudo)) ?(?:[\w./-]*/)?"
_EXPANSION = re.compile(r"\$\{.*?\}|\$\(.*?\)|\$[\w@*#?]+|\{.*?\}|[*?~]")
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
        self._texts: deque[tuple[int, str]] = deque()
        """Each with the seq of its event."""
        self._chars = self._calls_seen = 0
        self._unanswered: list[Call] = []

    def _catch_up(self) -> None:
        calls = self._revision.calls
        new = map(calls.numbered, range(self._calls_seen, len(calls)))
        waiting, self._calls_seen = [*self._unanswered, *new], len(calls)
        self._unanswered = [call for call in waiting if call.state == "pending"]
        for call in waiting:
            if call.action is None and not call.safe and call.status is not None and call.end is not None:
                event = self._store.event(call.end)
                headers = r.decode(event.kind, event.data or b"").headers  # type: ignore[attr-defined]
                said = [message.text for message in reply_messages(call.format, headers, event.payload)]
                if not said and call.asks_model:  # in a format that isn't known
                    said = [event.payload.decode(errors="replace")]
                self._texts.append((call.end, searchable("\n".join(said))))
                self._chars += len(self._texts[-1][1])
        while self._chars > MAX_SEARCHED_CHARS and len(self._texts) > 1:
            self._chars -= len(self._texts.popleft()[1])

    @cached_property
    def own(self) -> OwnScripts:
        return OwnScripts(self._revision, _plain)

    def _latest(self, up_to: int | None = None) -> list[str]:
        self._catch_up()
        return [text for seq, text in reversed(self._texts) if up_to is None or seq <= up_to]

    def chose(self, words: list[str], scripts: list[str]) -> bool:
        """`scripts` has the text of each script that the command runs, and that the study wrote."""
        texts = self._latest()
        return stands_in_reply(words, texts) or any(script_in_reply(each, texts) for each in scripts)

    def chose_input(self, text: str) -> bool:
        return self.chose(["sh", "-c", text], [text])

    def chose_for_shell(self, words: list[str], scripts: list[str], within: str = "", up_to: int | None = None) -> bool:
        """For a command as a shell has expanded it. `within` is the command line that the study gave that shell."""
        if not (texts := self._latest(up_to)):
            return False
        own = self.own.text() + ("" if self.own.evaluates else f"{_plain(within)}\n")
        if any(script_in_reply(each, texts, own) for each in scripts):
            return True
        return expanded_from_reply(words, texts, own, evaluated=self.own.evaluates)

    def chose_to_write(self, name: str) -> bool:
        """Does a reply, which a script may have evaluated, send a command's output to a file of this name?"""
        if not self.own.evaluates:
            return False
        redirection = re.compile(rf"> ?(\S*/)?{re.escape(name)}(?![\w./-])")
        return not redirection.search(self.own.text()) and any(map(redirection.search, self._latest()))


def searchable(reply: str) -> str:
    return f"\n{_plain(_with_json_opened(reply))}\n"


def stands_in_reply(words: list[str], texts: Iterable[str], own: str = "") -> bool:
    """A study may put `cd`, `timeout` or `bash -c` in front of what the model wrote, and tests after it."""
    return _any_stands_in(texts, _candidates(words), own, _MAX_CANDIDATES)


def script_in_reply(script: str, texts: Iterable[str], own: str = "") -> bool:
    lines = (line for line in script.splitlines() if not _BOILERPLATE.match(line.strip()))
    return _any_stands_in(texts, lines, own, _MAX_SCRIPT_LINES)


def expanded_from_reply(words: list[str], texts: list[str], own: str, *, evaluated: bool) -> bool:
    """Where a script evaluates text, any one command of a reply may run, with its variables and globs filled in."""
    if stands_in_reply(words, texts, own):
        passes_code = len([*islice(_candidates(words), 2)]) > 1
        return evaluated or not (_is_recipe(own, words) if passes_code else _may_expand_to(own, words))
    return evaluated and not _may_expand_to(own, words) and any(_may_expand_to(text, words) for text in texts)


def _is_recipe(own: str, words: list[str]) -> bool:
    """Is this how make runs a line of a makefile, with the names of files in place of `$@`?"""
    if words[:-1] != ["/bin/sh", "-c"]:
        return False
    recipes = (line.lstrip("@-").split(RULE_FILES) for line in own.splitlines() if RULE_FILES in line)
    patterns = (r"[\w./ -]+".join(map(re.escape, parts)) for parts in recipes if parts[0])
    return any(re.fullmatch(pattern, _plain(words[-1])) for pattern in patterns)


def _may_expand_to(text: str, words: list[str]) -> bool:
    name, arguments = os.path.basename(words[0]), _plain(" ".join(words[1:]))
    command = rf"{_COMMAND_BEGINS}{re.escape(name)}(?![\w.-])([^\n;&|<>`#]*)"
    for found in re.finditer(command, text) if name in text else ():
        written = re.sub(r" [12]$", "", found[1].rstrip() if "$(" in found[1] else found[1].partition(")")[0]).strip()
        if fnmatchcase(arguments, _EXPANSION.sub("*", written).replace("[", "[[]")):
            return True
    return False


def _any_stands_in(texts: Iterable[str], commands: Iterable[str], own: str, most: int) -> bool:
    plain = dict.fromkeys(filter(None, map(_plain, commands)))
    candidates = [*islice((each for each in plain if not _stands_in(own, each)), most)]
    return any(_stands_in(text, each) for text in texts for each in candidates)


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
        return command in text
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
