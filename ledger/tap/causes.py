"""What a replay sees the study do that can't be the same twice. The runner adds it to a divergence.

None of this is installed in a live run.
"""

import random
import sys
from _thread import get_ident
from collections.abc import Iterator
from types import BuiltinMethodType, CodeType, FrameType, FunctionType, MethodType
from typing import Any

from ledger.tap.ambient.readers import is_plumbing
from ledger.tap.frames import LIBRARY, STUDY, caller, in_project, line_of, owner, study_line
from ledger.tap.position import here
from ledger.tap.recorder import Recorder

MAX_LOOKS = 64
"""How many steps in threads are searched for a shared generator."""

ENTROPY = (
    "takes random bytes from the system, which aren't recorded unless they show whole, as hex or base64."
    " Use `uuid.uuid4()` or `random.Random()`, or put it in a @ledger.action."
)
SHARED = (
    "draws from a generator that threads share, so their timing decides who gets which number."
    " Draw before the threads start, or give each item its own seeded generator."
)
ENTROPY_IN_LIBRARY = (
    "takes random bytes from the system, which aren't recorded unless they show whole, as hex or base64."
    " Give the library a seed or a fixed id, or call it in a @ledger.action."
)
IN_LIBRARY = "In a library, "
"""How a cause begins that lies outside the study's own code."""
FOLDER_ORDER = "lists a folder whose order wasn't recorded. Put `sorted(...)` around it."
FOLDER_CONTENT = "lists a folder outside the project whose entries have changed. Move it into the project."

_told: set[str] = set()


def suspect(recorder: Recorder, cause: str, where: str = "") -> None:
    if recorder.config.replay and (text := f"{where or study_line()} {cause}") not in _told:
        _told.add(text)
        recorder.remark("cause", text)


def library_line(code: CodeType, line: int | None) -> str:
    """The library's current line, as `package/module.py:12`."""
    return f"{code.co_filename.rpartition('-packages/')[2]}:{line}"


def suspect_library(recorder: Recorder, cause: str, frame: FrameType | None) -> None:
    """Blames the library whose code runs in `frame`, or further out. Each of its lines is named once.

    What a module does as it is imported is left out. The OpenAI SDK draws a key there, which explains nothing.
    """
    if (frame := caller(frame)) is None or frame.f_code.co_name == "<module>":
        return
    if (line := library_line(frame.f_code, frame.f_lineno)) not in _told:
        _told.add(line)
        called_from = f" (called from {study})" if (study := study_line()) else ""
        suspect(recorder, cause, IN_LIBRARY + line + called_from)


def install(recorder: Recorder) -> None:
    recorder.on_step = _Sharing(recorder).look
    known = set(sys.modules)

    def send_imports() -> None:
        names = [name for name in list(sys.modules) if name not in known and "." not in name]
        known.update(names)
        if names := [name for name in reversed(names) if name not in sys.stdlib_module_names]:
            recorder.remark("imported", " ".join(names))

    recorder.buffers.append(send_imports)


class _Sharing:
    """Looks for a random generator that several threads share.

    NumPy's generators can't be watched as they draw, so this inspects the code of each thread that takes a step.
    """

    def __init__(self, recorder: Recorder) -> None:
        self._recorder, self._looks, self._main = recorder, MAX_LOOKS, get_ident()
        self._users: dict[int, tuple[Any, object]] = {}

    def look(self) -> None:
        if self._looks <= 0 or get_ident() == self._main:
            return
        self._looks -= 1
        seen: set[CodeType] = set()
        frame: FrameType | None = sys._getframe(1)
        while frame is not None:
            if owner(frame) == STUDY or (owner(frame) == LIBRARY and not is_plumbing(frame)):
                self._search(frame.f_code, frame.f_globals, dict(frame.f_locals), seen)
            frame = frame.f_back

    def _search(self, code: CodeType, shared: dict[str, Any], own: dict[str, Any], seen: set[CodeType]) -> None:
        if code in seen:
            return
        seen.add(code)
        for inner in code.co_consts:
            if isinstance(inner, CodeType):
                self._search(inner, shared, own, seen)
        for value, is_global, line in _loads(code, shared, own):
            generator = value.__self__ if type(value) in (MethodType, BuiltinMethodType) else value
            if _is_generator(generator):
                _, first_user = self._users.setdefault(id(generator), (generator, here()))
                if is_global or first_user is not here():
                    where = line_of(code, line) if in_project(code) else IN_LIBRARY + library_line(code, line)
                    suspect(self._recorder, SHARED, where)
            elif type(value) is FunctionType and in_project(value.__code__):
                self._search(value.__code__, value.__globals__, {}, seen)


def _is_generator(value: Any) -> bool:
    numpy = sys.modules.get("numpy.random")
    return issubclass(type(value), (random.Random, *((numpy.Generator, numpy.RandomState) if numpy else ())))


def _loads(code: CodeType, shared: dict[str, Any], own: dict[str, Any]) -> Iterator[tuple[Any, bool, int]]:
    """The value of each name and dotted name in the code, whether it is a global, and its line."""
    import dis
    from inspect import getattr_static

    value, is_global = None, False
    for step in dis.get_instructions(code):
        name = step.argval[-1] if isinstance(step.argval, tuple) and step.argval else step.argval
        if step.opname in ("LOAD_ATTR", "LOAD_METHOD") and value is not None:
            value = getattr_static(value, name, None)
        elif step.opname == "LOAD_GLOBAL" or step.opname.startswith(("LOAD_FAST", "LOAD_DEREF")):
            is_global = step.opname == "LOAD_GLOBAL"
            value = (shared if is_global else own).get(name)
        else:
            value = None
        if value is not None:
            yield value, is_global, (step.positions and step.positions.lineno) or code.co_firstlineno
