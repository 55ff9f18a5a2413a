"""Telling the runner of each project file that the study loads, reads or changes, before it does."""

import io
import os
import sys
from importlib.machinery import SourceFileLoader
from posix import getcwd
from typing import Any

from ledger.tap.frames import LOGGING, called_by_study, caller, installed, owner
from ledger.tap.hooks import when_audited, wraps
from ledger.tap.position import MUTED, at, here
from ledger.tap.recorder import Recorder
from ledger.text import storable
from ledger.wire.messages import Touch
from ledger.wire.replies import Source

MAX_NOTED = 10
_TABLES = (".csv", ".tsv", ".jsonl", ".parquet", ".xlsx", ".npy", ".npz")
_WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC | os.O_APPEND


class _Tracker:
    def __init__(self, recorder: Recorder) -> None:
        self._recorder, self._replay = recorder, recorder.config.replay
        self._root = recorder.config.root.rstrip("/") + "/"
        self._project = recorder.config.project.rstrip("/") + "/"
        self._told: set[tuple[str, bool]] = set()
        self._real_folders: dict[str, str] = {}
        self._outside: set[str] = set()

    def name(self, given: Any) -> str | None:
        """The path's name in the project, if it is there."""
        if isinstance(given, int):
            return None
        path = os.fsdecode(given)
        if installed(path):
            return None
        path = os.path.normpath(path if path.startswith("/") else f"{getcwd()}/{path}")
        if not path.startswith(self._root):
            folder, _, last = path.rpartition("/")
            if folder not in self._real_folders:
                self._real_folders[folder] = os.path.realpath(folder or "/").rstrip("/")
            path = f"{self._real_folders[folder]}/{last}"
        if not path.startswith(self._root) or "/__pycache__" in path:
            return None
        if storable(path) != path:
            self._recorder.remark("warning", f"{path[len(self._root) :]} isn't sealed: rename it in valid UTF-8.")
            return None
        return path[len(self._root) :]

    def touch(self, path: Any, *, writing: bool) -> None:
        if self._replay and not writing:
            if not isinstance(path, int) and (
                os.fsdecode(path).endswith(_TABLES) or called_by_study("pathlib", "pathlib._local", "pathlib._abc")
            ):
                self._note_if_outside(os.fsdecode(path))
            return
        name = self.name(path)
        if name is None or (name, writing) in self._told or (position := here()).quiet:
            return
        frame = caller(sys._getframe(1))
        logging = frame is not None and owner(frame) == LOGGING
        if not writing and name.endswith(".py") and _showing_source():
            return
        touch = Touch(path=name, use="read" if not writing else "log" if logging else "write")
        if self._replay:
            self._recorder.send(touch, position)
        else:
            self._recorder.ask(touch, position)
        self._told.add((name, writing))

    def _note_if_outside(self, path: str) -> None:
        path = os.path.abspath(path)
        ours = path.startswith((f"{self._recorder.config.home}/", "/dev/", "/proc/", "/sys/")) or installed(path)
        if (
            not (ours or here().muted)
            and len(self._outside) < MAX_NOTED
            and path not in self._outside
            and os.path.isfile(path)
        ):
            self._outside.add(path)
            self._recorder.remark("warning", f"{path} was read from outside the project, so it isn't sealed.")

    def opened(self, path: Any, mode: Any, flags: int) -> None:
        self.touch(path, writing=bool(flags & _WRITING))

    def changed(self, path: Any, dir_fd: int | None = None) -> None:
        if dir_fd in (None, -1):
            self.touch(path, writing=True)

    def tree_changed(self, top: Any, *others: Any) -> None:
        """Everything under `top` changes, and with `others` its namesake under each of them."""
        top = os.fsdecode(top)
        inside = []
        if os.path.isdir(top) and not os.path.islink(top) and any(map(self.name, (top, *others))):
            for folder, folders, files in os.walk(top):
                inside += [os.path.relpath(os.path.join(folder, name), top) for name in (*folders, *files)]
        for base in (top, *map(os.fsdecode, others)):
            for name in (".", *inside):
                self.changed(os.path.join(base, name))

    def renamed(self, source: Any, target: Any, source_fd: int, target_fd: int) -> None:
        if source_fd == target_fd == -1:
            self.tree_changed(source, target)

    def connected(self, database: Any) -> None:
        name = os.fsdecode(database)
        if name.startswith("file:"):
            from urllib.parse import unquote, urlsplit

            uri = urlsplit(name)
            if "mode=memory" not in uri.query and uri.path != ":memory:":
                self.touch(unquote(uri.path), writing="mode=ro" not in uri.query)
        elif name not in ("", ":memory:"):
            self.changed(name)

    def source(self, path: str) -> bytes | None:
        """The bytes to run for a project file: the sealed ones, if it was registered."""
        if self._replay and path.startswith(self._project) and not installed(path):
            path = self._root + path[len(self._project) :]  # an editable install points at the real project
        name = self.name(path)
        if name is None:
            if self._replay and not installed(path):
                self._note_if_outside(path)
            return None
        if not self._replay and isinstance(sealed := self._recorder.ask(Touch(path=name, use="load"), here()), Source):
            return sealed.content
        with at(MUTED), open(path, "rb") as file:
            return file.read()


def _showing_source() -> bool:
    """A traceback or a warning quotes a source line, which is no use of the file by the study."""
    frame: Any = sys._getframe(1)
    for _ in range(8):
        if frame is None or frame.f_globals.get("__name__") in ("tokenize", "linecache"):
            return frame is not None
        frame = frame.f_back
    return False


def install(recorder: Recorder, *, first_process: bool) -> None:
    tracker = _Tracker(recorder)
    when_audited("open", tracker.opened)
    when_audited("os.remove", tracker.changed)
    when_audited("os.rmdir", tracker.changed)
    when_audited("os.mkdir", lambda path, mode, dir_fd: tracker.changed(path, dir_fd))
    when_audited("os.truncate", lambda path, length: tracker.changed(path))
    when_audited("os.link", lambda source, target, source_fd, dir_fd: tracker.changed(target, dir_fd))
    when_audited("os.symlink", lambda source, target, dir_fd: tracker.changed(target, dir_fd))
    when_audited("os.rename", tracker.renamed)
    when_audited("shutil.rmtree", lambda path, *_: tracker.tree_changed(path))
    when_audited("sqlite3.connect", tracker.connected)
    if not first_process:  # the runner read the first one's script as it started it

        def check_script(path: Any) -> None:
            if (sealed := tracker.source(os.fsdecode(path))) is not None:
                with at(MUTED), open(path, "rb") as file:
                    same = file.read() == sealed
                if not same:
                    text = f"{path} changed after it was registered. Put it back, and run the command again."
                    recorder.give_up("error", text, here())

        when_audited("cpython.run_file", check_script)

    get_code, open_code = SourceFileLoader.get_code, io.open_code

    @wraps(get_code)
    def get_sealed_code(loader: Any, name: str) -> Any:
        path = loader.get_filename(name)
        source = tracker.source(path)
        return get_code(loader, name) if source is None else loader.source_to_code(source, path)

    def open_sealed_code(path: str) -> Any:
        source = tracker.source(path) if path.endswith(".py") else None
        return open_code(path) if source is None else io.BytesIO(source)

    SourceFileLoader.get_code = get_sealed_code  # type: ignore[method-assign]
    io.open_code = open_sealed_code
