"""Clocks. Each reading is recorded and fed back. Past the record's end, a clock goes on from its last reading.

In a resume, code that signs or checks an expiry always reads the real time, and code that paces requests does so
once a request has gone out. Each still uses up its recorded reading, so that no later one shifts.
"""

import _socket
import datetime
import gc
import sys
import time
from collections.abc import Callable
from functools import partial
from types import FrameType
from typing import Any

from ledger.tap.ambient import polling, readers, sources, sqlite_clock, tape, virtual
from ledger.tap.frames import STUDY, owner
from ledger.tap.hooks import when_audited, when_imported
from ledger.tap.position import here
from ledger.tap.recorder import Recorder

_STEADY = ("monotonic", "perf_counter")
_CPU = ("process_time", "thread_time")
_real_monotonic = time.monotonic
_gone_live = False


class Clock:
    """`real` gives today's reading. A `wall` clock tells the date, so a resume goes on with the real one."""

    def __init__(self, recorder: Recorder, name: str, real: Callable[[], Any], *, wall: bool = False) -> None:
        self._recorder, self._name, self._real, self._wall = recorder, name, real, wall
        self._history, self._resuming = recorder.config.history, recorder.config.history and not recorder.config.replay
        self._latest = self._offset = 0
        # Reused calls take no processor time, and an event loop schedules its own timers by its clock.
        self._lead_scale = 0 if name.startswith((*_CPU, "loop")) else 10**9 if name.endswith("_ns") else 1

    def read(self, frame: FrameType, own: bool) -> Any:
        """`own`: the study looked the clock up, so the reading goes on the study's own tape."""
        reader = readers.of(frame) if own else readers.find(frame)
        if reader is None:
            return self._real() + self._offset
        site, position = "" if own else reader.site, here()
        if position.quiet or self._recorder.config.rules < 2:
            return self._read(reader, site, own)
        wait, again = polling.look(position, frame, self._name + site)
        if again:
            site = f"{site}#{wait.number}"
            if self._recorder.config.replay and not reader.paces:
                left = tape.by_site(self._recorder, position).get(f"{self._name} {site}")
                if not left and wait.stands_still():
                    return wait.value
        wait.value = self._read(reader, site, own)
        return wait.value

    def _read(self, reader: readers.Reader, site: str, own: bool) -> Any:
        ahead = (
            here().lead.seconds * self._lead_scale if not site and not reader.signs else 0
        )  # on the study's own tape
        ahead = int(ahead) if self._lead_scale != 1 else ahead
        if not self._history:
            return tape.read(self._name, (lambda: self._real() + ahead) if ahead else self._real, site)
        fresh: list[Any] = []
        value = tape.read(self._name, lambda: self._carry_on(fresh) + ahead, site)
        if fresh:
            return value
        if value > self._latest and not (self._wall and self._resuming):
            self._latest, self._offset = value, value - ahead - self._real()
        if self._resuming and ((reader.signs and self._wall) or (reader.paces and _gone_live)):
            return self._carry_on(fresh)
        return value

    def read_if_own(self, frame: FrameType, own: bool) -> Any:
        """For an event loop's clock, from which libraries compute the deadlines that they give back to it."""
        return self.read(frame, own) if own else self._real()

    def _carry_on(self, fresh: list[Any]) -> Any:
        if not self._latest and not self._wall and not (position := here()).quiet:
            # Start a second before the recorded clock did, so that a recorded reading that follows is no step back.
            tapes = tape.by_site(self._recorder, position).items()
            if firsts := [values[0] for name, values in tapes if values and name.startswith(f"{self._name} ")]:
                self._offset = min(firsts) - (10**9 if self._name.endswith("_ns") else 1) - self._real()
        fresh.append(value := self._real() + self._offset)
        self._latest = max(self._latest, value)
        return value


def _skewed(clock: Callable[[], Any], scale: int) -> Callable[[], Any]:
    if scale == 1:
        return lambda: clock() + virtual.skew_s
    return lambda: clock() + int(virtual.skew_s * scale)


