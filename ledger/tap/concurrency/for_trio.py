"""trio, and anyio on trio: each task gets a lane, and sleeps and deadlines are fed back."""

import random
from math import inf
from typing import Any

from ledger.tap import loops
from ledger.tap import position as positions
from ledger.tap.ambient import clocks, sources, waits
from ledger.tap.frames import site
from ledger.tap.recorder import Recorder
from ledger.tap.wrappers import wraps


class _InOrder(random.Random):
    """trio runs its ready tasks in a random order. With this generator, it runs them as they became ready."""

    def random(self) -> float:
        return 0.0


def patch(recorder: Recorder, trio: Any) -> None:
    core = trio._core._run
    core._r = _InOrder(0)
    _lanes(recorder, core.Runner)
    _sleeps(recorder, trio)
    _deadlines(recorder, trio, core.Deadlines)
    sources.serve(trio, {"current_time": clocks.Clock(recorder, "trio.current_time", trio.current_time).read_if_own})


def _lanes(recorder: Recorder, runner: Any) -> None:
    spawn = runner.spawn_impl

    @wraps(spawn)
    def spawn_in_lane(*args: Any, **kwargs: Any) -> Any:
        task = spawn(*args, **kwargs)
        if not kwargs.get("system_task"):
            task.context.run(positions.variable.set, positions.here().child("a", site(), recorder.link.last_seen))
        return task

    runner.spawn_impl = spawn_in_lane


def _sleeps(recorder: Recorder, trio: Any) -> None:
    sleep_until, now = trio.sleep_until, trio.current_time

    @wraps(sleep_until)
    async def sleep_as_recorded(deadline: float) -> None:
        loop = loops.of_trio()
        timer = waits.start(max(deadline - now(), 1e-9), sleep=True) if deadline < inf else None
        if timer is not None and timer.recorded:
            await loops.await_callback(loop, lambda wake: timer.take_turn_on(loop, wake))
            timer.skip()
            return
        with positions.at(positions.MUTED):
            await sleep_until(deadline)
        if timer is not None:
            await loops.await_callback(loop, lambda wake: timer.fell_on(loop, lambda: wake(None), in_turn=True))

    trio.sleep_until = trio._timeouts.sleep_until = sleep_as_recorded


def _deadlines(recorder: Recorder, trio: Any, deadlines: Any) -> None:
    enter, leave, expire, now = (
        trio.CancelScope.__enter__,
        trio.CancelScope.__exit__,
        deadlines.expire,
        trio.current_time,
    )
    running: dict[Any, tuple[waits.Timer, Any]] = {}
    """The open scopes that have a deadline, each with its timer and its loop."""

    @wraps(enter)
    def enter_timed(scope: Any) -> Any:
        entered = enter(scope)
        if scope.deadline == inf or (timer := waits.start(max(scope.deadline - now(), 1e-9))) is None:
            return entered
        running[scope] = timer, (loop := loops.of_trio())

        def fall(_: object) -> None:
            if running.pop(scope, None):
                timer.skip()
                scope.deadline = now()

        if timer.recorded:
            scope.deadline = now() + waits.NEVER_S
            timer.take_turn_on(loop, fall)
        elif recorder.config.replay:
            scope.deadline = now() + timer.seconds
        return entered

    @wraps(leave)
    def leave_timed(scope: Any, *error: Any) -> Any:
        running.pop(scope, None)
        return leave(scope, *error)

    @wraps(expire)
    def expire_and_record(self: Any, time: float) -> Any:
        if running and self.next_deadline() <= time:
            for scope, (timer, loop) in list(running.items()):
                if loop is loops.of_trio() and scope.deadline <= time:
                    del running[scope]
                    timer.fell_on(loop, lambda: None, in_turn=False)
        return expire(self, time)

    trio.CancelScope.__enter__, trio.CancelScope.__exit__ = enter_timed, leave_timed
    deadlines.expire = expire_and_record
