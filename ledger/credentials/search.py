"""Searching for any number of byte strings at once, in a time that doesn't grow with their number."""

from collections.abc import Iterator
from typing import Literal

Span = tuple[int, int]

MIN_BYTES = 7
_FEW = 8
"""Up to this many strings, one `bytes.find` for each is faster than an index."""


class _Index:
    """Finds strings of at least `2 * width - 1` bytes, by reading the data as aligned words of `width` bytes.

    Wherever such a string lies, its last `2 * width - 1` bytes hold one aligned word. So it is enough to remember
    the `width` words that could be, and to look closer only where the data has one of them.
    """

    def __init__(self, width: int, word_format: Literal["I", "Q"]) -> None:
        self._width, self._format = width, word_format
        self._strings: set[bytes] = set()
        self._lengths: set[int] = set()
        self._words: set[int] = set()

    def add(self, string: bytes) -> None:
        self._strings.add(string)
        self._lengths.add(len(string))
        for end in range(len(string) - self._width + 1, len(string) + 1):
            self._words.add(memoryview(string[end - self._width : end]).cast(self._format)[0])

    def find(self, data: bytes) -> Iterator[Span]:
        if not self._words:
            return
        width, known = self._width, self._words
        words = memoryview(data)[: len(data) - len(data) % width].cast(self._format)
        if known.isdisjoint(words):
            return
        lengths = tuple(self._lengths)
        for number, word in enumerate(words, 1):
            if word in known:
                for end in range(number * width, min((number + 1) * width, len(data) + 1)):
                    for length in lengths:
                        if length <= end and data[end - length : end] in self._strings:
                            yield end - length, end


class Search:
    """Strings are only ever added, each step of that is atomic, and so threads need no lock."""

    def __init__(self) -> None:
        self._few: list[bytes] = []
        self._short, self._long = _Index(4, "I"), _Index(8, "Q")
        self._indexed = False

    def add(self, string: bytes) -> None:
        if len(self._few) < _FEW or len(string) < MIN_BYTES:
            self._few.append(string)
        else:
            (self._short if len(string) < 15 else self._long).add(string)
            self._indexed = True

    def find(self, data: bytes) -> list[Span]:
        """Every occurrence, by its start, and the longest first where several start together."""
        spans = [*self._short.find(data), *self._long.find(data)] if self._indexed else []
        for string in self._few:
            at = data.find(string)
            while at >= 0:
                spans.append((at, at + len(string)))
                at = data.find(string, at + len(string))
        if len(spans) > 1:
            spans.sort(key=lambda span: (span[0], -span[1]))
        return spans
