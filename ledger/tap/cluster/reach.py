"""What a cell's function can reach in the study's own code: names, other functions, and packages."""

import dis
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from importlib.util import find_spec
from types import CodeType, FunctionType, ModuleType
from typing import Any

from ledger.tap import frames

_NO_SUCH_PACKAGE = {"ImportError", "ModuleNotFoundError"}


def _within(code: CodeType) -> Iterator[CodeType]:
    yield code
    for each in code.co_consts:
        if isinstance(each, CodeType):
            yield from _within(each)


def names_in(code: CodeType) -> set[str]:
    return {name for each in _within(code) for name in each.co_names}


def functions_in(value: Any, wanted: Callable[[str], bool] = lambda module: module == "__main__") -> list[FunctionType]:
    """The functions that will run when a worker uses its own copy of this class or decorated function."""
    kind = value if isinstance(value, type) else type(value)
    members = [value, *(each for base in kind.__mro__ if wanted(base.__module__) for each in vars(base).values())]
    for member in members:
        members += [getattr(member, name) for name in ("__wrapped__", "__func__", "fget") if name in dir(member)]
    return [each for each in members if isinstance(each, FunctionType) and wanted(each.__module__)]


def importable(package: str) -> bool:
    return package in sys.modules or find_spec(package) is not None


def _imports(code: CodeType) -> Iterator[str]:
    """The modules that the code imports, except inside `try`, where the study may do without them."""
    bytecode: Any = dis.Bytecode(code)
    expected = not _NO_SUCH_PACKAGE.isdisjoint(code.co_names)
    tried = [range(each.start, each.end) for each in bytecode.exception_entries if expected or not each.lasti]
    for each in bytecode:
        if each.opname == "IMPORT_NAME" and each.argval and not any(each.offset in span for span in tried):
            yield each.argval.partition(".")[0]


def _of_the_study(module: str) -> bool:
    path = getattr(sys.modules.get(module), "__file__", None)
    return isinstance(path, str) and not frames.installed(path)


def _used_by(function: FunctionType) -> Iterator[Any]:
    names = names_in(function.__code__)
    for value in [function.__globals__[name] for name in names & function.__globals__.keys()]:
        if not isinstance(value, ModuleType):
            yield value
        elif _of_the_study(value.__name__):
            yield from [vars(value)[name] for name in names & vars(value).keys()]
    for cell in function.__closure__ or ():
        with suppress(ValueError):
            yield cell.cell_contents


def late_imports(function: Any) -> list[str]:
    """The installed packages that the code imports only as it runs. Importing the study on a worker won't reveal
    them.
    """
    values, seen, packages = [function], set(), set()
    for value in values:
        for each in functions_in(value.func if isinstance(value, partial) else value, _of_the_study):
            if each not in seen and frames.in_project(each.__code__):
                seen.add(each)
                packages |= {package for code in _within(each.__code__) for package in _imports(code)}
                values += _used_by(each)
    return sorted(filter(importable, packages))
