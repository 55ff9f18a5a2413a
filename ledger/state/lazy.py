"""A mapping that holds no values, for the hundreds of thousands of files that a study may read."""

from collections import ChainMap
from collections.abc import Callable, Collection, Iterator, Mapping
from collections.abc import Set as AbstractSet
from itertools import filterfalse
from typing import TypeVar

_T = TypeVar("_T")


class LazyMap(Mapping[str, _T]):
    """The `names` that aren't in `without`, each with what `get` gives for it. It follows changes to `names`."""

    def __init__(
        self, names: Collection[str], get: Callable[[str], _T], without: AbstractSet[str] = frozenset()
    ) -> None:
        self._names, self._get, self._without = names, get, without

    def __contains__(self, name: object) -> bool:
        return name in self._names and name not in self._without

    def __getitem__(self, name: str) -> _T:
        if name not in self._names or name in self._without:
            raise KeyError(name)
        return self._get(name)

    def __iter__(self) -> Iterator[str]:
        return filterfalse(self._without.__contains__, self._names)

    def __len__(self) -> int:
        return len(self._names) - sum(name in self._names for name in self._without)


def merged(*parts: Mapping[str, _T], without: AbstractSet[str] = frozenset()) -> Mapping[str, _T]:
    """As `first | second | ...`, with nothing copied."""
    names: Mapping[str, _T] = ChainMap(*reversed(parts))  # type: ignore[arg-type]
    return LazyMap(names, names.__getitem__, without) if without else names
