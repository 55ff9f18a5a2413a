"""Whose code a frame runs: the study's, a library's, Python's or ours."""

import os
import sys
from binascii import crc32
from types import CodeType, FrameType

STUDY, LIBRARY, STDLIB, LOGGING, OURS = range(5)

_STDLIB = os.path.dirname(os.__file__) + "/"
_PACKAGES = os.path.dirname(os.path.dirname(os.path.dirname(__file__)))
_OURS = tuple(f"{_PACKAGES}/{name}/" for name in ("ledger", "replay", "seals"))
_LOGGING = tuple(_STDLIB + name for name in ("logging/", "traceback.py", "warnings.py"))

_root = "\0"
_owners: dict[str, int] = {}


def set_root(root: str) -> None:
    global _root
    _root = root.rstrip("/") + "/"
    _owners.clear()


def installed(path: str) -> bool:
    return "/site-packages/" in path or "/dist-packages/" in path or path.startswith((_STDLIB, *_OURS))


def owner(frame: FrameType) -> int:
    file = frame.f_code.co_filename
    try:
        return _owners[file]
    except KeyError:
        pass
    if file.startswith(_OURS):
        found = OURS
    elif "/site-packages/" in file or "/dist-packages/" in file:
        found = LIBRARY
    elif file.startswith((_STDLIB, "<frozen")):
        found = LOGGING if file.startswith(_LOGGING) else STDLIB
    elif file.startswith(_root):
        found = STUDY
    else:  # a notebook's cell or `python -c`, unless it is a library's generated code
        return STUDY if frame.f_globals.get("__name__") in ("__main__", "__mp_main__") else LIBRARY
    _owners[file] = found
    return found


def caller(frame: FrameType | None) -> FrameType | None:
    """The first frame from this one outwards that is neither ours nor the standard library's, logging aside."""
    while frame is not None and owner(frame) in (STDLIB, OURS):
        frame = frame.f_back
    return frame


def called_by_study(*through: str) -> bool:
    """Did the study's own code call into the tap, directly or only through these modules?"""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        found = owner(frame)
        if found != OURS and (found != STDLIB or frame.f_globals.get("__name__") not in through):
            return found == STUDY
        frame = frame.f_back
    return False


def in_project(code: CodeType) -> bool:
    return code.co_filename.startswith(_root) and not installed(code.co_filename)


def line_of(code: CodeType, line: int | None) -> str:
    return f"{code.co_filename.removeprefix(_root)}:{line}"


def site() -> str:
    """A short name for the calling function, which stays the same when lines move."""
    frame = caller(sys._getframe(1))
    if frame is None:
        return "0"
    code = frame.f_code
    file = os.path.basename(code.co_filename) if code.co_filename in _owners else ""
    return f"{crc32(f'{file} {code.co_qualname}'.encode(errors='replace')) & 0xFFFF:x}"


def study_line() -> str:
    """Where the study's own code is now, as `study.py:12`."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None and owner(frame) != STUDY:
        frame = frame.f_back
    return "" if frame is None else line_of(frame.f_code, frame.f_lineno)


def locate(error: BaseException) -> str:
    """The error's message, after the study's last line in its traceback."""
    where, traceback = "", error.__traceback__
    while traceback is not None:
        if owner(frame := traceback.tb_frame) == STUDY:
            where = f"{line_of(frame.f_code, traceback.tb_lineno)}: "
        traceback = traceback.tb_next
    return f"{where}{error}"
