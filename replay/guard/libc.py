"""Calling the C library, for the system calls that Python doesn't offer."""

import ctypes
import os

_PR_SET_NO_NEW_PRIVS = 38
library = ctypes.CDLL(None, use_errno=True)


def call(name: str, *arguments: int | bytes | None) -> int:
    """Raises OSError if the function fails."""
    function = getattr(library, name)
    result: int = function(*(ctypes.c_long(each) if isinstance(each, int) else each for each in arguments))
    if result < 0:
        code = ctypes.get_errno()
        raise OSError(code, f"{name}: {os.strerror(code)}")
    return result


def give_up_privileges() -> None:
    """Setuid programs gain nothing from now on. Linux asks this of a process before it may confine itself."""
    call("prctl", _PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
