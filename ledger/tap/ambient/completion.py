"""The order in which `as_completed`, `wait` and `imap_unordered` hand over results."""

from _thread import allocate_lock, start_new_thread
from collections import deque
from collections.abc import Iterator
from functools import partial
from types import GeneratorType
from typing import Any

from ledger.tap.ambient import items, original, tape, waits
from ledger.tap.frames import called_by_study, site
from ledger.tap.hooks import when_imported
from ledger.tap.position import MUTED, CurrentItem, Position, at, here
from ledger.tap.recorder import Recorder
from ledger.tap.wrappers import wraps


class _Futures(set[Any]):
    """A set that is walked oldest first. A plain one goes by address, which is another in each run."""

    def __iter__(self) -> Iterator[Any]:
        return iter(sorted(super().__iter__(), key=_age))

    def pop(self) -> Any:
        if not self:
            return super().pop()
        self.remove(oldest := min(super().__iter__(), key=_age))
        return oldest


def _age(future: Any) -> int:
    return getattr(future, "_sealtrail_age", 0)


def _listed(futures: Any) -> list[Any]:
    return sorted(futures, key=_age) if isinstance(futures, set | frozenset) else list(dict.fromkeys(futures))


def _all_done(futures: set[Any]) -> bool:
    return all(future.done() for future in futures)


def _in_original(recorder: Recorder, position: Position, name: str, futures: list[Any]) -> set[Any]:
    """The futures that the original's next wait there found done. One that found none doesn't count."""
    if (waits := position.tapes.get(key := f"original {name}")) is None:
        waits = position.tapes[key] = (each for each in original.tape(recorder, position, name) if each[1:])
    count, *indexes = next(waits, [0])
    return {futures[index] for index in indexes} if count == len(futures) else set()


def hand_over(
    recorder: Recorder, position: Position, result: Any, index: int, item: CurrentItem | None
) -> Iterator[Any]:
    """Yields the result of the input `index`. What the study does with it is named by that, and not by its turn."""
    outer, outer_item = position.handling, position.item
    position.item = item or CurrentItem(f"f{index}")
    position.handling = f"{outer}f{index}" if recorder.config.rules >= 2 else ""
    try:
        yield result
    finally:
        position.handling, position.item = outer, outer_item


class Reordering:
    """Passes on numbered results as recorded. Past the record they come as in the original, or else as they end."""

    def __init__(self, recorder: Recorder, position: Position) -> None:
        self._recorder, self.position = recorder, position
        self.early: dict[int, Any] = {}
        """The results that have come and aren't passed on yet."""
        self._expected = tape.NOTHING if position.quiet else tape.recorded(recorder, position, "completed")
        self.in_original = deque(() if position.quiet else original.tape(recorder, position, "completed"))

    def due(self) -> Iterator[tuple[int, Any]]:
        while self._expected in self.early:
            yield self.pass_on(self._expected)
            self._expected = tape.recorded(self._recorder, self.position, "completed")
        while self._expected is tape.NOTHING and self.early and not self.waits_for_original:
            yield self.pass_on(next(iter(self.in_original or self.early)))

    @property
    def waits_for_original(self) -> bool:
        """Whether results are held back for one that came before them in the original."""
        is_past_record = self._expected is tape.NOTHING
        return is_past_record and bool(self.early and self.in_original) and self.in_original[0] not in self.early

    def pass_on(self, number: int) -> tuple[int, Any]:
        if self.in_original and self.in_original.popleft() != number:
            self.in_original.clear()
        if self._expected is tape.NOTHING and not self.position.quiet:
            tape.keep(self._recorder, self.position, "completed", number)
        return number, self.early.pop(number)


def install(recorder: Recorder) -> None:
    when_imported("concurrent.futures._base", partial(_futures, recorder))
    when_imported("multiprocessing.pool", partial(_pool, recorder))
    when_imported("multiprocess.pool", partial(_pool, recorder))
    when_imported("asyncio.tasks", partial(_asyncio, recorder))


