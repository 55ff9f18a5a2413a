"""Where there is no watch: telling the runner of each file that Python reads or changes, before it does."""

import os
import re
import sys
from posix import getcwd
from typing import Any

from ledger.tap.frames import installed
from ledger.tap.hooks import when_audited
from ledger.tap.position import here
from ledger.tap.recorder import Recorder
from ledger.tap.wrappers import wraps
from ledger.text import storable
from ledger.watch.access import use_of
from ledger.watch.databases import database_file
from ledger.watch.sieve import Sieve
from ledger.wire.messages import Touch

_MAX_WORDS = 100


def absolute(given: Any) -> str:
    path = os.fsdecode(given)
    return path if path.startswith("/") else f"{getcwd()}/{path}"


class _Tracker:
    def __init__(self, recorder: Recorder) -> None:
        self._recorder, self._sieve = recorder, Sieve(recorder.config.root)
        self._root = recorder.config.root.rstrip("/") + "/"
        self._told: set[tuple[str, str, int]] = set()

    def touch(self, given: Any, use: str) -> None:
        if isinstance(given, int) or (position := here()).muted or not self._sieve.passes(path := absolute(given)):
            return
        if self._sieve.private(path) or (key := (path, use, position.within or 0)) in self._told:
            return
        if use == "read" and (not os.path.exists(path) or (path.endswith(".py") and _showing_source())):
            return
        if use == "temporary" and not self._sieve.made_private(path):
            return
        if self._recorder.config.worker is not None:  # only its copy of the project goes back to the runner
            if not (path := os.path.normpath(path)).startswith(self._root):
                return
            path = path[len(self._root) :]
        if storable(path) != path:
            self._recorder.remark("warning", f"{path.removeprefix(self._root)} isn't sealed: rename it in valid UTF-8.")
        else:
            self._recorder.ask(Touch(path=path.removeprefix(self._root), use=use, action=key[2]), position)
        self._told.add(key)

    def opened(self, path: Any, mode: Any, flags: int) -> None:
        if not flags & os.O_DIRECTORY:  # which is also how a file with no name is made in a folder
            self.touch(path, use_of(flags))

    def changed(self, path: Any, dir_fd: int | None = None) -> None:
        if dir_fd in (None, -1):
            self.touch(path, "write")

    def made_folder(self, path: Any, mode: int, dir_fd: int) -> None:
        if dir_fd == -1 and not os.path.lexists(path):
            self.touch(path, "folder")

    def tree_changed(self, top: Any, target: Any = None) -> None:
        """Everything under `top` is removed, or moved under `target`."""
        top, inside = os.fsdecode(top), []
        if os.path.isdir(top) and not os.path.islink(top):
            for folder, folders, files in os.walk(top):
                inside += [f"/{os.path.relpath(os.path.join(folder, name), top)}" for name in (*folders, *files)]
        for name in ("", *inside):
            self.touch(top + name, "write" if target is None else "update")
            if target is not None:
                self.touch(os.fsdecode(target) + name, "write")

    def renamed(self, source: Any, target: Any, source_fd: int, target_fd: int) -> None:
        if source_fd == target_fd == -1:
            self.tree_changed(source, target)

    def connected(self, database: Any) -> None:
        if found := database_file(os.fsdecode(database)):
            self.touch(found[0], "update" if found[1] else "read")

    def named(self, word: Any, use: str = "named") -> None:
        """The word may be the name of a file that C code or another program will open."""
        if isinstance(word, str) and "\0" not in word and os.path.isdir(os.path.dirname(word) or "."):  # noqa: SIM102
            if os.path.isfile(word) or (not os.path.lexists(word) and os.path.splitext(word)[1][1:].isalnum()):
                self.touch(word, use)

    def started(self, command: Any, folder: Any = None) -> None:
        for argument in [command] if isinstance(command, str | bytes | os.PathLike) else command:
            text = os.fsdecode(argument)
            for word in (text, *re.findall(r"[^\s'\"<>|;&=()]+", text)[:_MAX_WORDS]):
                self.named(os.path.join(os.fsdecode(folder or ""), word))


def _in_writer() -> bool:
    """Is this called from a library's `to_parquet`, `write_table` or the like?"""
    frame: Any = sys._getframe(2)
    while frame is not None and installed(frame.f_code.co_filename):
        if frame.f_code.co_name.startswith(("to_", "write", "save", "sink_")):
            return True
        frame = frame.f_back
    return False


def _showing_source() -> bool:
    """A traceback or a warning quotes a source line, which is no use of the file by the study."""
    frame: Any = sys._getframe(1)
    for _ in range(8):
        if frame is None or frame.f_globals.get("__name__") in ("tokenize", "linecache"):
            return frame is not None
        frame = frame.f_back
    return False


def install(recorder: Recorder) -> None:
    tracker = _Tracker(recorder)
    when_audited("open", tracker.opened)
    when_audited("os.remove", tracker.changed)
    when_audited("os.rmdir", tracker.changed)
    when_audited("os.mkdir", tracker.made_folder)
    when_audited("os.truncate", lambda path, length: tracker.touch(path, "update" if length else "write"))
    when_audited("os.link", lambda source, target, source_fd, dir_fd: tracker.changed(target, dir_fd))
    when_audited("os.symlink", lambda source, target, dir_fd: tracker.changed(target, dir_fd))
    when_audited("os.rename", tracker.renamed)
    when_audited("shutil.rmtree", lambda path, *_: tracker.tree_changed(path))
    when_audited("sqlite3.connect", tracker.connected)
    when_audited("subprocess.Popen", lambda program, command, folder, variables: tracker.started(command, folder))
    when_audited("os.system", tracker.started)
    for event in ("tempfile.mkstemp", "tempfile.mkdtemp"):
        when_audited(event, lambda path: tracker.touch(path, "temporary"))

    expand = os.path.expanduser

    @wraps(expand)
    def expand_and_tell(path: Any) -> Any:
        """PyArrow, pandas and Polars pass each path through this on its way to their C code."""
        tracker.named(expanded := expand(path), "named to write" if _in_writer() else "named")
        return expanded

    os.path.expanduser = expand_and_tell