def _patch_time(recorder: Recorder) -> None:
    reads: dict[str, sources.Read] = {}
    for_plumbing: dict[str, Any] = {}
    for base in ("time", *_STEADY, *_CPU):
        for name, scale in ((base, 1), (f"{base}_ns", 10**9)):
            real = getattr(time, name)
            if virtual.enabled and base not in _CPU:
                real = _skewed(real, scale)
                for_plumbing[name] = sources.untaped(time, name, real)
            reads[name] = Clock(recorder, name, real, wall=base == "time").read
    now, localtime, strftime, asctime = reads["time"], time.localtime, time.strftime, time.asctime

    def converted(convert: Any, frame: FrameType, own: bool, seconds: float | None = None, /) -> Any:
        return convert(now(frame, own) if seconds is None else seconds)

    reads |= {name: partial(converted, getattr(time, name)) for name in ("localtime", "gmtime", "ctime")}
    reads["strftime"] = lambda frame, own, form, /, *at: strftime(form, *(at or [localtime(now(frame, own))]))
    reads["asctime"] = lambda frame, own, /, *at: asctime(*(at or [localtime(now(frame, own))]))
    sources.serve(time, reads, for_plumbing)
    when_imported("freezegun.api", lambda module: sources.defer_to(time, reads, module))
    when_imported("timeit", lambda module: sources.serve(module, {"default_timer": reads["perf_counter"]}))


class _Now:
    """Sits in the dict of a date type, in place of one of its class methods."""

    def __init__(self, original: Any, method: sources.Read) -> None:
        self._original, self._method = original, method

    def __get__(self, instance: object, kind: type) -> Any:
        if (reader := readers.of(sys._getframe(1))).plumbing:
            return self._original.__get__(instance, kind)
        return self.bind(kind, own=reader.owner == STUDY)

    def bind(self, kind: type, *, own: bool) -> sources.Method:
        return sources.Method(self._original.__get__(None, kind), partial(self._method, kind), own=own)


def _patch_datetime(clock: Clock) -> None:
    import ctypes

    def now(kind: Any, frame: FrameType, own: bool, /, tz: Any = None) -> Any:
        return kind.fromtimestamp(clock.read(frame, own), tz)

    def utcnow(kind: Any, frame: FrameType, own: bool, /) -> Any:
        return now(kind, frame, own, datetime.UTC).replace(tzinfo=None)

    def today(kind: Any, frame: FrameType, own: bool, /) -> Any:
        return kind.fromtimestamp(clock.read(frame, own))

    methods: list[tuple[type, sources.Read]] = [
        (datetime.datetime, now),
        (datetime.datetime, utcnow),
        (datetime.date, today),
    ]
    for kind, method in methods:
        namespace = gc.get_referents(vars(kind))[0]
        namespace[method.__name__] = _Now(namespace[method.__name__], method)
        ctypes.pythonapi.PyType_Modified(ctypes.py_object(kind))


def _patch_loop(clock: Clock, base_events: Any) -> None:
    def loop_time(self: Any) -> Any:
        frame = sys._getframe(1)
        return clock.read(frame, True) if owner(frame) == STUDY else virtual.now()

    base_events.BaseEventLoop.time = loop_time


def _patch_elapsed(module: Any) -> None:
    """An HTTP stack's own clock isn't taped. What it measured is, when somebody asks a response for it."""
    before = vars(module.Response).get("elapsed")

    def get(response: Any) -> Any:
        elapsed = before.fget(response) if before else vars(response).get("elapsed", datetime.timedelta())
        if (reader := readers.find(sys._getframe(1))) is None:
            return elapsed
        microseconds = tape.read("elapsed", lambda: elapsed // datetime.timedelta.resolution, reader.site)
        return datetime.timedelta(microseconds=microseconds)

    def put(response: Any, elapsed: Any) -> None:
        if spared_s := here().lead.last_s:
            elapsed += datetime.timedelta(seconds=spared_s)
        if before:
            before.fset(response, elapsed)
        else:
            vars(response)["elapsed"] = elapsed

    module.Response.elapsed = property(get, put)


def _condition_clock() -> float:
    return _real_monotonic() if here().muted else virtual.now()


def _note_connection(sock: Any, address: Any) -> None:
    global _gone_live
    _gone_live = _gone_live or sock.family != _socket.AF_UNIX


def install(recorder: Recorder) -> None:
    _patch_datetime(Clock(recorder, "datetime", _skewed(time.time, 1), wall=True))
    in_sqlite = Clock(recorder, "sqlite", _skewed(time.time, 1), wall=True)
    when_imported("sqlite3.dbapi2", partial(sqlite_clock.patch, in_sqlite.read))
    _patch_time(recorder)
    when_imported("asyncio.base_events", partial(_patch_loop, Clock(recorder, "loop.time", virtual.now)))
    for stack in ("httpx", "httpx2", "requests"):
        when_imported(stack, _patch_elapsed)
    if virtual.enabled:  # a skipped wait ends a wait for a condition, and no other
        when_imported("threading", lambda module: setattr(module, "_time", _condition_clock))
        when_imported("queue", lambda module: setattr(module, "time", _real_monotonic))
    elif recorder.config.history:
        when_audited("socket.connect", _note_connection)