def _futures(recorder: Recorder, module: Any) -> None:
    as_completed, wait = module.as_completed, module.wait

    def await_end(future: Any) -> None:
        with future._condition:
            future._condition.wait_for(future.done)

    @wraps(as_completed)
    def in_recorded_order(fs: Any, timeout: float | None = None) -> Iterator[Any]:
        position = here()
        if position.quiet:
            yield from as_completed(fs, timeout)
            return
        name = f"completed {site()} {position.count('completed')}"
        left, timer = dict(enumerate(_listed(fs))), waits.start(timeout)
        total = len(left)
        while left and (index := tape.recorded(recorder, position, name)) in left:
            await_end(future := left.pop(index))
            yield from hand_over(recorder, position, future, index, items.of_future(future))
        if left and timer is not None and timer.recorded:
            timer.take_turn()
            raise TimeoutError(f"{len(left)} (of {total}) futures unfinished")
        indexes = {future: index for index, future in left.items()}
        rest = as_completed(list(indexes), timer.seconds if timer else timeout)
        expected = deque(left[index] for index in original.tape(recorder, position, name) if index in left)
        left.clear()
        ended: dict[Any, None] = {}  # done, and not yet handed over
        while indexes:
            try:
                while not ended:
                    with at(MUTED):
                        future = next(rest)
                    if future in indexes:
                        ended[future] = None
            except TimeoutError:
                if timer is not None:
                    timer.fell()
                raise
            if not (expected and original.comes(recorder, position, (future := expected.popleft()).done)):
                future = next(iter(ended))
            ended.pop(future, None)
            tape.keep(recorder, position, name, index := indexes.pop(future))
            yield from hand_over(recorder, position, future, index, items.of_future(future))

    @wraps(wait)
    def wait_as_recorded(fs: Any, timeout: float | None = None, return_when: str = module.ALL_COMPLETED) -> Any:
        if (position := here()).quiet:
            return wait(fs, timeout, return_when)
        futures, name = _listed(fs), f"waited {site()}"
        recorded = tape.recorded(recorder, position, name)

        def real(seconds: float | None) -> set[Any]:
            return wait(futures, seconds, return_when).done  # type: ignore[no-any-return]

        def fell(done: set[Any]) -> bool:
            if len(done) == len(futures) or (done and return_when == module.FIRST_COMPLETED):
                return False
            failed = (each for each in done if not each.cancelled() and each.exception() is not None)
            return not (return_when == module.FIRST_EXCEPTION and any(failed))

        done = waits.limited(timeout, real, partial(real, 0), (), fell)
        if done and return_when == module.FIRST_COMPLETED and recorder.config.reuses:
            first = _in_original(recorder, position, name, futures)
            if first and recorded is tape.NOTHING and original.comes(recorder, position, partial(_all_done, first)):
                done = first
        if recorded is tape.NOTHING:
            ended = [index for index, each in enumerate(futures) if each in done]
            tape.keep(recorder, position, name, [len(futures), *ended])
        elif recorded[0] == len(futures):
            done = {futures[index] for index in recorded[1:]}
            for future in done:
                await_end(future)
        return module.DoneAndNotDoneFutures(_Futures(done), _Futures(set(futures) - done))

    module.as_completed, module.wait = in_recorded_order, wait_as_recorded


def _pool(recorder: Recorder, module: Any) -> None:
    iterator = module.IMapUnorderedIterator
    create, deliver = iterator.__init__, iterator._set

    def create_with_order(self: Any, *args: Any) -> None:
        create(self, *args)
        self._order = Reordering(recorder, here().child("u", site(), 0))
        self._ordering, self._watched = allocate_lock(), False

    def deliver_in_order(self: Any, index: int, result: Any) -> None:
        with self._ordering:
            self._order.early[index] = result
            deliver_due(self)

    def deliver_due(self: Any) -> None:
        for index, result in self._order.due():
            deliver(self, index, result)
        if self._order.waits_for_original and not self._watched:
            self._watched = True
            start_new_thread(watch, (self, self._order, len(self._order.in_original)))

    def watch(self: Any, order: Reordering, left: int) -> None:
        """The pool's own thread brings the results, so it can't wait for the one that the original had next."""
        came = original.comes(recorder, order.position, lambda: len(order.in_original) < left)
        with self._ordering:
            self._watched = False
            if not came:
                order.in_original.clear()
            deliver_due(self)

    iterator.__init__, iterator._set = create_with_order, deliver_in_order


def _asyncio(recorder: Recorder, module: Any) -> None:
    as_completed, wait = module.as_completed, module._wait

    @wraps(as_completed)
    def started_in_order(fs: Any, **kwargs: Any) -> Any:
        """The original starts them from a set, whose order depends on their addresses."""
        if module.futures.isfuture(fs) or module.coroutines.iscoroutine(fs):
            return as_completed(fs, **kwargs)  # which raises
        results = as_completed([module.ensure_future(each) for each in _listed(fs)], **kwargs)
        return then_leave_item(results) if isinstance(results, GeneratorType) else results

    def then_leave_item(results: Iterator[Any]) -> Iterator[Any]:
        """Awaiting a result makes it the lane's item. What follows the loop belongs to none of them."""
        position = here()
        item = position.item
        try:
            yield from results
        finally:
            position.item = item

    async def wait_in_order(fs: Any, timeout: Any, return_when: str, loop: Any) -> Any:
        """Which futures a wait for the first finds done is a race, if threads complete them."""
        position, name, futures = here(), f"waited {site()}", _listed(fs)
        is_race = return_when == module.FIRST_COMPLETED and called_by_study("asyncio.tasks")
        done, _ = await wait(fs, timeout, return_when, loop)
        if is_race and done and not position.quiet and recorder.config.rules >= 2:
            recorded, first = tape.recorded(recorder, position, name), _in_original(recorder, position, name, futures)
            if recorded is not tape.NOTHING:
                first = {futures[index] for index in recorded[1:]} if recorded[0] == len(futures) else set()
            if left := {each for each in first if not each.done()}:
                with at(MUTED):
                    await wait(left, original.PATIENCE_S, module.ALL_COMPLETED, loop)
            if first and _all_done(first):
                done = first
            elif first:  # the study has gone another way
                position.tapes[f"original {name}"] = iter(())
            if recorded is tape.NOTHING:
                tape.keep(
                    recorder, position, name, [len(futures), *(n for n, each in enumerate(futures) if each in done)]
                )
        return _Futures(done), _Futures(set(futures) - done)

    module.as_completed, module._wait = started_in_order, wait_in_order
