"""What every reader and writer of value trees shares: tags, canonical bytes and inert instances."""

from __future__ import annotations

from typing import Any, TypeAlias

import msgspec

from seals.errors import Unusable

Tree: TypeAlias = Any

MAX_DEPTH = 100
"""How many containers a stored value may have one inside another."""

CLASS_TAGS = frozenset({"$enum", "$namedtuple", "$dataclass", "$model"})
FACTORIES = {kind.__name__: kind for kind in (bool, dict, float, int, list, set, str, tuple)}

SHAPE_ERRORS = (ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, ValueError)
"""What taking a tree apart raises when it isn't shaped as its tags say."""

_encode = msgspec.json.Encoder().encode
_encode_sorted = msgspec.json.Encoder(order="sorted").encode
_MOST_KEYS_FOR_MSGSPEC = 2000  # its sort is quadratic on keys that are nearly in order


class Unstorable(Unusable, TypeError):
    """A value that a ledger can't hold exactly."""


def malformed(cause: object) -> Unusable:
    return Unusable(
        f"A stored value can't be read ({str(cause)[:200]!r}). Run `ledger verify`; "
        "if the ledger is intact, a newer sealtrail wrote it, so upgrade."
    )


def untag(tree: Tree) -> tuple[str | None, Any]:
    """A tree's tag and what it holds, or None and the tree itself."""
    if type(tree) is dict and len(tree) == 1:
        ((key, payload),) = tree.items()
        if key.startswith("$"):
            return key, payload
    return None, tree


def entries(tree: Tree) -> list[tuple[Tree, Tree]]:
    """The key and value trees in the tree of a dict."""
    tag, payload = untag(tree)
    if tag is None:
        return list(payload.items())
    if tag not in ("$dict", "$ordereddict"):
        raise ValueError(f"{tag} where a dict belongs")
    return [(key, value) for key, value in listed(payload)]


def listed(payload: Any) -> list[Any]:
    if type(payload) is not list:
        raise ValueError(f"{type(payload).__name__} where a list belongs")
    return payload


def canonical(tree: Tree) -> bytes:
    """Bytes that are equal when two values are the same in type and content, whatever their dicts' order.

    NaN equals NaN. 1, 1.0 and True differ, as do 0.0 and -0.0, and Decimal("1.0") and Decimal("1.00").
    """
    try:
        data = _encode(tree)
        if data.count(b'":') > _MOST_KEYS_FOR_MSGSPEC or data.find(b'{"$dict":') >= 0:
            return _encode(_in_order(tree))
        return _encode_sorted(tree)
    except SHAPE_ERRORS as error:
        raise malformed(error) from None


def _in_order(tree: Tree) -> Tree:
    if type(tree) in (list, tuple):
        return list(map(_in_order, tree))
    if type(tree) is not dict:
        return tree
    inner = {key: _in_order(tree[key]) for key in sorted(tree)}
    tag, pairs = untag(inner)
    if tag == "$dict":
        pairs.sort(key=_encode)
    return inner


class Instance:
    """A recorded enum member, namedtuple, dataclass or pydantic model, read without its class.

    `.type` is "module:qualname". Fields are attributes, and also items, which reaches one that is itself
    named "type": `block["type"]`.
    """

    __slots__ = ("_fields", "_tree", "type")

    def __init__(self, type: str, fields: dict[str, Any], tree: Tree) -> None:
        self.type = type
        self._fields = fields
        self._tree = tree

    def __getattr__(self, name: str) -> Any:
        if name in Instance.__slots__:  # not filled yet, as while being copied
            raise AttributeError(name)
        try:
            return self._fields[name]
        except KeyError:
            raise AttributeError(f"the recorded {self.type} has no field {name!r}") from None

    def __getitem__(self, name: str) -> Any:
        return self._fields[name]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Instance) and canonical(self._tree) == canonical(other._tree)

    def __hash__(self) -> int:
        return hash(canonical(self._tree))

    def __repr__(self) -> str:
        fields = ", ".join(f"{name}={value!r}" for name, value in self._fields.items())
        return f"{self.type.partition(':')[2]}({fields})"
