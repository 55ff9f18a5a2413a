"""Time limits on another process, and alarms. One that fell in the run falls again, and one that didn't, doesn't.

What such a limit cuts short isn't recorded, so a replay gives it half its time: enough to get as far as a hang,
and too little to finish on a faster machine.
"""

import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from operator import not_
from typing import Any

from ledger.tap.ambient import readers, tape, waits
from ledger.tap.frames import OURS, owner
from ledger.tap.hooks import when_imported
from ledger.tap.position import MUTED, Position, at, here
from ledger.tap.recorder import Recorder
from ledger.tap.turns import end_turn
from ledger.tap.wrappers import replace, wraps

MAX_HEAD_START_S = 5.0
PATIENCE_S = 60.0
"""Added in a replay to a limit that didn't fall, since another machine may be much slower."""
_CUT, _ENDED = "_sealtrail_cut", "_sealtrail_ended"


def _limited(recorder: Recorder, timeout: Any, wait: Callable[[Any], Any], fall: Callable[[], Any], **how: Any) -> Any:
    """As `waits.limited`. The standard library's own waits are left alone."""
    end_turn()
    if not timeout or readers.is_plumbing(_asker()):
        return wait(timeout)
    if recorder.config.replay:
        return waits.limited(timeout, lambda seconds: wait((seconds or 0) + PATIENCE_S), fall, **how)
    return waits.limited(timeout, wait, fall, **how)


def _asker() -> Any:
    frame = sys._getframe(2)
    while frame.f_back is not None and (owner(frame) == OURS or frame.f_globals.get("__name__") == "subprocess"):
        frame = frame.f_back
    return frame


def _head_start(wait: Callable[[float], Any], timeout: float, raised: Any = ()) -> None:
    with at(MUTED), suppress(raised):
        wait(min(timeout / 2, MAX_HEAD_START_S))


def _patch_process(recorder: Recorder, module: Any) -> None:
    process = module.BaseProcess
    join, is_alive = process.join, process.is_alive

    @wraps(join)
    def timed_join(self: Any, timeout: float | None = None) -> None:
        def fall() -> None:
            _head_start(partial(join, self), timeout or 0)
            vars(self)[_CUT] = True

        vars(self).pop(_CUT, None)
        _limited(recorder, timeout, partial(join, self), fall, has_fallen=lambda _: is_alive(self))

    @wraps(is_alive)
    def is_alive_as_recorded(self: Any) -> Any:
        return vars(self).pop(_CUT, False) or is_alive(self)

    process.join, process.is_alive = timed_join, is_alive_as_recorded


def _patch_queue(recorder: Recorder, module: Any) -> None:
    get = module.Queue.get

    def empty() -> None:
        raise module.Empty

    @wraps(get)
    def timed_get(self: Any, block: bool = True, timeout: float | None = None) -> Any:
        return _limited(recorder, timeout if block else None, partial(get, self, block), empty, raised=module.Empty)

    module.Queue.get = timed_get


def _patch_pipe(recorder: Recorder, module: Any) -> None:
    poll = module._ConnectionBase.poll

    @wraps(poll)
    def timed_poll(self: Any, timeout: float | None = 0.0) -> Any:
        return _limited(recorder, timeout, partial(poll, self), lambda: False, has_fallen=not_)

    module._ConnectionBase.poll = timed_poll


def _taped_output(outputs: tuple[Any, Any]) -> tuple[Any, ...]:
    """How much a program had written when it was cut short is a matter of timing."""
    texts = tape.read("cut output", lambda: [_as_text(each) for each in outputs])
    return tuple(each and (each[1].encode("latin-1") if each[0] else each[1]) for each in texts)


def _as_text(output: Any) -> Any:
    is_bytes = isinstance(output, bytes)
    return None if output is None else [is_bytes, output.decode("latin-1") if is_bytes else output]


def _patch_subprocess(recorder: Recorder, module: Any) -> None:
    wait, communicate, expired = module.Popen.wait, module.Popen.communicate, module.TimeoutExpired

    def timed(self: Any, timeout: Any, operation: Callable[[Any], Any]) -> Any:
        def fall() -> None:
            _head_start(operation, timeout, expired)
            raise expired(self.args, timeout)

        result = _limited(recorder, timeout, operation, fall, raised=expired)
        if (position := here()).lane and not position.quiet and not vars(self).get(_ENDED):
            vars(self)[_ENDED] = True
            waits.in_turn(recorder, position)  # what its thread does next may depend on which program ended first
        return result

    @wraps(wait)
    def timed_wait(self: Any, timeout: float | None = None) -> Any:
        return timed(self, timeout, partial(wait, self))

    @wraps(communicate)
    def timed_communicate(self: Any, input: Any = None, timeout: float | None = None) -> Any:
        try:
            outputs = timed(self, timeout, partial(communicate, self, input))
        except expired as error:
            vars(self)[_CUT] = True
            error.output, error.stderr = _taped_output((error.output, error.stderr))
            raise
        return _taped_output(outputs) if _CUT in vars(self) and self.returncode < 0 else outputs

    module.Popen.wait, module.Popen.communicate = timed_wait, timed_communicate


class _Alarm:
    """Python doesn't tell when an alarm rings. It has rung if nothing is left of it when it is next set."""

    def __init__(self, recorder: Recorder, signal: Any) -> None:
        self._recorder, self._set, self._left = recorder, signal.setitimer, signal.getitimer
        self._real: int = signal.ITIMER_REAL
        self._unrecorded: Position | None = None
        """Where the running alarm was set, if the record doesn't say how it ends."""
        recorder.buffers.append(partial(self._note_end, called_off=False))

    def _note_end(self, *, called_off: bool) -> None:
        if (position := self._unrecorded) is not None and ((rang := not self._left(self._real)[0]) or called_off):
            self._unrecorded = None
            tape.keep(self._recorder, position, "alarm", rang)

    def _begin(self, seconds: float) -> float:
        """How long the real alarm is to take."""
        self._note_end(called_off=True)
        waits.alarm_is_set = seconds > 0
        if not seconds > 0 or (position := here()).quiet:
            return seconds
        rang = tape.recorded(self._recorder, position, "alarm")
        if rang is tape.NOTHING:
            self._unrecorded = position
        elif rang:
            return seconds / 2
        return seconds + PATIENCE_S if rang is False else seconds

    def setitimer(self, original: Callable[..., Any], which: int, seconds: float, interval: float = 0.0, /) -> Any:
        return original(which, self._begin(seconds) if which == self._real and not interval else seconds, interval)

    def alarm(self, original: Callable[[int], int], seconds: int, /) -> int:
        real_s = self._begin(seconds)
        left = original(seconds)
        if real_s != seconds:
            self._set(self._real, real_s)
        return left


def _patch_signal(recorder: Recorder, signal: Any) -> None:
    alarm = _Alarm(recorder, signal)
    replace(signal, "alarm", alarm.alarm)
    replace(signal, "setitimer", alarm.setitimer)


def install(recorder: Recorder) -> None:
    if recorder.config.rules < 2:  # such a revision has no record of these limits
        return
    for package in ("multiprocessing", "multiprocess"):
        when_imported(f"{package}.process", partial(_patch_process, recorder))
        when_imported(f"{package}.queues", partial(_patch_queue, recorder))
        when_imported(f"{package}.connection", partial(_patch_pipe, recorder))
    when_imported("subprocess", partial(_patch_subprocess, recorder))
    when_imported("signal", partial(_patch_signal, recorder))
