"""`ledger.action` and `ledger.recall`: effects that happen once, and the memory of them."""

import functools
import inspect
from collections.abc import Callable
from types import CodeType
from typing import Any, TypeVar, overload

import msgspec
from blake3 import blake3

from ledger.exceptions import Rejected
from ledger.state import records as r
from ledger.tap import errors
from ledger.tap import recorder as recorders
from ledger.tap.ambient import console
from ledger.tap.owners import owning
from ledger.tap.position import Position, at, here
from ledger.tap.recorder import Recorder, stamp
from ledger.tap.round_trip import Answer, RoundTrip, drive
from ledger.tap.stopwatch import ACTIONS, RECALL
from ledger.tap.study.tasks import label_trees
from ledger.values import canonical, dumps, from_tree, loads, to_tree
from ledger.wire.messages import Recall
from ledger.wire.replies import RecalledAction, Refused
from seals.errors import Unusable

F = TypeVar("F", bound=Callable[..., Any])


class Recalled(msgspec.Struct, frozen=True):
    """An accepted action: its arguments by name, its result, its task's labels, and its intent's seq."""

    args: dict[str, Any]
    result: Any
    task: dict[str, Any]
    seq: int


_unrecorded: dict[str, list[RecalledAction]] = {}
_unrecorded_keys: dict[tuple[str, str], bytes] = {}
"""Outside `ledger run`, memory and keys last as long as the process, so that the script computes the same."""


def _digest_of_code(function: Callable[..., Any]) -> str:
    """Comments and line numbers don't count. Nor do the globals and the other functions that it uses."""

    def outline(value: Any) -> Any:
        if isinstance(value, CodeType):
            return value.co_code, value.co_names, value.co_exceptiontable, [outline(each) for each in value.co_consts]
        return sorted(map(repr, value)) if isinstance(value, frozenset) else value

    if (code := getattr(inspect.unwrap(function), "__code__", None)) is None:
        raise Unusable(f"reuse=True needs a function written in Python, and {function!r} is none. Wrap it in one.")
    return blake3(repr(outline(code)).encode(errors="backslashreplace")).hexdigest(16)


