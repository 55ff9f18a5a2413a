"""Choosing what fits on the page."""

from collections.abc import Callable, Sequence
from typing import TypeVar

_T = TypeVar("_T")


def at_most(most: int, items: Sequence[_T], troubled: Callable[[_T], bool]) -> list[_T]:
    """In their order. What went wrong is taken first, so that a cut never flatters the study."""
    chosen = sorted(range(len(items)), key=lambda index: not troubled(items[index]))[:most]
    return [items[index] for index in sorted(chosen)]
