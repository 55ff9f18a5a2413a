"""Switching a signal between its Python handler and its default, which `signal` allows only the main thread."""

from collections.abc import Callable
from ctypes import PyDLL, c_int, c_size_t

_DEFAULT = 0


class Switch:
    """Make it just after a Python handler was set for `number`."""

    def __init__(self, number: int) -> None:
        python = PyDLL(None)
        self._get, self._set = python.PyOS_getsig, python.PyOS_setsig
        self._get.restype, self._set.argtypes = c_size_t, (c_int, c_size_t)
        self._catching: int = self._get(number)

    def turn(self, number: int, should_catch: Callable[[int], bool]) -> None:
        """Leaves a handler that C code has set. It asks again after each change, since other threads turn it too."""
        while (now := self._get(number)) in (_DEFAULT, self._catching):
            if now == (wanted := self._catching if should_catch(number) else _DEFAULT):
                return
            self._set(number, wanted)
