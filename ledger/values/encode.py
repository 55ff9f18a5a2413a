"""From a Python value to its tree. Types are matched exactly, so a subclass never passes for its base."""

from __future__ import annotations

import binascii
import functools
import math
import re
import sys
from collections.abc import Callable, Iterable
from typing import Any

from ledger.values.classes import class_tag, remember
from ledger.values.tree import FACTORIES, MAX_DEPTH, Instance, Tree, Unstorable, canonical

_SURROGATE = re.compile("([\ud800-\udfff])")
_BASES = (str, bytes, int, float, dict, list, tuple, set, frozenset)


class _Refused(Exception):
    """Raised at a value that can't be stored.

    Each enclosing container adds its key as this passes through, so that storable values pay nothing for the path.
    """

    def __init__(self, what: str, advice: str) -> None:
        self.what = what
        self.advice = advice
        self.steps: list[str] = []


def to_tree(value: object) -> Tree:
    """The value as strict JSON, sharing no mutable part with it. Raises Unstorable."""
    try:
        return _tree(value, [])
    except _Refused as refused:
        steps = refused.steps[::-1]
        where = "".join(steps if len(steps) <= 8 else [*steps[:8], "..."])
        place = f" (at value{where})" if where else ""
        raise Unstorable(f"A ledger can't store {refused.what}{place}. {refused.advice}") from None


def _tree(value: Any, parents: list[int]) -> Tree:
    kind: type = type(value)
    if kind is str:
        return value if value.isascii() else _text(value)
    if kind is float:
        return value if math.isfinite(value) else {"$float": repr(value)}
    if kind is int:
        return value if -(2**63) <= value < 2**63 else {"$int": hex(value)}
    if kind is bool or value is None:
        return value
    parents.append(id(value))
    if len(parents) > MAX_DEPTH:
        if len(set(parents)) < len(parents):
            raise _Refused("a value that contains itself", "Break the cycle, or store a name in its place.")
        raise _Refused(f"a value nested more than {MAX_DEPTH} deep", "Flatten it.")
    tree = _writer(kind)(value, parents)
    parents.pop()
    return tree


def _text(text: str) -> Tree:
    parts = _SURROGATE.split(text)
    if len(parts) == 1:
        return text
    return {"$str": [ord(part) if index % 2 else part for index, part in enumerate(parts) if part]}


def _bytes(data: bytes | bytearray) -> Tree:
    try:
        return {"$bytes": data.decode()}
    except UnicodeDecodeError:
        return {"$base64": binascii.b2a_base64(data, newline=False).decode()}


def _items(items: Iterable[Any], parents: list[int]) -> list[Tree]:
    trees = []
    try:
        for item in items:
            trees.append(_tree(item, parents))
    except _Refused as refused:
        refused.steps.append(f"[{len(trees)}]")
        raise
    return trees


def _pairs(mapping: dict[Any, Any], parents: list[int], step: str = "[{!r:.40}]") -> list[list[Tree]]:
    pairs = []
    for key, value in mapping.items():
        try:
            pairs.append([_tree(key, parents), _tree(value, parents)])
        except _Refused as refused:
            refused.steps.append(step.format(key))
            raise
    return pairs


def _as_dict(pairs: list[list[Tree]]) -> Tree:
    if all(type(key) is str and not key.startswith("$") for key, _ in pairs):
        return dict(pairs)
    return {"$dict": pairs}


def _moment(value: Any) -> list[Tree]:
    zoneinfo = sys.modules.get("zoneinfo")
    zone = None
    if zoneinfo and isinstance(value.tzinfo, zoneinfo.ZoneInfo) and value.tzinfo.key:
        zone = {"key": value.tzinfo.key}
    elif (offset := value.utcoffset()) is not None:
        from datetime import timezone

        if (name := value.tzname()) not in (None, timezone(offset).tzname(None)):
            zone = {"name": name}
    return [value.isoformat(), value.fold, zone]


def _defaultdict(value: Any, parents: list[int]) -> Tree:
    factory = next((name for name, kind in FACTORIES.items() if kind is value.default_factory), None)
    return {"$defaultdict": [_as_dict(_pairs(value, parents)), factory]}


def _numpy(value: Any, parents: list[int]) -> Tree:
    dtype = value.dtype
    if dtype.kind not in "biufcmMOSUT" or dtype.char in "gG":
        raise _Refused(
            f"NumPy data of dtype {dtype}", "Convert it with `.astype(float)`, or store each field by itself."
        )
    name = "T" if dtype.kind == "T" else dtype.str
    flat = value.ravel()
    items = _items((flat.astype("int64") if dtype.kind in "mM" else flat).tolist(), parents)
    if isinstance(value, sys.modules["numpy"].generic):
        return {"$scalar": [name, items[0]]}
    return {"$array": [name, list(value.shape), items]}


