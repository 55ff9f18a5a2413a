"""What the runner and the taps agree on about the study's standard output.

All of it passes through the runner's relay, which records it. A tap reports what Python prints by itself, lane by
lane, and puts those bytes between `BEGIN` and `END` so that the relay only passes them on.
"""

from typing import Annotated

from msgspec import Meta, Struct

BEGIN, END = b"\x1b_sealtrail{\x1b\\", b"\x1b_sealtrail}\x1b\\"
"""Terminals ignore these, should one ever get past the relay."""
OTHER_PROGRAMS = "*"
"""The lane of all that C code and programs other than Python print."""
TERMINAL = "terminal"
"""The name of the ambient value that holds a `Terminal`. Each attempt records one as it ends."""
_Count = Annotated[int, Meta(ge=0, le=0xFFFF)]


class Terminal(Struct, array_like=True):
    """What decides how programs lay out, colour and sort their text, and which temporary paths it shows."""

    size: tuple[_Count, _Count] | None = None
    """Lines and columns, if standard output is a terminal."""
    attached: bool = False
    """Whether any standard stream is a terminal."""
    variables: dict[str, str] = {}


VARIABLES = (
    *("COLUMNS", "LINES", "TERM", "TMPDIR", "CI", "GITHUB_ACTIONS", "TTY_COMPATIBLE", "TTY_INTERACTIVE"),
    *("FORCE_COLOR", "NO_COLOR", "COLORTERM", "CLICOLOR", "CLICOLOR_FORCE", "ANSI_COLORS_DISABLED"),
    *("PY_COLORS", "PYTHON_COLORS", "LS_COLORS", "GREP_COLORS", "JQ_COLORS"),
    *("LANG", "LC_ALL", "LC_COLLATE", "LC_CTYPE", "LC_NUMERIC"),
)


class Stdout(Struct):
    """`relay` is the device and inode by which a tap knows the relay."""

    relay: tuple[int, int]
    attached: bool
    stderr: tuple[int, int] | None = None
    """Set if standard error leads to the same place. Python's then takes the relay too, to stay in order."""
