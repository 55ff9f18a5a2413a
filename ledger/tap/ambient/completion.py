"""The order in which `as_completed` and `imap_unordered` hand over results."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from ledger.tap.ambient import tape
from ledger.tap.frames import site
from ledger.tap.hooks import when_imported, wraps
from ledger.tap.place import here
from ledger.tap.recorder import Recorder


def install(recorder: Recorder) -> None:
    when_imported("concurrent.futures._base", partial(_futures, recorder))
    when_imported("multiprocessing.pool", partial(_pool, recorder))
    when_imported("asyncio.tasks", _asyncio)


def _futures(recorder: Recorder, module: Any) -> None:
    as_completed = module.as_completed

    @wraps(as_completed)
    def in_recorded_order(fs: Any, timeout: float | None = None) -> Iterator[Any]:
        place = here()
        if place.quiet:
            yield from as_completed(fs, timeout)
            return
        name = f"completed {site()} {place.count('completed')}"
        left = dict(enumerate(dict.fromkeys(fs)))
        while left and (index := tape.recorded(recorder, place, name)) in left:
            future = left.pop(index)
            with future._condition:
                future._condition.wait_for(future.done)
            yield future
        indexes = {future: index for index, future in left.items()}
        left.clear()
        for future in as_completed(list(indexes), timeout):
            tape.keep(recorder, place, name, indexes.pop(future))
            yield future

    module.as_completed = in_recorded_order


def _pool(recorder: Recorder, module: Any) -> None:
    iterator = module.IMapUnorderedIterator
    create, deliver = iterator.__init__, iterator._set

    def create_with_order(self: Any, *args: Any) -> None:
        create(self, *args)
        self._place, self._early = here().child("u", site(), 0), {}
        self._expected = tape.NOTHING if self._place.quiet else tape.recorded(recorder, self._place, "completed")

    def deliver_in_order(self: Any, index: int, result: Any) -> None:
        self._early[index] = result
        while self._expected in self._early:
            deliver(self, self._expected, self._early.pop(self._expected))
            self._expected = tape.recorded(recorder, self._place, "completed")
        if self._expected is tape.NOTHING:
            for index in list(self._early):
                if not self._place.quiet:
                    tape.keep(recorder, self._place, "completed", index)
                deliver(self, index, self._early.pop(index))

    iterator.__init__, iterator._set = create_with_order, deliver_in_order


def _asyncio(module: Any) -> None:
    as_completed = module.as_completed

    @wraps(as_completed)
    def started_in_order(fs: Any, **kwargs: Any) -> Any:
        """The original starts them from a set, whose order depends on their addresses."""
        if module.futures.isfuture(fs) or module.coroutines.iscoroutine(fs):
            return as_completed(fs, **kwargs)  # which raises
        return as_completed([module.ensure_future(each) for each in dict.fromkeys(fs)], **kwargs)

    module.as_completed = started_in_order
