"""The memory addresses that Python's default `repr` shows, as in `<Thing at 0x7f3a1c0b2d50>`."""

import re
from collections.abc import Callable, Container

COLOUR = r"\x1b\[[\d;:]*m"
"""The code that sets a terminal's colour."""
_COLOURS = f"(?:{COLOUR})*".encode()
_ADDRESS = rb"((?: at |\n| {2})%b0x)([0-9a-f]{6,16})(?=%b(?:>|&gt;|[,;] ))" % (_COLOURS, _COLOURS)
"""A line may have been wrapped just before it."""


def look_alikes(text: bytes, in_memory: Callable[[int], bool]) -> set[bytes]:
    """The numbers that are written as addresses are, and lie outside the memory of the processes that wrote them."""
    return {digits for _, digits in set(re.findall(_ADDRESS, text)) if not in_memory(int(digits, 16))}


def without_addresses(text: bytes, kept: Container[bytes] = ()) -> bytes:
    return re.sub(_ADDRESS, lambda found: found[0] if found[2] in kept else found[1], text)
