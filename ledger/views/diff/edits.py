"""How paired requests differ, with identical edits counted as one group."""

import re
from collections import Counter
from typing import Any

from msgspec import Struct

from ledger.chain.event import payload_of
from ledger.state import records as r
from ledger.state.entities import Call, Task
from ledger.views.changes import MAX_CHANGES, Change, changed_bodies, changed_fields
from ledger.views.diff.result import MAX_EXAMPLES, Diff, counted, differ
from ledger.views.diff.sides import Side, place

MAX_GROUPS = 200
MAX_BYTES = 256 << 20
"""Past either limit, requests that differ are only counted."""
LISTED_GROUPS = 5
_LISTED_CHANGES = 6

_BOUNDARY = re.compile(r'; *boundary="?([^";]+)"?')
_TURN = re.compile(r"(?:messages|contents|input)\[\d+\]")
_NUMBERS = ("no", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten")


class Request(Struct):
    envelope: dict[str, str | None]
    body: bytes

    @classmethod
    def read(cls, side: Side, call: Call) -> "Request":
        data = side.reader.store.data(call.seq)
        intent, body = r.read(r.Intent, data), payload_of(data)
        envelope = {"method": intent.method, "URL": intent.url, "action": intent.action}
        for name, value in sorted(intent.headers.items()):
            if name == "content-type" and (boundary := _BOUNDARY.search(value)):
                value, body = value.replace(boundary[0], ""), body.replace(b"--" + boundary[1].encode(), b"--")
            envelope[f"header {name}"] = value
        return cls(envelope, side.portable(body) if intent.action else body)


class _Group(Struct):
    changes: list[Change]
    examples: list[tuple[Task, Call, Call]] = []
    count: int = 0


class Edits:
    """Those of one `stage` of requests. `compared` counts the pairs, whether or not they differ."""

    def __init__(self, stage: str, noun: str) -> None:
        self._stage, self._noun = stage, noun
        self.compared = 0
        self._groups: dict[tuple[bytes, ...], _Group] = {}
        self._unexplained = self._bytes = 0

    def add(self, task: Task, a: Call, old: Request, b: Call, new: Request) -> None:
        """Of two requests that differ."""
        if len(self._groups) >= MAX_GROUPS or self._bytes > MAX_BYTES:
            self._unexplained += 1
            return
        self._bytes += len(old.body) + len(new.body)
        changes = changed_bodies(old.body, new.body)
        if old.envelope != new.envelope:
            changes = changed_fields(old.envelope, new.envelope) + changes
        identity = tuple(change.identity for change in changes)
        if len(changes) >= MAX_CHANGES:  # the list was cut, so it can't show that two edits are the same
            identity += (b"%d" % a.seq,)
        group = self._groups.setdefault(identity, _Group(changes))
        group.count += 1
        if len(group.examples) < MAX_EXAMPLES:
            group.examples.append((task, a, b))

    def report(self, diff: Diff) -> None:
        groups = sorted(self._groups.values(), key=lambda group: -group.count)
        common: dict[str, Any] = {"stage": self._stage, "of": self.compared}
        for group in groups[:LISTED_GROUPS]:
            changes, edit = group.changes[:_LISTED_CHANGES], _headline(group.changes)
            share = f"{group.count:,} of {counted(self.compared, self._noun)}"
            same_way = " in the same way" if group.count > 1 else ""
            text = f"{share}: {edit}" if self._noun == "pair" else f"{share} {differ(group.count)}{same_way}: {edit}"
            task, a, b = group.examples[0]
            detail = [str(change) for change in changes]
            if len(group.changes) > len(changes):
                detail.append("… and more fields")
            detail.append(f"{'as ' if group.count > 1 else ''}in {place(task)} (events {a.seq} and {b.seq})")
            examples = [{"task": task.name, "left": a.seq, "right": b.seq} for task, a, b in group.examples]
            fields = [{"field": c.field, "change": c.verb, "text": c.text} for c in changes]
            more = {"count": group.count, "edit": edit, "fields": fields, "examples": examples}
            diff.add("requests", "changed", text, detail, **common, **more)
        if rest := sum(group.count for group in groups[LISTED_GROUPS:]) + self._unexplained:
            ways = "other ways" if not self._unexplained else "ways that weren't all worked out"
            text = f"{rest:,} more of {counted(self.compared, self._noun)} {differ(rest)}, in {ways}"
            diff.add("requests", "unlisted", text, **common, count=rest)


def _headline(changes: list[Change]) -> str:
    """It ends in "nothing else" only if it has named every change."""
    turns: Counter[str] = Counter()
    phrases = []
    for change in changes:
        if change.count and _TURN.fullmatch(change.field):
            turns[change.verb] += change.count
        elif change.count:
            phrases.append(f"{_spelled(change.count, 'item')} {change.verb} at {change.field or 'the top'}")
        elif change.verb == "reordered":
            phrases.append(f"the keys of {change.field or 'the body'} reordered")
        else:
            phrases.append(f"{change.field or 'the body'} {change.verb}")
    phrases[:0] = [f"{_spelled(count, 'message')} {verb}" for verb, count in turns.items()]
    whole = len(phrases) <= 3 and len(changes) < MAX_CHANGES
    return ", ".join([*phrases[:3], "nothing else" if whole else "and more"])


def _spelled(number: int, noun: str) -> str:
    text = counted(number, noun)
    return text.replace(str(number), _NUMBERS[number], 1) if number < len(_NUMBERS) else text
