"""Turning a stored value into something simple to show or add up. Unlike decoding, this may lose detail."""

from __future__ import annotations

import json
import math
from typing import Any

from ledger.values.decode import from_tree, nest
from ledger.values.tree import SHAPE_ERRORS, Tree, entries, listed, malformed, untag

_FLOATS = {"nan": "NaN", "inf": "Infinity", "-inf": "-Infinity"}
_MAX_DECIMAL_BITS = 14_000  # Python refuses to write over 4,300 digits


def plain(tree: Tree) -> Any:
    """Readable builtins that `json.dumps(allow_nan=False)` accepts.

    Collections become lists and instances dicts. An enum member shows its value if that is text, else its
    name. Keys become text; a dict whose keys would then collide becomes a list of pairs. An int too long
    for decimal becomes its hex text.
    """
    try:
        return _plain(tree)
    except SHAPE_ERRORS as error:
        raise malformed(error) from None


def number(tree: Tree) -> float | None:
    """The value of a bool, int, float, Decimal or real NumPy scalar. It may be NaN or infinite."""
    match untag(tree):
        case None, bool() | int() | float():
            return float(tree)
        case "$scalar", [str(dtype), item] if dtype[1:2] in ("b", "i", "u", "f"):
            return number(item)
        case "$decimal", _:
            decimal = from_tree(tree)
            return math.nan if decimal.is_nan() else float(decimal)
        case "$float" | "$int", _:
            value = from_tree(tree)
            try:
                return float(value)
            except OverflowError:
                return math.inf if value > 0 else -math.inf
    return None


def _plain(tree: Tree) -> Any:
    if type(tree) is list:
        return list(map(_plain, tree))
    if type(tree) is not dict:
        return tree
    tag, payload = untag(tree)
    match tag:
        case None:
            return {key: _plain(item) for key, item in tree.items()}
        case "$float":
            return _FLOATS[payload]
        case "$int":
            value = from_tree(tree)
            return value if value.bit_length() < _MAX_DECIMAL_BITS else hex(value)
        case "$str":
            return from_tree(tree)
        case "$bytes" | "$base64" | "$date" | "$decimal" | "$uuid":
            return str(payload)
        case "$tuple" | "$set" | "$frozenset" | "$counter" | "$bytearray":
            return _plain(payload)
        case "$datetime" | "$time" | "$deque" | "$defaultdict":
            return _plain(payload[0])
        case "$dict" | "$ordereddict":
            return _keyed(entries(tree))
        case "$enum":
            name, value = payload["fields"]["name"], payload["fields"]["value"]
            return _plain(value if name is None or type(value) is str else name)
        case "$namedtuple" | "$dataclass" | "$model":
            return _keyed(entries(payload["fields"]) + entries(payload.get("extra", {})))
        case "$scalar":
            dtype, item = payload
            return str(from_tree(tree)) if dtype[1:2] in ("m", "M") else _plain(item)
        case "$array":
            dtype, shape, items = payload
            return nest([_plain({"$scalar": [dtype, item]}) for item in listed(items)], shape)
    return str(from_tree(tree))


def _keyed(pairs: list[tuple[Tree, Tree]]) -> Any:
    readable = [[_plain(key), _plain(item)] for key, item in pairs]
    keyed = {key if type(key) is str else json.dumps(key, ensure_ascii=False): item for key, item in readable}
    return keyed if len(keyed) == len(readable) else readable
