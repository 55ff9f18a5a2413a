"""From a tree back to the Python value."""

from __future__ import annotations

import binascii
import collections
import math
import re
from typing import Any

from ledger.values.classes import find, rebuild
from ledger.values.tree import (
    CLASS_TAGS,
    FACTORIES,
    SHAPE_ERRORS,
    Instance,
    Tree,
    entries,
    listed,
    malformed,
    untag,
)
from seals.errors import Unusable

_ATOMS = frozenset({str, int, float, bool, type(None)})
_NUMPY_ITEMS = frozenset({str, bytes, int, float, bool, complex})
_FLOATS = {"nan": math.nan, "inf": math.inf, "-inf": -math.inf}
_DTYPE = r"[<>|](?:[biufcSU]\d{1,8}|[mM]8(?:\[\w+\])?|O)|T"

_Classes = dict[tuple[str, str], type] | None
"""A cache of the classes that one tree names, by name and tag. It is None when classes must not be looked up."""


def from_tree(tree: Tree, *, classes: bool = False) -> Any:
    """The value that a tree stands for. Raises Unusable if the tree is malformed.

    By default nothing that the tree names is imported or run: an instance of a class comes back as an
    `Instance`, and NumPy data as builtins if NumPy isn't installed. `classes=True` is for the study's own
    process: it finds each class, importing its module if need be.
    """
    try:
        return _value(tree, {} if classes else None)
    except SHAPE_ERRORS as error:
        raise malformed(error) from None


def nest(flat: list[Any], shape: list[int]) -> Any:
    """An array's items as nested lists."""
    _check_shape(flat, shape)
    if not flat:
        return []
    for size in reversed(shape):
        flat = [flat[start : start + size] for start in range(0, len(flat), size)]
    return flat[0]


def _check_shape(flat: list[Any], shape: list[int]) -> None:
    if len(listed(shape)) > 64 or min(shape, default=0) < 0 or math.prod(map(int, shape)) != len(flat):
        raise ValueError("an array's shape doesn't fit its items")


def _value(tree: Tree, classes: _Classes) -> Any:
    if type(tree) in _ATOMS:
        return tree
    if type(tree) is list:
        return _items(tree, classes)
    tag, payload = untag(tree)
    match tag:
        case None:
            return {key: _value(item, classes) for key, item in tree.items()}
        case "$tuple":
            return tuple(_items(payload, classes))
        case "$set":
            return set(_items(payload, classes))
        case "$frozenset":
            return frozenset(_items(payload, classes))
        case "$dict":
            return _dict(tree, classes)
        case "$ordereddict":
            return collections.OrderedDict(_dict(tree, classes))
        case "$counter":
            return collections.Counter(_dict(payload, classes))
        case "$defaultdict":
            items, factory = payload
            return collections.defaultdict(FACTORIES[factory] if factory else None, _dict(items, classes))
        case "$deque":
            items, maxlen = payload
            return collections.deque(_items(items, classes), maxlen)
        case "$scalar":
            dtype, item = payload
            return _numpy(dtype, None, [_value(item, classes)], own=classes is not None)
        case "$array":
            dtype, shape, items = payload
            return _numpy(dtype, listed(shape), _items(items, classes), own=classes is not None)
    return _instance(tree, classes) if tag in CLASS_TAGS else _leaf(tag, payload)


def _items(trees: Tree, classes: _Classes) -> list[Any]:
    return [_value(tree, classes) for tree in listed(trees)]


def _dict(tree: Tree, classes: _Classes) -> dict[Any, Any]:
    return {_value(key, classes): _value(item, classes) for key, item in entries(tree)}


