"""Recording an exception, and rebuilding it in a resume or a replay."""

from contextlib import suppress
from typing import Any

import msgspec

from ledger.state.records import Raised
from ledger.tap import recorder as recorders
from ledger.text import storable
from ledger.values import Unstorable, classes, from_tree, to_tree

MAX_NESTING = 4
_OS_FIELDS = ("errno", "strerror", "filename")


def type_name(error: BaseException) -> str:
    return classes.name_of(type(error))


def _shortened(text: str, limit: int) -> str:
    """Credentials are removed before the text is cut, since half of one wouldn't be recognised."""
    if len(text) > limit and recorders.active is not None:
        text = recorders.active.secrets.scrub_text(text)
    return storable(text)[:limit]


def text_of(error: BaseException) -> str:
    try:
        return _shortened(str(error), 20_000)
    except Exception:
        return ""


def capture(error: BaseException, depth: int = 0) -> Raised:
    """The record of an exception, with its arguments and attributes. A value that can't be stored keeps its `repr`."""
    attributes = dict(vars(error))
    if isinstance(error, OSError):
        attributes |= {name: value for name in _OS_FIELDS if (value := getattr(error, name)) is not None}
    state: dict[str, Any] = {
        "args": [capture_value(value, depth) for value in error.args],
        "attributes": {name: capture_value(value, depth) for name, value in attributes.items()},
    }
    if error.__cause__ is not None and depth < MAX_NESTING:
        state["cause"] = capture_value(error.__cause__, depth)
    return Raised(type=type_name(error), text=text_of(error), state=state)


def capture_value(value: object, depth: int = 0) -> dict[str, Any]:
    if isinstance(value, BaseException) and depth < MAX_NESTING:
        return {"error": msgspec.to_builtins(capture(value, depth + 1))}
    if isinstance(value, bytes) and recorders.active is not None:  # they are stored in an encoding
        value = recorders.active.secrets.scrub(value)
    try:
        return {"value": to_tree(value)}
    except Unstorable:
        return {"repr": _shortened(repr(value), 500)}


class _Shown(str):
    """Stands in for an object that couldn't be stored."""

    def __repr__(self) -> str:
        return str(self)


def rebuild(raised: Raised) -> BaseException:
    """An exception with the recorded class, attributes and text, made without running the class's `__init__`."""
    kind = _find_class(raised.type)
    state = raised.state or {}
    arguments = tuple(map(rebuild_value, state.get("args", ())))
    attributes = {name: rebuild_value(value) for name, value in state.get("attributes", {}).items()}
    error = _instance(kind, arguments, attributes)
    if text_of(error) != raised.text:
        namespace = {"__str__": lambda _: raised.text, "__module__": kind.__module__}
        twin = type(kind.__name__, (kind,), {**namespace, "__qualname__": kind.__qualname__})
        error = _instance(twin, arguments, attributes)
    if "cause" in state:
        error.__cause__ = rebuild_value(state["cause"])
    return error


def _instance(kind: type[BaseException], arguments: tuple[Any, ...], attributes: dict[str, Any]) -> BaseException:
    try:
        builtin = kind.__module__ == "builtins"  # some keep their arguments in fields of their own
        error = kind(*arguments) if builtin else kind.__new__(kind)
    except Exception:
        error = Exception.__new__(type(kind.__name__, (Exception,), {"__module__": kind.__module__}))
    error.args = arguments
    for name, value in attributes.items():
        with suppress(Exception):
            setattr(error, name, value)
    return error


def rebuild_value(stored: dict[str, Any]) -> Any:
    if "error" in stored:
        return rebuild(msgspec.convert(stored["error"], Raised))
    return from_tree(stored["value"], classes=True) if "value" in stored else _Shown(stored.get("repr", ""))


def _find_class(name: str) -> type[BaseException]:
    """The recorded class, or a stand-in of the same name if this code has none."""
    found = classes.look_up(name)
    if found is not None and issubclass(found, BaseException):
        return found
    module, _, qualname = name.partition(":")
    return type(qualname.rpartition(".")[2], (Exception,), {"__module__": module, "__qualname__": qualname})
