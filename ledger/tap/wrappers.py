"""Wrapping a function so that the wrapper passes for the original."""

import os
from collections.abc import Callable
from types import MethodType
from typing import Any


def replace(module: Any, name: str, method: Callable[..., Any]) -> Any:
    """Replaces a built-in function with `method`, which gets the original as its first argument.

    Like the built-in, the replacement can be pickled, and doesn't become a method when it is put in a class.
    """
    original = getattr(module, name, None)
    if original is None:
        return None
    members = {
        "__call__": staticmethod(MethodType(method, original)),
        "__reduce__": lambda self: name,
        "__module__": module.__name__,
        "__doc__": original.__doc__,
    }
    replacement = type(name, (), members)()
    replacement.__name__ = replacement.__qualname__ = name
    replacement.__wrapped__ = original
    setattr(module, name, replacement)
    for able in (os.supports_dir_fd, os.supports_fd, os.supports_follow_symlinks, os.supports_effective_ids):
        if original in able:
            able.add(replacement)
    return replacement


def wraps(original: Any) -> Callable[[Any], Any]:
    """`functools.wraps`, typed so that the wrapper may have any signature."""
    from functools import update_wrapper

    return lambda wrapper: update_wrapper(wrapper, original)
