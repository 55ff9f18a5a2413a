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

_root = _project = "\0"
_resolving = False
_owners: dict[str, int] = {}
_elsewhere: set[str] = set()


def set_root(root: str, project: str, *, resolving: bool) -> None:
    """The study runs in `root`. An editable install points at `project`, which in a replay can be another folder.

    Without `resolving`, as under rules 1, a file that was loaded by a relative path or a link isn't the study's.
    """
    global _root, _project, _resolving
    _root, _project, _resolving = root.rstrip("/") + "/", project.rstrip("/") + "/", resolving
    _owners.clear()
    _elsewhere.clear()


def _lies_in_project(file: str) -> bool:
    if file.startswith((_root, _project)):
        return True
    if not _resolving or not file.endswith(".py"):
        return False
    try:
        return os.path.realpath(file).startswith((_root, _project))
    except (OSError, ValueError):
        return False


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
    elif file not in _elsewhere and _lies_in_project(file):
        found = STUDY
    else:  # a notebook's cell or `python -c`, unless it is a library's generated code
        _elsewhere.add(file)
        return STUDY if frame.f_globals.get("__name__") in ("__main__", "__mp_main__") else LIBRARY
    _owners[file] = found
    return found


def caller(frame: FrameType | None) -> FrameType | None:
    """The nearest frame, from this one outwards, that is neither ours nor the standard library's. Logging counts as a
    caller.
    """
    while frame is not None and owner(frame) in (STDLIB, OURS):
        frame = frame.f_back
    return frame


def called_by_study(*through: str) -> bool:
    """Did the study's own code call into the tap, directly or only through these modules?"""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        found = owner(frame)
        if found != OURS and (found == STUDY or frame.f_globals.get("__name__") not in through):
            return found == STUDY
        frame = frame.f_back
    return False


def in_project(code: CodeType) -> bool:
    return not installed(code.co_filename) and _lies_in_project(code.co_filename)


def line_of(code: CodeType, line: int | None) -> str:
    return f"{code.co_filename.removeprefix(_root).removeprefix(_project)}:{line}"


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