def _instance(tag: str, value: Any, parents: list[int]) -> Tree:
    payload = {"type": remember(type(value))}
    for part, named in _parts(tag, value).items():
        payload[part] = _as_dict(_pairs(named, parents, ".{}"))
    if tag == "$model":
        return {tag: {**payload, "set": sorted(value.__pydantic_fields_set__)}}
    return {tag: payload}


def _parts(tag: str, value: Any) -> dict[str, dict[str, Any]]:
    cls = type(value)
    if tag == "$enum":
        return {"fields": {"name": value._name_, "value": value._value_}}
    if tag == "$namedtuple":
        return {"fields": dict(zip(cls._fields, value, strict=True))}
    state = getattr(value, "__dict__", {})
    if tag == "$dataclass":
        names = [field.name for field in sys.modules["dataclasses"].fields(value)]
        parts = {"fields": {name: getattr(value, name) for name in names if hasattr(value, name)}}
    else:
        parts = {"fields": {name: state[name] for name in cls.model_fields if name in state}}
        optional = {"extra": value.__pydantic_extra__, "private": value.__pydantic_private__}
        parts |= {part: named for part, named in optional.items() if named is not None}
    attributes = {
        name: item
        for name, item in state.items()
        if name not in parts["fields"]
        and not name.startswith("__")
        and not isinstance(getattr(cls, name, None), functools.cached_property)
    }
    return {**parts, "attributes": attributes} if attributes else parts


_Writer = Callable[[Any, list[int]], Tree]

# By name, so that no module is imported for a type that the study never uses.
_WRITERS: dict[str, _Writer] = {
    "builtins.list": _items,
    "builtins.dict": lambda v, p: _as_dict(_pairs(v, p)),
    "builtins.tuple": lambda v, p: {"$tuple": _items(v, p)},
    "builtins.set": lambda v, p: {"$set": sorted(_items(v, p), key=canonical)},
    "builtins.frozenset": lambda v, p: {"$frozenset": sorted(_items(v, p), key=canonical)},
    "builtins.bytes": lambda v, p: _bytes(v),
    "builtins.bytearray": lambda v, p: {"$bytearray": _bytes(v)},
    "builtins.complex": lambda v, p: {"$complex": _items((v.real, v.imag), p)},
    "builtins.range": lambda v, p: {"$range": _items((v.start, v.stop, v.step), p)},
    "collections.Counter": lambda v, p: {"$counter": _as_dict(_pairs(v, p))},
    "collections.OrderedDict": lambda v, p: {"$ordereddict": _pairs(v, p)},
    "collections.defaultdict": _defaultdict,
    "collections.deque": lambda v, p: {"$deque": [_items(v, p), v.maxlen]},
    "datetime.date": lambda v, p: {"$date": v.isoformat()},
    "datetime.datetime": lambda v, p: {"$datetime": _moment(v)},
    "datetime.time": lambda v, p: {"$time": _moment(v)},
    "datetime.timedelta": lambda v, p: {"$timedelta": [v.days, v.seconds, v.microseconds]},
    "decimal.Decimal": lambda v, p: {"$decimal": str(v)},
    "fractions.Fraction": lambda v, p: {"$fraction": _items((v.numerator, v.denominator), p)},
    "numpy.ndarray": _numpy,
    "pathlib.PosixPath": lambda v, p: {"$path": ["Path", _text(str(v))]},
    "pathlib.PurePosixPath": lambda v, p: {"$path": ["PurePosixPath", _text(str(v))]},
    "pathlib.PureWindowsPath": lambda v, p: {"$path": ["PureWindowsPath", _text(str(v))]},
    "uuid.UUID": lambda v, p: {"$uuid": str(v)},
}


@functools.lru_cache(maxsize=512)
def _writer(kind: type) -> _Writer:
    package = kind.__module__.partition(".")[0]
    if writer := _WRITERS.get(f"{package}.{kind.__qualname__}"):
        return writer
    if kind is Instance:
        return lambda value, parents: value._tree
    if package == "numpy" and issubclass(kind, sys.modules["numpy"].generic):
        return _numpy
    if tag := class_tag(kind):
        return functools.partial(_instance, tag)
    name = kind.__qualname__ if package == "builtins" else f"{kind.__module__}.{kind.__qualname__}"
    raise _Refused(f"a value of type {name}", _advice(kind))


def _advice(kind: type) -> str:
    for base in _BASES:
        if issubclass(kind, base):
            return f"Convert it with `{base.__name__}(...)`."
    for method in ("to_pydatetime", "tolist", "to_dict"):
        if hasattr(kind, method):
            return f"Convert it with `.{method}()`."
    if hasattr(kind, "__next__"):
        return "Collect it with `list(...)`."
    return "Use plain data (numbers, text, lists, dicts), a dataclass, a pydantic model or a NumPy array."