def _leaf(tag: str, payload: Any) -> Any:
    match tag, payload:
        case "$float", str():
            return _FLOATS[payload]
        case "$int", str():
            return int(payload, 16)
        case "$str", list():
            return "".join(chr(part) if type(part) is int else part for part in payload)
        case "$bytes", str():
            return payload.encode()
        case "$base64", str():
            return binascii.a2b_base64(payload, strict_mode=True)
        case "$bytearray", {"$bytes": _} | {"$base64": _}:
            return bytearray(_value(payload, None))
        case "$complex", [_, _]:
            return complex(*_items(payload, None))
        case "$range", [_, _, _]:
            return range(*_items(payload, None))
        case "$date" | "$datetime" | "$time" | "$timedelta", _:
            return _temporal(tag, payload)
        case "$decimal", str():
            from decimal import Decimal

            return Decimal(payload)
        case "$fraction", [int() | {"$int": _}, int() | {"$int": _}]:
            from fractions import Fraction

            return Fraction(*_items(payload, None))
        case "$uuid", str():
            from uuid import UUID

            return UUID(payload)
        case "$path", ["Path" | "PurePosixPath" | "PureWindowsPath" as kind, text]:
            import pathlib

            return getattr(pathlib, kind)(_value(text, None))
    raise ValueError(f"unknown or misshapen tag {tag}")


def _temporal(tag: str, payload: Any) -> Any:
    import datetime

    if tag == "$date":
        return datetime.date.fromisoformat(payload)
    if tag == "$timedelta":
        days, seconds, microseconds = payload
        return datetime.timedelta(days, seconds, microseconds)
    text, fold, zone = payload
    moment: Any = (datetime.time if tag == "$time" else datetime.datetime).fromisoformat(text)
    if zone is None:
        return moment.replace(fold=fold)
    if "name" in zone:
        return moment.replace(fold=fold, tzinfo=datetime.timezone(moment.utcoffset(), zone["name"]))
    import zoneinfo

    try:
        return moment.replace(fold=fold, tzinfo=zoneinfo.ZoneInfo(zone["key"]))
    except (zoneinfo.ZoneInfoNotFoundError, OSError):  # this machine lacks the zone: keep the instant
        return moment.replace(fold=fold)


def _numpy(dtype: str, shape: list[int] | None, flat: list[Any], *, own: bool) -> Any:
    if not re.fullmatch(_DTYPE, dtype):
        raise ValueError(f"unknown dtype {dtype}")
    try:
        import numpy
    except ImportError:
        return nest(flat, shape or [])
    _check_shape(flat, shape or [])
    if dtype not in ("|O", "T") and any(type(item) not in _NUMPY_ITEMS for item in flat):
        raise ValueError(f"an item doesn't fit the dtype {dtype}")
    if dtype == "|O" or (not own and _mostly_padding(dtype, flat)):
        array = numpy.fromiter(flat, object, len(flat))
    elif dtype[1:2] in ("m", "M"):
        array = numpy.array(flat, "int64").astype(dtype)
    else:
        array = numpy.array(flat, dtype)
    return array[0] if shape is None else array.reshape(shape)


def _mostly_padding(dtype: str, flat: list[Any]) -> bool:
    """Whether a string array would be mostly padding.

    Every string takes the dtype's full width, so a few stored bytes could otherwise ask for gigabytes of memory.
    """
    if dtype[1:2] not in ("S", "U"):
        return False
    width = int(dtype[2:]) or max(map(len, flat), default=0)
    return width * max(len(flat), 1) > 4096 + 256 * (len(flat) + sum(map(len, flat)))


def _instance(tree: Tree, classes: _Classes) -> Any:
    ((tag, payload),) = tree.items()
    name = payload["type"]
    if ":" not in name or type(name) is not str:
        raise ValueError("a class has no name")
    parts = {"fields": _dict(payload["fields"], classes)}
    for part in ("attributes", "extra", "private"):
        if part in payload:
            parts[part] = _dict(payload[part], classes)
    if classes is None:
        return Instance(name, parts["fields"] | parts.get("extra", {}) | parts.get("attributes", {}), tree)
    if (name, tag) not in classes:
        classes[name, tag] = find(name, tag)
    try:
        return rebuild(classes[name, tag], tag, payload | parts)
    except (AttributeError, ValueError) as error:
        raise Unusable(
            f"The recorded value no longer fits the class {name!r}: {error}. "
            "Put the class back as it was, or record again with `ledger run --new`."
        ) from None
