"""Saying how two bodies differ: the fields, the messages, and the words in them."""

import json
import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import islice
from typing import Any

from blake3 import blake3
from msgspec import Struct

from ledger.views.diff.alignment import Edit, common_ends, edits

CONTEXT_CHARS = 36
MAX_FIELDS = 3
MAX_EDITS = 4
MAX_CHANGES = 50
WINDOW_CHARS = 20_000
"""How much of two texts is lined up word by word, from their first difference."""

_TOKEN = re.compile(r"\s+|\w+|.", re.DOTALL)
_WORD = re.compile(r"\w{0,40}")
_MAX_DEPTH = 12


class Change(Struct, frozen=True):
    """One field's change. Two changes with the same `identity` are the same edit, whatever surrounds them."""

    field: str
    verb: str
    """inserted or removed (`count` items of a list), added or dropped (a key), changed, or reordered (keys)."""
    text: str
    identity: bytes
    count: int = 0

    def __str__(self) -> str:
        return f"{self.field or 'the body'}: {self.text}"


def short(text: str, most: int = 160) -> str:
    """On one line."""
    return (text if len(text) <= most else f"{text[: most - 1]}…").replace("\n", "\\n")


def shown(value: Any) -> str:
    return short(json.dumps(value, ensure_ascii=False))


def _identity(*parts: object) -> bytes:
    return blake3(repr(parts).encode()).digest(16)


def changed_words(old: str, new: str) -> str:
    """The changed stretches as `…kept [-removed-]{+added+} kept…`."""
    return _words("", old, new).text


def _words(field: str, old: str, new: str) -> Change:
    start, end = common_ends(old, new)
    start -= _word_length(old[max(0, start - 40) : start][::-1])
    end -= _word_length(old[len(old) - end : len(old) - end + 40])
    was, now = old[start : len(old) - end], new[start : len(new) - end]
    cut = max(len(was), len(now)) > WINDOW_CHARS
    before, after = _TOKEN.findall(was[:WINDOW_CHARS]), _TOKEN.findall(now[:WINDOW_CHARS])
    found = _joined(edits(before, after), before)
    if cut and len(found) > 1 and (found[-1][1] == len(before) or found[-1][3] == len(after)):
        found.pop()  # the window's edge made it
    swaps = [("".join(before[i:j]), "".join(after[k:m])) for i, j, k, m in found]
    lead = old[max(0, start - CONTEXT_CHARS - 1) : start]
    parts: list[str] = []
    done = 0
    for (i, j, _, _), (removed, added) in zip(found[:MAX_EDITS], swaps, strict=False):
        kept = "".join(before[done:i])
        parts.append(_between(kept) if parts else _tail(lead + kept))
        parts.append((f"[-{short(removed)}-]" if removed else "") + (f"{{+{short(added)}+}}" if added else ""))
        done = j
    more = cut or len(found) > MAX_EDITS
    rest = "".join(before[done : found[MAX_EDITS][0] if len(found) > MAX_EDITS else None])
    parts.append(_head(rest if more else rest + old[len(old) - end :][: CONTEXT_CHARS + 1]))
    if more:
        parts.append(" (and more)" if len(found) > MAX_EDITS else " (and perhaps more)")
    text = "".join(parts).replace("\n", "\\n")
    return Change(field, "changed", text, _identity(field, (was, now) if cut else swaps))


def _word_length(text: str) -> int:
    return len(_WORD.findall(text)[0])


def _joined(found: list[Edit], before: list[str]) -> list[Edit]:
    """Edits with only a space between them read better as one."""
    joined: list[Edit] = []
    for i, j, k, m in found:
        if joined and i - joined[-1][1] == 1 and before[i - 1].isspace():
            i, _, k, _ = joined.pop()
        joined.append((i, j, k, m))
    return joined


def _head(text: str) -> str:
    return text if len(text) <= CONTEXT_CHARS else text[:CONTEXT_CHARS].rsplit(" ", 1)[0] + "…"


def _tail(text: str) -> str:
    return text if len(text) <= CONTEXT_CHARS else "…" + text[-CONTEXT_CHARS:].split(" ", 1)[-1]


def _between(text: str) -> str:
    return text if len(text) <= 2 * CONTEXT_CHARS else _head(text) + _tail(text)[1:]


def changed_fields(old: Any, new: Any) -> list[Change]:
    """How two JSON values differ, up to MAX_CHANGES. Types and the order of keys count, and NaN equals NaN."""
    return list(islice(_changes("", old, new, 0), MAX_CHANGES))


def _changes(field: str, old: Any, new: Any, depth: int) -> Iterator[Change]:
    kind = type(old) if type(old) is type(new) and depth < _MAX_DEPTH else None
    if kind is str:
        if old != new:
            yield _words(field, old, new)
    elif kind is list:
        yield from _items(field, old, new, depth + 1)
    elif kind is dict:
        yield from _keys(field, old, new, depth + 1)
    elif repr(old) != repr(new):
        yield _became(field, old, new)


