"""Clocks and fresh ids, as the study's own code reads them.

The choice is made when the name is looked up: the study gets a recording function, and a library the real one.
That also covers `from time import time` and `default_factory=uuid4`.
"""

import datetime
import gc
import sys
import time
from collections.abc import Callable
from functools import partial
from typing import Any

from ledger.tap.ambient import tape, virtual
from ledger.tap.frames import STUDY, owner
from ledger.tap.hooks import when_imported
from ledger.tap.position import here

_STEADY = ("monotonic", "perf_counter")
_CPU = ("process_time", "thread_time")
_real_time, _real_monotonic = time.time, time.monotonic
_taped: dict[str, "_Taped"] = {}


class _Taped:
    """Like a builtin, it doesn't bind as a method, and it is pickled by name."""

    def __init__(self, name: str, function: Callable[..., Any]) -> None:
        self.__name__ = self.__qualname__ = name
        self._function = function
        _taped[name] = self

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self._function(*args, **kwargs)

    def __reduce__(self) -> tuple[Any, ...]:
        return _by_name, (self.__name__,)


def _by_name(name: str) -> _Taped:
    if name.startswith("uuid"):
        __import__("uuid")
    return _taped[name]


def _serve(module: Any, for_study: dict[str, Any], for_others: dict[str, Any]) -> None:
    """Takes the names out of the module, so that each lookup reaches its `__getattr__`."""
    public = getattr(module, "__all__", [name for name in vars(module) if not name.startswith("_")])
    others = {name: vars(module).pop(name) for name in for_study} | for_others
    missing = vars(module).get("__getattr__")

    def __getattr__(name: str) -> Any:
        if name in others:
            return (for_study if owner(sys._getframe(1)) == STUDY else others)[name]
        if missing is not None:
            return missing(name)
        raise AttributeError(f"module {module.__name__!r} has no attribute {name!r}")

    module.__getattr__, module.__all__ = __getattr__, public
    module.__dir__ = lambda: [*vars(module), *others]


def _skewed(clock: Callable[[], Any], scale: int) -> Callable[[], Any]:
    if scale == 1:
        return lambda: clock() + virtual.skew_s
    return lambda: clock() + int(virtual.skew_s * scale)


def steady(name: str, clock: Callable[[], Any]) -> Callable[[], Any]:
    """Where the record ends, the clock goes on from its last reading: it never jumps, nor runs backwards."""
    latest = offset = 0
    fresh = True

    def carried_on() -> Any:
        nonlocal fresh
        fresh = True
        return clock() + offset

    def read() -> Any:
        nonlocal latest, offset, fresh
        fresh = False
        value = tape.read(name, carried_on)
        if not fresh and value > latest:
            latest, offset = value, value - clock()
        return value

    return read


def _patch_time() -> None:
    for_study: dict[str, Any] = {}
    for_others: dict[str, Any] = {}
    for base in ("time", *_STEADY, *_CPU):
        for name, scale in ((base, 1), (f"{base}_ns", 10**9)):
            clock = getattr(time, name)
            if virtual.enabled and base not in _CPU:
                clock = for_others[name] = _Taped(f"library {name}", _skewed(clock, scale))
            for_study[name] = _Taped(name, partial(tape.read, name, clock) if base == "time" else steady(name, clock))
    now, localtime = for_study["time"], time.localtime
    for name in ("localtime", "gmtime", "ctime"):
        convert = getattr(time, name)
        for_study[name] = _Taped(name, lambda at=None, convert=convert: convert(now() if at is None else at))
    strftime, asctime = time.strftime, time.asctime
    for_study["strftime"] = _Taped("strftime", lambda format, *at: strftime(format, *(at or [localtime(now())])))
    for_study["asctime"] = _Taped("asctime", lambda *at: asctime(*(at or [localtime(now())])))
    _serve(time, for_study, for_others)
    when_imported("timeit", lambda module: _serve(module, {"default_timer": for_study["perf_counter"]}, {}))


class _Now:
    """Sits in the dict of a date type, in place of one of its class methods."""

    def __init__(self, original: Any, build: Callable[..., Any]) -> None:
        self._original, self._build = original, build

    def __get__(self, instance: object, kind: type) -> Any:
        if owner(sys._getframe(1)) == STUDY and not here().quiet:
            return partial(self._build, kind)
        return self._original.__get__(instance, kind)


def _timestamp() -> float:
    return tape.read("datetime", _real_time)


def _now(kind: Any, tz: Any = None) -> Any:
    return kind.fromtimestamp(_timestamp(), tz)


def _utcnow(kind: Any) -> Any:
    return _now(kind, datetime.UTC).replace(tzinfo=None)


def _today(kind: Any) -> Any:
    return kind.fromtimestamp(_timestamp())


def _patch_datetime() -> None:
    import ctypes

    methods: list[tuple[Any, str, Any]] = [
        (datetime.datetime, "now", _now),
        (datetime.datetime, "utcnow", _utcnow),
        (datetime.date, "today", _today),
    ]
    for kind, name, build in methods:
        namespace = gc.get_referents(vars(kind))[0]
        namespace[name] = _Now(namespace[name], build)
        ctypes.pythonapi.PyType_Modified(ctypes.py_object(kind))


def _patch_uuid(uuid: Any) -> None:
    def taped(name: str, make: Callable[..., Any]) -> _Taped:
        return _Taped(name, lambda *args: uuid.UUID(tape.read(name, lambda: make(*args).hex)))

    names = [name for name in ("uuid1", "uuid4", "uuid6", "uuid7") if hasattr(uuid, name)]
    _serve(uuid, {name: taped(name, getattr(uuid, name)) for name in names}, {})


def _patch_loop(base_events: Any) -> None:
    read = steady("loop.time", virtual.now)

    def loop_time(loop: Any) -> Any:
        return read() if owner(sys._getframe(1)) == STUDY else virtual.now()

    base_events.BaseEventLoop.time = loop_time


def _condition_clock() -> float:
    return _real_monotonic() if here().muted else virtual.now()


def install() -> None:
    _patch_time()
    _patch_datetime()
    when_imported("uuid", _patch_uuid)
    when_imported("asyncio.base_events", _patch_loop)
    if virtual.enabled:  # a skipped wait ends a wait for a condition, and no other
        when_imported("threading", lambda module: setattr(module, "_time", _condition_clock))
        when_imported("queue", lambda module: setattr(module, "time", _real_monotonic))
