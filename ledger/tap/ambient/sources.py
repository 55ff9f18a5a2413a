"""Putting a taped function in a module, for the study and for libraries, while plumbing keeps the original.

The choice is made when the name is looked up. That also covers `from time import time` and `default_factory=uuid4`.
"""

import sys
from collections.abc import Callable, Iterable
from functools import partial
from importlib import import_module
from types import FrameType
from typing import Any

from ledger.tap.ambient import readers
from ledger.tap.frames import OURS, STUDY

Read = Callable[..., Any]
"""Takes the frame that calls, whether the study looked the function up, and then the function's own arguments."""

_taped: dict[tuple[str, str, bool | None], "Taped"] = {}


class Taped:
    """Like a builtin, it doesn't bind as a method, and it is pickled by name."""

    def __init__(self, module: Any, name: str, original: Any, read: Read, *, own: bool | None) -> None:
        self.__module__, self.__doc__, self.__wrapped__ = module.__name__, original.__doc__, original
        self.__name__ = self.__qualname__ = name
        self._read, self._own = read, own
        _taped[module.__name__, name, own] = self

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._read(sys._getframe(1), self._own, *args, **kwargs)

    def __reduce__(self) -> tuple[Any, ...]:
        return _by_name, (self.__module__, self.__name__, self._own)

    def __repr__(self) -> str:
        return repr(self.__wrapped__)


class Method:
    """A taped class method, such as `datetime.now`. It compares and pickles as the original does."""

    __slots__ = ("__wrapped__", "_own", "_read")

    def __init__(self, original: Any, read: Read, *, own: bool) -> None:
        self.__wrapped__, self._read, self._own = original, read, own

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._read(sys._getframe(1), self._own, *args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.__wrapped__, name)

    def __eq__(self, other: object) -> bool:
        return bool(self.__wrapped__ == getattr(other, "__wrapped__", other))

    def __hash__(self) -> int:
        return hash(self.__wrapped__)

    def __reduce__(self) -> tuple[Any, ...]:
        return _method_by_name, (self.__self__, self.__name__, self._own)


def _method_by_name(kind: type, name: str, own: bool) -> Any:
    for base in kind.__mro__:
        if name in vars(base):
            found = vars(base)[name]
            return found.bind(kind, own=own) if hasattr(found, "bind") else getattr(kind, name)
    raise AttributeError(name)


def untaped(module: Any, name: str, function: Callable[[], Any]) -> Taped:
    """A stand-in for one of the module's functions, which records nothing."""
    return Taped(module, name, getattr(module, name), lambda frame, own: function(), own=None)


def _by_name(module: str, name: str, own: bool | None) -> Any:
    imported = import_module(module)
    return _taped.get((module, name, own)) or getattr(imported, name)


def serve(module: Any, reads: dict[str, Read], for_plumbing: dict[str, Any] | None = None) -> None:
    """Takes the names out of the module, so that each lookup reaches its `__getattr__`.

    The module's own functions must not use those names.
    """
    public = getattr(module, "__all__", [name for name in vars(module) if not name.startswith("_")])
    originals = {name: vars(module).pop(name) for name in reads}
    plumbing = originals | (for_plumbing or {})
    study, libraries = (
        {name: Taped(module, name, originals[name], read, own=own) for name, read in reads.items()}
        for own in (True, False)
    )
    missing = vars(module).get("__getattr__")
    settled: dict[object, tuple[object, dict[str, Any]]] = {}
    """By name, the globals of each module of plumbing and what it gets. An HTTP stack asks six times a call."""

    def __getattr__(name: str) -> Any:
        if name in originals:
            frame = sys._getframe(1)
            asker, choice = settled.get(frame.f_globals.get("__name__"), (None, plumbing))
            return (choice if asker is frame.f_globals else _choose(frame))[name]
        if missing is not None:
            return missing(name)
        raise AttributeError(f"module {module.__name__!r} has no attribute {name!r}")

    def _choose(frame: FrameType) -> dict[str, Any]:
        reader = readers.of(frame)
        if not reader.plumbing:
            return study if reader.owner == STUDY else libraries
        # time_machine rewrites the builtins in place, and crashes on anything else.
        # Its compiled part looks them up while it is being imported.
        asker = str(frame.f_globals.get("__name__"))
        choice = originals if asker.startswith(("time_machine", "importlib._", "_frozen_importlib")) else plumbing
        if reader.owner != OURS:
            settled[asker] = frame.f_globals, choice
        return choice

    module.__getattr__, module.__all__ = __getattr__, public
    module.__dir__ = lambda: [*vars(module), *originals]


def defer_to(module: Any, names: Iterable[str], patcher: Any) -> None:
    """freezegun replaces a function wherever it finds it, and doesn't recognise the study's own copies."""

    def read(name: str, taped: Read, frame: FrameType, own: bool, /, *args: Any, **kwargs: Any) -> Any:
        fake = vars(module).get(name)
        if getattr(fake, "__globals__", None) is vars(patcher):
            return fake(*args, **kwargs)
        return taped(frame, own, *args, **kwargs)

    for name in names:
        function = _taped[module.__name__, name, True]
        function._read = partial(read, name, function._read)
