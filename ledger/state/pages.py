"""A list that keeps its items compressed, so that a revision of a million calls fits in memory."""

from collections.abc import Callable, Iterable, Iterator
from functools import cache
from itertools import chain
from threading import local
from typing import Any, Generic, TypeVar

import zstandard
from msgspec import Raw, msgpack

T = TypeVar("T")

PAGE_ITEMS = 32
_OPEN_PAGES = 32
_MAX_PAGE_BYTES = 256 << 10  # a larger one would make reading one item slow

_encode = msgpack.Encoder().encode
_split: Callable[[bytes], list[Any]] = msgpack.Decoder(list[Raw]).decode


class _Zstd(local):
    """Each thread's own. Making one for each page would be slow, and would fragment the heap."""

    def __init__(self) -> None:
        self.compress = zstandard.ZstdCompressor(level=1).compress
        self.decompress = zstandard.ZstdDecompressor().decompress


_zstd = _Zstd()


@cache
def _decoder(shape: Any) -> msgpack.Decoder[Any]:
    return msgpack.Decoder(shape)


class Pages(Generic[T]):
    """Items are added at the end, and each full page of them is packed. `shape` is their type, for msgspec.

    Reading an item may give a copy of it, so an item is never changed in place.
    """

    def __init__(self, shape: Any, items: Iterable[T] = ()) -> None:
        self._shape = shape
        self._full: list[bytes | list[T]] = []
        self._last: list[T] = []
        self._filled: list[T] = []
        """The page before the last, as it was added. The newest items are the most likely to be read."""
        self._open: dict[int, list[T | Raw]] = {}
        """By number, the pages that were used last. An item in one is decoded when it is first read."""
        self._size = 0
        for item in items:
            self.append(item)

    def __len__(self) -> int:
        return self._size

    def append(self, item: T) -> int:
        """Returns its place."""
        last, place = self._last, self._size
        last.append(item)
        self._size = place + 1
        if len(last) == PAGE_ITEMS:
            self._filled = last
            self._full.append(_packed(last))
            self._last = []
        return place

    def __getitem__(self, place: int) -> T:
        number, at = place // PAGE_ITEMS, place % PAGE_ITEMS
        page = self._open.get(number)
        if page is None:
            if (behind := len(self._full) - number) < 2:
                return (self._filled if behind else self._last)[at]
            if isinstance(stored := self._full[number], list):
                return stored[at]
            # A reader that goes from page to page is likely to want every item.
            in_order = number - 1 in self._open
            page = self._keep_open(number, self._page(number) if in_order else _split(_zstd.decompress(stored)))
        item = page[at]
        if type(item) is Raw:
            item = page[at] = _decoder(self._shape).decode(item)
        return item

    def __setitem__(self, place: int, item: T) -> None:
        number, at = divmod(place, PAGE_ITEMS)
        page = self._page(number)
        page[at] = item
        if number < len(self._full):
            self._full[number] = _packed(page)
            self._open.pop(number, None)
        if number == len(self._full) - 1:
            self._filled = page

    def __iter__(self) -> Iterator[T]:
        return chain.from_iterable(map(self._page, range(len(self._full) + 1)))

    def _page(self, number: int) -> list[T]:
        stored = self._last if number == len(self._full) else self._full[number]
        if isinstance(stored, list):
            return stored
        return _decoder(list[self._shape]).decode(_zstd.decompress(stored))  # type: ignore[name-defined,no-any-return]

    def _keep_open(self, number: int, page: list[Any]) -> list[T | Raw]:
        if len(self._open) >= _OPEN_PAGES:
            del self._open[next(iter(self._open))]
        self._open[number] = page
        return page


def _packed(items: list[T]) -> bytes | list[T]:
    """A page stays as it is if it is large, or holds what MessagePack can't, such as an integer beyond 64 bits."""
    try:
        data = _encode(items)
    except (OverflowError, RecursionError):
        return items
    # The copy has no room to spare, which the compressor's own result has.
    return items if len(data) > _MAX_PAGE_BYTES else bytes(memoryview(_zstd.compress(data)))
