"""A worker's copy of the project. Each file is fetched from the runner when it is first opened.

Until then it has its size and no permissions, so it is listed like the real one, and can't be read as zeros.
"""

import gc
import os
import stat
from collections.abc import Iterator
from contextlib import suppress
from typing import Any
from weakref import WeakKeyDictionary

from ledger.tap.cluster.handles import open_for_writing
from ledger.tap.hooks import when_audited
from ledger.tap.position import MUTED, at, here
from ledger.tap.recorder import Recorder
from ledger.wire.messages import Change, Fetch
from ledger.wire.replies import Chunk, Listing

CHUNK_BYTES = 8 << 20

_known: Listing = {}
_appending: set[str] = set()
_rewritten: set[str] = set()
"""The files that were rewritten since the last `look`. Of a file that only grew, just the new part is sent back."""
_handles: WeakKeyDictionary[Any, str] = WeakKeyDictionary()
_held: set[str] = set()
"""The files that were open for writing at the last `look`. Whatever they gain is sent back as an addition."""


def install(recorder: Recorder) -> None:
    root = recorder.config.root + "/"

    def name_of(given: Any) -> str | None:
        path = os.path.abspath(os.fsdecode(given)) if isinstance(given, str | bytes | os.PathLike) else ""
        return path[len(root) :] if path.startswith(root) else None

    def fill(given: Any, *_: Any) -> str | None:
        with suppress(OSError):
            if (name := name_of(given)) and (status := os.lstat(root + name)).st_mode == stat.S_IFREG:
                _fetch(recorder, root + name, name, status.st_mtime_ns)
        return name_of(given)

    def opened(path: Any, mode: Any, flags: int) -> None:
        if (name := fill(path)) and flags & (os.O_WRONLY | os.O_RDWR):
            (_appending.add if flags & os.O_APPEND and name not in _rewritten else _rewritten.add)(name)

    def renamed(source: Any, target: Any, *_: Any) -> None:
        fill(source)
        if (name := name_of(target)) and not here().muted:  # a fetch ends with a rename too
            _rewritten.add(name)

    when_audited("open", opened)
    when_audited("os.rename", renamed)
    for event in ("os.link", "sqlite3.connect", "ctypes.dlopen"):
        when_audited(event, fill)
    when_audited("import", lambda module, path, *_: fill(path))
    when_audited("subprocess.Popen", lambda program, arguments, *_: [*map(fill, [program, *arguments])])


def _fetch(recorder: Recorder, path: str, name: str, modified_ns: int) -> None:
    draft, offset, mode = f"{os.path.dirname(recorder.config.root)}/sealtrail-{os.urandom(8).hex()}", 0, 0
    with at(MUTED):
        with open(draft, "wb") as file:
            while isinstance(chunk := recorder.ask(Fetch(path=name, offset=offset), MUTED), Chunk):
                offset, mode = offset + file.write(chunk.data), chunk.mode
                if len(chunk.data) < CHUNK_BYTES:
                    break
        os.chmod(draft, mode | 0o600)
        os.utime(draft, ns=(modified_ns, modified_ns))
        os.replace(draft, path)
    _known[name] = offset, modified_ns


def _scan(root: str) -> Listing:
    found: Listing = {}
    for folder, folders, files in os.walk(root):
        prefix = folder[len(root) + 1 :] + "/" * (folder != root)
        folders[:] = [name for name in folders if name != "__pycache__"]
        found |= dict.fromkeys(prefix + name for name in folders)
        for name in files:
            status = os.lstat(f"{folder}/{name}")
            if stat.S_ISREG(status.st_mode):
                found[prefix + name] = status.st_size, status.st_mtime_ns
    return found


def lay_out(root: str, listing: Listing) -> None:
    """Makes the copy match the project. A file that the study holds open for writing stays."""
    with at(MUTED):
        for name in sorted(_known.keys() - listing.keys(), reverse=True):
            with suppress(OSError):
                (os.rmdir if _known[name] is None else os.remove)(f"{root}/{name}")
        for name, entry in listing.items():
            path = f"{root}/{name}"
            if entry is None:
                os.makedirs(path, exist_ok=True)
            elif _known.get(name) != tuple(entry) and name not in _held:
                with suppress(FileNotFoundError):
                    os.remove(path)
                os.close(os.open(path, os.O_CREAT | os.O_RDONLY, 0o600))
                os.truncate(path, entry[0])
                os.utime(path, ns=(entry[1], entry[1]))
                os.chmod(path, 0)
    look(root)


def _flush(root: str) -> None:
    """Flushes the study's open files, because a worker's process is killed without notice."""
    if _appending or _rewritten:
        _handles.update(open_for_writing(root))
    _held.clear()
    for file, name in list(_handles.items()):
        with suppress(ValueError):  # it is closed
            file.flush()
            if not file.readable():
                _held.add(name)


def imported(root: str) -> None:
    look(root)
    gc.freeze()  # so that the search for open files passes over all that the import made


def look(root: str) -> Listing:
    """Notes the present state of the worker's copy of the project, and returns the state noted before."""
    before = dict(_known)
    _known.clear()
    with at(MUTED):
        _flush(root)
        _known.update(_scan(root))
    _rewritten.clear()
    _appending.clear()
    return before


def changes(root: str) -> Iterator[tuple[str, Change, bytes]]:
    """Each change since the last look, as the file's name, how it changed, and its next bytes."""
    appended = (_appending | _held) - _rewritten
    before, now = look(root), dict(_known)
    for name in sorted(before.keys() - now.keys(), reverse=True):
        yield name, "remove", b""
    for name, entry in now.items():
        if name not in before or before[name] != entry:
            if entry is None:
                yield name, "folder", b""
            else:
                yield from _content(root, name, (before.get(name) or (0, 0))[0] if name in appended else None)


def _content(root: str, name: str, appended_from: int | None) -> Iterator[tuple[str, Change, bytes]]:
    with at(MUTED):
        file = open(f"{root}/{name}", "rb")  # noqa: SIM115
    with file:
        file.seek(appended_from or 0)
        yield name, "write" if appended_from is None else "append", file.read(CHUNK_BYTES)
        while chunk := file.read(CHUNK_BYTES):
            yield name, "append", chunk
