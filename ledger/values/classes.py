"""Naming a class in a tree, finding it again, and making an instance without running its constructor."""

from __future__ import annotations

import enum
import importlib
import sys
import weakref
from typing import Any

from seals.errors import Unusable

_HEAP_TYPE = 1 << 9  # Py_TPFLAGS_HEAPTYPE: the class isn't one of the interpreter's own
_stored: weakref.WeakValueDictionary[str, type] = weakref.WeakValueDictionary()


def class_tag(cls: type) -> str | None:
    """The tag under which this class's instances are stored, if they can be."""
    if issubclass(cls, enum.Enum):
        return "$enum"
    if issubclass(cls, tuple):
        return "$namedtuple" if hasattr(cls, "_fields") else None
    pydantic = sys.modules.get("pydantic.main")
    if pydantic and issubclass(cls, pydantic.BaseModel) and hasattr(cls, "__pydantic_fields_set__"):
        return "$model"
    # A builtin base, such as dict or Exception, holds state that no field shows.
    if hasattr(cls, "__dataclass_fields__") and all(base.__flags__ & _HEAP_TYPE for base in cls.__mro__[:-1]):
        return "$dataclass"
    return None


def remember(cls: type) -> str:
    """Returns the name to store for a class, and notes it, so that `find` works even if it can't be imported."""
    # `Reply[Answer]` exists only once some code has subscripted it, which a replay may skip.
    cls = getattr(cls, "__pydantic_generic_metadata__", {}).get("origin") or cls
    name = name_of(cls)
    if _stored.get(name) is not cls:
        _stored[name] = cls
    return name


def name_of(cls: type) -> str:
    """As "module:qualname". A script's class has the same name in a child that multiprocessing spawned."""
    module = "__main__" if cls.__module__ == "__mp_main__" else cls.__module__
    return f"{module}:{cls.__qualname__}"


def look_up(name: str) -> type | None:
    """The class that `name_of` gave this name. Its module is imported if need be."""
    return _stored.get(name) or _in_module(name) or _newest_alive(name) or _imported(name)


def find(name: str, tag: str) -> type:
    """The class of a stored value, which must still be of the kind that `tag` says."""
    cls = look_up(name)
    if cls is None or class_tag(cls) != tag:
        raise Unusable(
            f"The ledger holds a value of the {tag[1:]} class {name!r}, and this code has no such class. "
            "Define it at the top level of that module, or record again with `ledger run --new`."
        )
    return cls


def rebuild(cls: Any, tag: str, parts: dict[str, Any]) -> Any:
    """An instance from its decoded parts. No validator, `__init__` or `__post_init__` runs."""
    fields = parts["fields"]
    if tag == "$enum":
        members = cls.__members__
        return members[fields["name"]] if fields["name"] in members else cls(fields["value"])
    if tag == "$namedtuple":
        if set(fields) != set(cls._fields):
            raise ValueError(f"its fields were {', '.join(fields)}")
        return tuple.__new__(cls, [fields[name] for name in cls._fields])
    instance = object.__new__(cls)
    state = fields | parts.get("attributes", {})
    if tag == "$model":
        state = {
            "__dict__": state,
            "__pydantic_fields_set__": set(parts["set"]),
        }
        for part in ("extra", "private"):
            if getattr(cls, slot := f"__pydantic_{part}__") is not None:  # a RootModel has no such slot
                state[slot] = parts.get(part)
    for name, value in state.items():
        object.__setattr__(instance, name, value)
    return instance


def _in_module(name: str) -> type | None:
    module, _, qualname = name.partition(":")
    found: object = sys.modules.get(module)
    for part in qualname.split("."):
        found = getattr(found, part, None)
    return found if isinstance(found, type) else None


def _newest_alive(name: str) -> type | None:
    """Searches all living classes, for one that was defined in a function or is bound to another name.

    Python lists subclasses oldest first, so the last match is the newest definition.
    """
    qualname = name.partition(":")[2]
    found: type | None = None
    cls: type
    classes: list[type] = [object]
    seen = set()
    for base in classes:
        for cls in type.__subclasses__(base):
            if id(cls) not in seen:
                seen.add(id(cls))
                classes.append(cls)
                if cls.__qualname__ == qualname and name_of(cls) == name:
                    found = cls
    return found


def _imported(name: str) -> type | None:
    try:
        importlib.import_module(name.partition(":")[0])
    except Exception:  # a module may fail in any way as it runs
        return None
    return _in_module(name) or _newest_alive(name)
