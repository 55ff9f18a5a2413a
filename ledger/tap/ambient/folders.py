"""The order in which the study finds a folder's entries, which differs from one disk, or copy, to the next."""

import os
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

from ledger.tap import causes
from ledger.tap.ambient import tape
from ledger.tap.frames import called_by_study
from ledger.tap.hooks import when_imported
from ledger.tap.position import here
from ledger.tap.recorder import Recorder
from ledger.tap.wrappers import replace
from ledger.text import storable

T = TypeVar("T")
MAX_NAMES = 100_000
"""In one process. The order of later listings is neither kept nor fed back."""
_LISTERS = ("os", "glob", "pathlib", "pathlib._local", "pathlib._abc")


class Listing:
    """Stands in for the iterator that `os.scandir` returns."""

    def __init__(self, entries: Iterable[Any]) -> None:
        self._entries = iter(entries)

    def __iter__(self) -> Iterator[Any]:
        return self

    def __next__(self) -> Any:
        return next(self._entries)

    def __enter__(self) -> "Listing":
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def close(self) -> None:
        self._entries = iter(())


class _Folders:
    def __init__(self, recorder: Recorder) -> None:
        self._recorder, self._room = recorder, MAX_NAMES

    def _in_order(self, path: Any, entries: list[T], name_of: Callable[[T], Any]) -> list[T]:
        recorder, position = self._recorder, here()
        folder = storable(os.path.relpath(os.fsdecode("." if path is None else path), recorder.config.root))
        outside = folder.partition("/")[0] == ".."
        source = f"folder {storable(os.path.basename(folder)) if outside else folder}"
        names = [storable(os.fsdecode(name_of(entry))) for entry in entries]
        recorded = tape.recorded(recorder, position, source)
        if recorded is tape.NOTHING:
            self._room -= len(names)
            if self._room >= 0:
                tape.keep(recorder, position, source, names)
            if len(names) > 1:
                causes.suspect(recorder, causes.FOLDER_ORDER)
            return entries
        if outside and set(recorded) != set(names):
            causes.suspect(recorder, causes.FOLDER_CONTENT)
        ranks = {name: rank for rank, name in enumerate(recorded)}
        order = sorted(range(len(names)), key=lambda index: ranks.get(names[index], len(ranks)))
        return [entries[index] for index in order]

    def listdir(self, original: Callable[..., Any], /, path: Any = None) -> Any:
        return self._in_order(path, original(path), lambda name: name) if _is_taped(path) else original(path)

    def scandir(self, original: Callable[..., Any], /, path: Any = None) -> Any:
        if not _is_taped(path):
            return original(path)
        with original(path) as entries:
            return Listing(self._in_order(path, list(entries), lambda entry: entry.name))


def _is_taped(path: Any) -> bool:
    return not isinstance(path, int) and path != "" and called_by_study(*_LISTERS) and not here().quiet


def _rebind(glob: Any) -> None:
    """From Python 3.13, `Path.glob` uses functions that were bound on import, which may have come first."""
    globber = getattr(glob, "_StringGlobber", None)
    for name in ("scandir", "lstat"):
        if type(getattr(globber, name, None)) is type(len):
            setattr(globber, name, staticmethod(getattr(os, name)))


def install(recorder: Recorder) -> None:
    folders = _Folders(recorder)
    replace(os, "listdir", folders.listdir)
    replace(os, "scandir", folders.scandir)
    when_imported("glob", _rebind)