def _became(field: str, old: Any, new: Any) -> Change:
    return Change(field, "changed", f"{shown(old)} became {shown(new)}", _identity(field, old, new))


def _under(field: str, key: str) -> str:
    return f"{field}.{short(key, 60)}" if field else short(key, 60)


def _keys(field: str, old: dict[str, Any], new: dict[str, Any], depth: int) -> Iterator[Change]:
    for key in {**old, **new}:
        name = _under(field, key)
        if key not in old or key not in new:
            verb, value = ("added", new[key]) if key in new else ("dropped", old[key])
            yield Change(name, verb, f"{verb} {shown(value)}", _identity(field, key, verb, value))
        elif type(old[key]) is dict is type(new[key]) and len(text := json.dumps([old[key], new[key]])) < 2000:
            yield from _settings(name, text)
        else:
            yield from _changes(name, old[key], new[key], depth)
    was, now = [key for key in old if key in new], [key for key in new if key in old]
    if was != now:
        yield Change(field, "reordered", f"its keys are in the order {shown(now)}", _identity(field, was, now))


@lru_cache(256)
def _settings(field: str, pair: str) -> tuple[Change, ...]:
    """A small nested object, such as `options` or a schema. It is one change, which deepdiff explains."""
    old, new = json.loads(pair)
    if repr(old) == repr(new):
        return ()
    from deepdiff import DeepDiff

    options: dict[str, Any] = {"ignore_private_variables": False, "ignore_nan_inequality": True}
    lines = []
    for kind, levels in DeepDiff(old, new, view="tree", threshold_to_diff_deeper=0, **options).items():
        for level in levels:
            steps = level.path(output_format="list")
            place = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in steps).lstrip(".")
            if kind.endswith(("added", "removed")):
                text = f"added {shown(level.t2)}" if kind.endswith("added") else f"dropped {shown(level.t1)}"
            elif isinstance(level.t1, str) and isinstance(level.t2, str):
                text = changed_words(level.t1, level.t2)
            else:
                text = _became(place, level.t1, level.t2).text
            lines.append(f"{short(place, 60)}: {text}")
    text = _listed(lines) or changed_words(json.dumps(old), json.dumps(new))
    return (Change(field, "changed", text, _identity(field, pair)),)


def _items(field: str, old: list[Any], new: list[Any], depth: int) -> Iterator[Change]:
    """Items are lined up first, so that an inserted message doesn't show as a change to every later one."""
    for i, j, k, m in edits(list(map(repr, old)), list(map(repr, new))):
        was, now = old[i:j], new[k:m]
        done = 0, 0
        for a, b, c, d in [*_unlike(was, now), (len(was), len(was), len(now), len(now))]:
            for step in range(a - done[0]):
                at, to = done[0] + step, done[1] + step
                yield from _changes(f"{field}[{k + to}]", was[at], now[to], depth)
            for verb, place, items in (("removed", i + a, was[a:b]), ("inserted", k + c, now[c:d])):
                if items:
                    name = f"{field}[{place}]"
                    text = f"{verb} {_listed([_item(item) for item in items[:MAX_FIELDS]], len(items))}"
                    yield Change(name, verb, text, _identity(name, verb, items), len(items))
            done = b, d


def _unlike(was: list[Any], now: list[Any]) -> list[Edit]:
    """Of a changed stretch, the items that have no counterpart with their role."""
    if len(was) == len(now):
        return []
    old, new = ([repr(item.get("role")) if type(item) is dict else "" for item in side] for side in (was, now))
    return edits(old, new)


def _item(item: Any) -> str:
    if type(item) is dict and list(item) == ["role", "content"] and type(item["role"]) is str:
        return f"{short(item['role'], 20)} {shown(item['content'])}"
    return shown(item)


def _listed(lines: list[str], total: int = 0) -> str:
    more = (total or len(lines)) - MAX_FIELDS
    return "; ".join(lines[:MAX_FIELDS]) + (f"; and {more:,} more" if more > 0 else "")


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(found := dict(pairs)) < len(pairs):
        raise ValueError("a key is repeated, and parsing would hide one of its values")
    return found


_decode = json.JSONDecoder(object_pairs_hook=_without_repeats).decode


def changed_bodies(old: bytes, new: bytes) -> list[Change]:
    """By field if both are JSON with different values, and otherwise as text. Empty only for equal bytes."""
    if old == new:
        return []
    try:
        found = changed_fields(_decode(old.decode()), _decode(new.decode()))
    except (ValueError, RecursionError):
        found = []
    return found or [_words("", old.decode(errors="backslashreplace"), new.decode(errors="backslashreplace"))]


def describe_change(old: bytes, new: bytes) -> str:
    """The first few changes, on one line."""
    found = changed_bodies(old, new)
    lines = [str(change) if change.field else change.text for change in found]
    if len(found) == MAX_CHANGES:
        return "; ".join([*lines[:MAX_FIELDS], "and many more"])
    return _listed(lines)