class _Action:
    def __init__(self, function: Callable[..., Any], check: Any, key: Any, reuse: bool) -> None:
        self._function, self._check, self._key = function, check, key
        self._code = _digest_of_code(function) if reuse else None
        self._signature = inspect.signature(function)
        self.name = function.__qualname__.replace("<locals>.", "")
        self.blocking = not inspect.iscoroutinefunction(function)

    def _arguments(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bytes:
        bound = self._signature.bind(*args, **kwargs)
        bound.apply_defaults()
        if next(iter(bound.arguments), None) in ("self", "cls"):
            del bound.arguments[next(iter(bound.arguments))]
        return dumps(dict(bound.arguments))

    async def _call(self, function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        value = function(*args, **kwargs)
        return await value if not self.blocking and inspect.isawaitable(value) else value

    async def perform(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        position = here()
        recorder = None if position.muted else recorders.active
        arguments = self._arguments(args, kwargs)
        try:
            if self._check is not None and await self._call(self._check, args, kwargs) is False:
                raise Rejected(f"the check of {self.name} returned False")
        except Rejected as rejection:
            if recorder is not None:
                message = errors.text_of(rejection)
                recorder.state(r.Rejection(action=self.name, message=message, **stamp(position)), position, arguments)
            raise
        key = None
        if self._key is not None:
            key = blake3(canonical(to_tree(self._key(*args, **kwargs)))).hexdigest(16)
        if recorder is not None:
            result = await self._recorded(recorder, position, key, arguments, args, kwargs)
        elif key is None or (result := _unrecorded_keys.get((self.name, key), b"")) == b"":
            result = dumps(await self._call(self._function, args, kwargs))
            seq = sum(map(len, _unrecorded.values())) + 1
            _unrecorded.setdefault(self.name, []).append(RecalledAction(seq, position.task.labels, arguments, result))
            if key is not None:
                _unrecorded_keys[self.name, key] = result
        return loads(result, classes=True)

    async def _recorded(
        self,
        recorder: Recorder,
        position: Position,
        key: str | None,
        arguments: bytes,
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
    ) -> bytes:
        call = RoundTrip(recorder, position, ACTIONS, blocking=self.blocking)
        reply = await call.begin(r.Intent(action=self.name, key=key, code=self._code, **stamp(position)), arguments)
        if isinstance(reply, Refused):
            raise RuntimeError(reply.message)
        if isinstance(reply, Answer):
            ending = reply.ending
            if reply.cancelled:
                await call.await_cancellation(ending)
            if recorder.on_action is not None:
                recorder.on_action(call.seq)
            if ending.error is not None:
                raise errors.rebuild(ending.error)
            if isinstance(ending, r.Failure):
                raise RuntimeError(f"The action {self.name} was cut off, and then abandoned.")
            return reply.payload
        body = Position(
            position.task, f"{position.lane}/b" if position.lane else "b", position.born, call.seq, quiet=True
        )
        try:
            call.timing(1)
            try:
                with at(body), console.unrecorded(), owning(call.seq, position.within, thread=self.blocking):
                    value = await self._call(self._function, args, kwargs)
            finally:
                call.timing(-1)
            result = dumps(value)
        except Exception as error:
            await call.end(r.Return(error=errors.capture(error)))
            raise
        except BaseException as error:  # the body was cut short, and nobody knows how much of its effect it had
            call.end_at_once(call.failure(error))
            raise
        await call.end(r.Return(), recorder.clean(result))
        return result


@overload
def action(function: F, /) -> F: ...
@overload
def action(
    *, check: Callable[..., Any] | None = None, key: Callable[..., Any] | None = None, reuse: bool = False
) -> Callable[[F], F]: ...
def action(function: Any = None, /, *, check: Any = None, key: Any = None, reuse: bool = False) -> Any:
    """Marks a function whose body runs once, and never in a replay: its result comes from the record.

    `check` and `key` get the same arguments. `check` runs every time, and raises `Rejected` to turn the action
    down. A second call with the same `key` gets the first one's result, and has no effect. With `reuse`,
    `ledger run --reuse` takes an earlier revision's result while the arguments and the function's code are the same.
    """
    if function is None:
        return functools.partial(action, check=check, key=key, reuse=reuse)
    if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        raise Unusable(f"The action {function.__name__} yields. Make it return a list.")
    performer = _Action(function, check, key, reuse)

    def blocking(*args: Any, **kwargs: Any) -> Any:
        return drive(performer.perform(args, kwargs))

    async def waiting(*args: Any, **kwargs: Any) -> Any:
        return await performer.perform(args, kwargs)

    wrapper: Any = functools.wraps(function)(blocking if performer.blocking else waiting)
    wrapper.__action__ = performer.name
    return wrapper


def recall(action: Callable[..., Any], /, **labels: Any) -> list[Recalled]:
    """The accepted calls of an action so far, oldest first, whose tasks have these labels."""
    name, trees = getattr(action, "__action__", None), label_trees(labels)
    if name is None:
        raise Unusable(f"ledger.recall takes a function marked with @ledger.action, not {action!r}.")
    position, recorder = here(), recorders.active
    if recorder is None:
        wanted = {label: canonical(tree) for label, tree in trees.items()}
        found = [
            each
            for each in _unrecorded.get(name, ())
            if all(label in each.labels and canonical(each.labels[label]) == wanted[label] for label in wanted)
        ]
    else:
        message = Recall(line=recorder.line(r.Recall(action=name, labels=trees, **stamp(position))))
        found = recorder.ask(message, position, RECALL).actions
    return [
        Recalled(
            loads(each.arguments, classes=True),
            loads(each.result, classes=True),
            {label: from_tree(tree, classes=True) for label, tree in each.labels.items()},
            each.seq,
        )
        for each in found
    ]
