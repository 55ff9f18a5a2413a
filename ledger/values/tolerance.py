"""Comparing a recorded value with a recomputed one, allowing floats to differ by units in the last place."""

from __future__ import annotations

import json
import struct
from collections.abc import Iterator
from typing import Literal, NamedTuple

from ledger.values.display import plain
from ledger.values.tree import CLASS_TAGS, SHAPE_ERRORS, Tree, canonical, entries, malformed, untag

_FORMATS = {"f2": "e", "f4": "f", "f8": "d", "c8": "f", "c16": "d"}  # a NumPy dtype's struct format
_SHOWN = 60


class _Difference(NamedTuple):
    where: str
    recorded: Tree
    computed: Tree
    ulps: int | None = None  # None unless both are finite floats


class _Opened(NamedTuple):
    """A container, taken apart for comparison.

    `frame` must be equal on both sides, `parts` are compared one by one, and `width` is the format of its floats.
    """

    frame: object
    parts: dict[object, tuple[str, Tree]]
    width: str = "d"


_ABSENT = object()


def compare(recorded: Tree, computed: Tree, ulps: int = 0) -> Literal["exact", "within", "beyond"]:
    """Two values are "within" if only finite floats differ, each by at most `ulps` in its own width.

    Types, lengths and dict keys must be the same. 0.0 and -0.0 are one ULP apart.
    """
    if canonical(recorded) == canonical(computed):
        return "exact"
    if ulps > 0 and _first_beyond(recorded, computed, ulps) is None:
        return "within"
    return "beyond"


def explain(recorded: Tree, computed: Tree, ulps: int = 0) -> str:
    """One line on the first difference of more than `ulps`, or else on the first of all."""
    found = _first_beyond(recorded, computed, ulps) or _first_beyond(recorded, computed, 0)
    if found is None:
        return "no difference"
    old, new = _show(found.recorded), _show(found.computed)
    if old == new:
        old, new = f"{old:.{_SHOWN}} ({_kind(found.recorded)})", f"{new:.{_SHOWN}} ({_kind(found.computed)})"
        if old == new:
            old, new = _clip(canonical(found.recorded).decode(), canonical(found.computed).decode())
    else:
        old, new = _clip(old, new)
    line = f"recorded {old}, computed {new}"
    if found.ulps is not None and found.ulps <= 1_000_000:
        line += f" ({found.ulps:,} ULP{'' if found.ulps == 1 else 's'} apart)"
    if found.where:
        line = f"at {found.where if len(found.where) <= 100 else '...' + found.where[-100:]}: {line}"
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in line)


def _first_beyond(recorded: Tree, computed: Tree, ulps: int) -> _Difference | None:
    try:
        differences = _differences(recorded, computed, "", "d")
        return next((found for found in differences if found.ulps is None or found.ulps > ulps), None)
    except (*SHAPE_ERRORS, struct.error) as error:
        raise malformed(error) from None


def _differences(old: Tree, new: Tree, where: str, width: str) -> Iterator[_Difference]:
    if canonical(old) == canonical(new):
        return
    if type(old) is float and type(new) is float:
        yield _Difference(where, old, new, max(1, abs(_rank(old, width) - _rank(new, width))))
        return
    left, right = _open(old, width), _open(new, width)
    if left is None or right is None or left.frame != right.frame:
        yield _Difference(where, old, new)
        return
    explained = False
    for key, (step, _) in (left.parts | right.parts).items():
        was, now = (side.parts.get(key, (step, _ABSENT))[1] for side in (left, right))
        if was is _ABSENT or now is _ABSENT:
            explained = True
            yield _Difference(where + step, was, now)
            continue
        for found in _differences(was, now, where + step, left.width):
            explained = True
            yield found
    if not explained or _bookkeeping(old) != _bookkeeping(new):
        yield _Difference(where, old, new)


def _rank(number: float, width: str) -> int:
    """Numbers the floats of one width in order from zero, so that a difference of ranks is a count of ULPs."""
    rank = int.from_bytes(struct.pack(">" + width, abs(number)))
    return -rank if number < 0 else rank


def _bookkeeping(tree: Tree) -> object:
    """A model's set fields or an ordered dict's order.

    These must be equal too. They are compared last, because a differing part makes the clearer message.
    """
    tag, payload = untag(tree)
    if tag == "$model":
        return payload["set"], sorted(payload)
    return [canonical(key) for key, _ in payload] if tag == "$ordereddict" else None


def _open(tree: Tree, width: str) -> _Opened | None:
    tag, payload = untag(tree)
    match tag:
        case None | "$tuple" | "$set" | "$frozenset" if type(payload) is list:
            return _Opened(tag or "list", _indexed(payload))
        case None | "$dict" | "$ordereddict" if type(tree) is dict:
            return _Opened("$dict" if tag is None else tag, _keyed(tree))
        case "$counter":
            return _Opened(tag, _keyed(payload))
        case "$defaultdict":
            return _Opened((tag, payload[1]), _keyed(payload[0]))
        case "$deque":
            return _Opened((tag, payload[1]), _indexed(payload[0]))
        case "$complex":
            return _Opened(tag, {0: (".real", payload[0]), 1: (".imag", payload[1])}, width)
        case "$scalar":
            return _Opened((tag, payload[0]), {0: ("", payload[1])}, _FORMATS.get(payload[0][1:], "d"))
        case "$array":
            dtype, shape, items = payload
            parts = _indexed(items, "" if len(shape) == 1 else ".flat")
            return _Opened((tag, dtype, shape), parts, _FORMATS.get(dtype[1:], "d"))
        case "$namedtuple" | "$dataclass" | "$model":
            parts = {
                (part, canonical(name)): (f".{plain(name)}", item)
                for part in ("fields", "extra", "attributes", "private")
                for name, item in entries(payload.get(part, {}))
            }
            return _Opened((tag, payload["type"]), parts)
    return None


def _indexed(items: list[Tree], prefix: str = "") -> dict[object, tuple[str, Tree]]:
    return {index: (f"{prefix}[{index}]", item) for index, item in enumerate(items)}


def _keyed(tree: Tree) -> dict[object, tuple[str, Tree]]:
    parts: dict[object, tuple[str, Tree]] = {}
    for position, (key, item) in enumerate(entries(tree)):
        identity = canonical(key)  # several NaNs can be keys of one dict
        parts[(identity, position) if identity in parts else identity] = (f"[{_show(key)}]", item)
    return parts


def _show(tree: Tree) -> str:
    if tree is _ABSENT:
        return "nothing"
    tag, payload = untag(tree)
    if tag == "$float":
        return str(payload)
    try:
        return json.dumps(plain(tree), ensure_ascii=False)
    except ValueError:  # an int with more digits than Python will print
        return canonical(tree).decode()


def _kind(tree: Tree) -> str:
    tag, payload = untag(tree)
    if tag in CLASS_TAGS:
        return str(payload["type"])
    if tag in ("$scalar", "$array"):
        return f"NumPy {tag[1:]} {payload[0]}"
    return tag[1:] if tag else type(tree).__name__


def _clip(old: str, new: str) -> tuple[str, str]:
    """Shortens both texts to the stretch around their first difference."""
    parting = (index for index, (a, b) in enumerate(zip(old, new, strict=False)) if a != b)
    shared = next(parting, min(len(old), len(new)))
    start = 0 if max(len(old), len(new)) <= _SHOWN else max(0, shared - 25)
    end = start + _SHOWN
    old, new = ("..." * (start > 0) + text[start:end] + "..." * (len(text) > end) for text in (old, new))
    return old, new
