"""Waiting for the runner without blocking the other tasks of the thread, under asyncio, trio or gevent.

The link needs only a few of an asyncio loop's methods. For trio and gevent, a stand-in offers those.
"""

import sys
from collections.abc import Callable
from time import monotonic
from typing import Any

from ledger.tap.position import MUTED, at

Callback = Callable[[Any], None]


def of_asyncio() -> Any:
    module = sys.modules.get("_asyncio")
    return module and module._get_running_loop()


class TrioLoop:
    def __init__(self, trio: Any, token: Any) -> None:
        self.trio, self.token = trio, token
        self.call_soon = self.call_soon_threadsafe = token.run_sync_soon

    @property
    def _ready(self) -> bool:
        return bool(self.trio.lowlevel.current_statistics().tasks_runnable)


_trio_loops: dict[int, TrioLoop] = {}


def of_trio() -> TrioLoop | None:
    if (trio := sys.modules.get("trio")) is None:
        return None
    try:
        token = trio.lowlevel.current_trio_token()
    except (RuntimeError, AttributeError):  # it isn't running, or is still being imported
        return None
    return _trio_loops.get(id(token)) or _trio_loops.setdefault(id(token), TrioLoop(trio, token))


def running() -> Any:
    """The event loop that runs in this thread, or None."""
    return of_asyncio() or of_trio()


async def await_callback(loop: Any, start: Callable[[Callback], None]) -> Any:
    """Calls `start` with a callback, and gives the value that the loop later passes to it."""
    if isinstance(loop, GeventLoop):
        return loop.wait_for_callback(start)
    if isinstance(loop, TrioLoop):
        values, called = [], loop.trio.Event()

        def wake(value: Any) -> None:
            values.append(value)
            called.set()

        start(wake)
        await called.wait()
        return values[0]
    future = loop.create_future()
    start(lambda value: future.done() or future.set_result(value))
    return await future


async def real_sleep(seconds: float) -> None:
    """A loop's own clock jumps when a replay skips a wait."""
    end = monotonic() + seconds
    while (left := end - monotonic()) > 0:
        await sys.modules["trio" if of_asyncio() is None else "asyncio"].sleep(left)


def is_cancellation(error: BaseException) -> bool:
    asyncio, trio = sys.modules.get("asyncio"), sys.modules.get("trio")
    return isinstance(error, (getattr(asyncio, "CancelledError", ()), getattr(trio, "Cancelled", ())))


class GeventLoop:
    def __init__(self, hub: Any) -> None:
        self._hub = hub
        self.call_soon, self.call_soon_threadsafe = hub.loop.run_callback, hub.loop.run_callback_threadsafe

    @property
    def _ready(self) -> bool:
        return bool(self._hub.loop._callbacks)

    def wait_for_callback(self, start: Callable[[Callback], None]) -> Any:
        """The other greenlets run meanwhile, so the coroutine that waits here never suspends."""
        result, alive = sys.modules["gevent.event"].AsyncResult(), self._hub.loop.async_()
        alive.start(lambda: None)  # a hub with nothing to watch gives up
        try:
            start(result.set)
            return result.get()
        finally:
            alive.close()


def of_gevent() -> GeventLoop | None:
    """This thread's hub, if a call to a server would let the other greenlets run."""
    monkey = sys.modules.get("gevent.monkey")
    if monkey is None or not monkey.is_module_patched("socket") or running() is not None:
        return None
    with at(MUTED):
        __import__("gevent.event")
        gevent = sys.modules["gevent"]
        if (hub := gevent.get_hub()) is gevent.getcurrent():
            return None
    if not hasattr(hub, "_sealtrail_loop"):
        hub._sealtrail_loop = GeventLoop(hub)
    return hub._sealtrail_loop  # type: ignore[no-any-return]
