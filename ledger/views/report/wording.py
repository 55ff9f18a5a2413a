"""Values in the forms that the page's script is given.

A user's names are never the keys of an object, so labels travel as lists of pairs.
"""

import json
import math
from bisect import bisect_left
from typing import Any, NamedTuple

import msgspec

from ledger.state import records as r
from ledger.values import plain
from ledger.views import tally
from ledger.views.rows import flat

Data = dict[str, Any]
AMOUNTS = ("calls", "input_tokens", "output_tokens", "seconds", "cost_usd")
_EXACT_IN_JAVASCRIPT = 2**53
_ONE_LINE_CHARS = 100
_to_json = json.JSONEncoder(ensure_ascii=False, allow_nan=False, separators=(",", ":")).encode


class Turn(NamedTuple):
    """One message, or any other text with a caption. A saved page stores equal turns once."""

    role: str
    text: str


def figure(value: Any) -> Any:
    """A number that JSON or JavaScript can't hold becomes text."""
    if type(value) is float and not math.isfinite(value):
        return json.dumps(value)
    return str(value) if type(value) is int and abs(value) > _EXACT_IN_JAVASCRIPT else value


def text_of(value: Any) -> str:
    """Text stays as it is. Any other plain value becomes JSON."""
    if isinstance(value, str):
        return value
    line = json.dumps(value, ensure_ascii=False)
    if len(line) <= _ONE_LINE_CHARS or not isinstance(value, dict):
        return line
    fields = (f"  {text_of([name])[1:-1]}: {json.dumps(each, ensure_ascii=False)}" for name, each in value.items())
    return "{\n" + ",\n".join(fields) + "\n}"


def shared_start(one: str, other: str) -> int:
    """How many characters two texts begin with in common."""
    return bisect_left(range(1, min(len(one), len(other)) + 1), True, key=lambda size: not other.startswith(one[:size]))


def label_value(tree: r.Tree) -> Any:
    return figure(flat(tree))


def label_pairs(trees: dict[str, r.Tree]) -> list[list[str]]:
    return [[name, text_of(plain(tree))] for name, tree in trees.items()]


def used(totals: r.Totals, uncaptured: bool) -> Data:
    return summed_use({"accounting": tally.amounts(totals), "lower_bounds": tally.lower_bounds(totals, uncaptured)})


def summed_use(figures: Data) -> Data:
    """From a summary, each amount as [figure, whether it is a lower bound]. A figure that isn't known is None."""
    actual, low = figures["accounting"]["actual"], figures["lower_bounds"] or ()
    return {name: [actual[name] or None, True] if name in low else [actual[name], False] for name in AMOUNTS}


def encode(value: Any) -> bytes:
    """Strict JSON in UTF-8, in which a lone surrogate is its escape."""
    try:
        return msgspec.json.encode(value)
    except UnicodeEncodeError:
        return _to_json(value).encode(errors="backslashreplace")
