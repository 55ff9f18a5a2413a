"""Naming the items that a study passes through queues, so that reuse can tell their identical requests apart.

An item is named by who put it in. Unlike the order of taking, that is the same when replies come sooner.
"""

from binascii import crc32
from collections import deque
from collections.abc import Callable
from itertools import islice
from typing import Any

from blake3 import blake3

from ledger.state.records import PUT_BACK
from ledger.tap.frames import called_by_study
from ledger.tap.position import CurrentItem, Position, here
from ledger.tap.wrappers import wraps

_THROUGH = ("queue", "asyncio.queues", "asyncio.tasks")
_MAX_PARTS, _MAX_CHARS = 8, 200


def _digest(text: str) -> str:
    return blake3(text.encode()).hexdigest(8)


def of_future(future: Any) -> CurrentItem | None:
    """The item of the code that deals with this future's result. None if no lane worked for the future."""
    name = getattr(future, "_sealtrail_name", None)
    return of_result(name) if isinstance(name, str) else None


def of_result(name: str) -> CurrentItem:
    """The same for a result, by the name of the lane or item that gave it."""
    return CurrentItem(_digest(name))


def _hint(value: Any) -> list[int]:
    """A few bits of a value's numbers and texts, so that another value in the same place is another item."""
    if hasattr(type(value), "__dataclass_fields__"):
        value = getattr(value, "__dict__", value)
    parts = value.values() if type(value) is dict else value if issubclass(type(value), tuple | list) else (value,)
    return [
        (each if type(each) is int else crc32(each[:_MAX_CHARS].encode(errors="replace"))) & 0xFFFF
        for each in list(islice(parts, _MAX_PARTS))
        if type(each) in (int, str)
    ]


def _name(position: Position, queue: Any, value: Any) -> str:
    if (item := position.item) is None:
        return _digest(f"{position.lane} {position.count('put')} {_hint(value)}")
    if item.source == (id(queue), id(value)):
        return PUT_BACK
    return _digest(f"{item.next_name('put')} {_hint(value)}")


def follow(*kinds: Any) -> None:
    """Makes the code that takes an item from a queue of these kinds work under that item's name."""
    for kind in kinds:
        kind._sealtrail_names = None
        kind._put, kind._get = _naming(kind._put), _adopting(kind._get)


def follow_between_processes(kind: Any) -> None:
    """Who put an item in isn't known to the process that takes it, so its own numbers and texts have to name it."""
    get = kind.get

    @wraps(get)
    def get_and_adopt(queue: Any, *args: Any, **kwargs: Any) -> Any:
        value = get(queue, *args, **kwargs)
        if called_by_study(kind.__module__) and not (position := here()).muted:
            position.item = CurrentItem(_digest(str(hint))) if (hint := _hint(value)) else None
        return value

    kind.get = get_and_adopt


def _naming(put: Callable[[Any, Any], None]) -> Any:
    def put_and_name(queue: Any, item: Any) -> None:  # under the queue's own lock, or in its loop
        put(queue, item)
        if called_by_study(*_THROUGH) and not (position := here()).muted:
            if queue._sealtrail_names is None:
                queue._sealtrail_names = {}
            queue._sealtrail_names.setdefault(id(item), deque()).append(_name(position, queue, item))

    return put_and_name


def _adopting(take: Callable[[Any], Any]) -> Any:
    def take_and_adopt(queue: Any) -> Any:
        value = take(queue)
        if queue._sealtrail_names and (names := queue._sealtrail_names.get(id(value))):
            item: CurrentItem | None = CurrentItem(names.popleft(), (id(queue), id(value)))
            if not names:
                del queue._sealtrail_names[id(value)]
        elif type(value).__name__ == "Task" and called_by_study(*_THROUGH):  # from `asyncio.as_completed`
            item = of_future(value)
        else:
            return value
        if not (position := here()).muted:
            position.item = item
        return value

    return take_and_adopt
