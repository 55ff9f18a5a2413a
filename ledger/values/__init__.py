"""Python values as strict JSON, exactly, with no pickle. This is a stored format: add tags, never change one.

A value's *tree* is the value itself for None, bools, int64s, finite floats, Unicode text, lists, and dicts
whose keys are text that doesn't start with `$`. Anything else is an object with one key, its tag.
Below, T is any tree, D the tree of a dict, and CLASS is "module:qualname".

    $float        "nan" | "inf" | "-inf"        $int        "0x…" | "-0x…", beyond int64
    $str          [text | surrogate's code, …]  $bytes      the text, if they are UTF-8
    $base64       any other bytes               $bytearray  the tree of its bytes
    $tuple        [T, …]                        $deque      [[T, …], maxlen]
    $set          [T, …], sorted by `canonical` $frozenset  as $set
    $dict         [[key T, T], …]               $ordereddict  as $dict, and the order counts
    $counter      D                             $defaultdict  [D, builtin factory's name | null]
    $date         ISO 8601                      $timedelta  [days, seconds, microseconds]
    $datetime     [ISO 8601, fold, ZONE]        $time       as $datetime
    $decimal      its text                      $uuid       its text
    $complex      [real T, imaginary T]         $fraction   [numerator T, denominator T]
    $path         ["Path" | "PurePosixPath" | "PureWindowsPath", text T]
    $range        [start T, stop T, step T]
    $scalar       [NumPy dtype, T]              $array      [NumPy dtype, shape, [T, …] in C order]
    $enum         {type: CLASS, fields: {name, value}}
    $namedtuple   {type: CLASS, fields: D}
    $dataclass    {type: CLASS, fields: D, attributes?: D}
    $model        {type: CLASS, fields: D, attributes?: D, extra?: D, private?: D, set: [name, …]}

ZONE is null, {"key": IANA name} or {"name": a fixed offset's own name}. NumPy times are counts of their
dtype's unit. `attributes` are an instance's other attributes, such as those set by `__post_init__`.

Not kept: a NaN's sign and payload, an array's memory layout, that two references were one object, a
defaultdict's factory unless it is a builtin type, a generic model's parameters, and the class of a time zone
other than ZoneInfo (it becomes its fixed offset). Outside the study's own process, a string array that is almost
all padding comes back with the dtype `object`.
"""

from __future__ import annotations

from typing import Any

import msgspec

from ledger.values.decode import from_tree
from ledger.values.display import number, plain
from ledger.values.encode import to_tree
from ledger.values.tree import MAX_DEPTH, Instance, Tree, Unstorable, canonical, malformed

__all__ = [
    "MAX_DEPTH",
    "Instance",
    "Tree",
    "Unstorable",
    "canonical",
    "dumps",
    "from_tree",
    "loads",
    "number",
    "plain",
    "to_tree",
]

_encode = msgspec.json.Encoder().encode
_decode = msgspec.json.Decoder().decode
_DOLLAR = ord("$")  # bytes are searched for an int several times faster than for bytes


def dumps(value: object) -> bytes:
    """The value's tree as compact JSON, on one line."""
    if _json_types_only((value,), MAX_DEPTH):
        try:
            data = _encode(value)
        except UnicodeEncodeError:  # a lone surrogate, which needs its tag
            pass
        else:
            if _DOLLAR not in data or b'"$' not in data:
                return data
    return _encode(to_tree(value))


def loads(data: bytes, *, classes: bool = False) -> Any:
    """The value that `dumps` wrote. See `from_tree` for `classes`."""
    try:
        tree = _decode(data)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise malformed(error) from None
    if _DOLLAR not in data or b'"$' not in data:
        return tree
    return from_tree(tree, classes=classes)


def _json_types_only(items: Any, room: int) -> bool:
    """Whether the value is made of JSON's own types, and no subclass of them.

    A JSON encoder would silently turn a tuple, a NaN, an enum or a subclass into something else.
    """
    if room < 0:
        return False
    for item in items:
        kind = type(item)
        if kind is str:
            continue
        if kind is int:
            if not -0x8000_0000_0000_0000 <= item <= 0x7FFF_FFFF_FFFF_FFFF:
                return False
        elif kind is dict:
            for key in item:
                if type(key) is not str:
                    return False
            if not _json_types_only(item.values(), room - 1):
                return False
        elif kind is float:
            if item - item != 0.0:
                return False
        elif kind is list:
            if not _json_types_only(item, room - 1):
                return False
        elif kind is not bool and item is not None:
            return False
    return True
