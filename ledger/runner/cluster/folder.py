"""The project folder as workers see it: what they may fetch, and the changes that their cells bring back."""

import ast
import os
import warnings
from contextlib import suppress
from pathlib import Path

from ledger.files.project import is_secret, list_project
from ledger.files.tracking import Files
from ledger.tap.cluster.mirror import CHUNK_BYTES
from ledger.wire.messages import Change
from ledger.wire.replies import Listing
from seals.errors import Unusable


class Folder:
    def __init__(self, root: Path, ledger: Path, files: Files) -> None:
        self._root, self._ledger, self._files = root, ledger, files

    def shares(self, name: str) -> bool:
        return not is_secret(name) and self._files.tracked(name)

    def packages_named(self) -> list[str]:
        """All that the sources import, anywhere."""
        modules: set[str] = set()
        for name in self._files.workspace.sources:
            with suppress(OSError, SyntaxError, ValueError, RecursionError), warnings.catch_warnings(action="ignore"):
                for node in ast.walk(ast.parse((self._root / name).read_bytes())) if name.endswith(".py") else ():
                    if isinstance(node, ast.Import):
                        modules.update(alias.name for alias in node.names)
                    elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
                        modules.add(node.module)
        return sorted({module.partition(".")[0] for module in modules})

    def _path(self, name: str) -> Path:
        if not self.shares(name):
            raise Unusable(f"A worker can't read or write {name}: it is no ordinary file of the project.")
        return self._root / name

    def listing(self) -> Listing:
        found: Listing = {}
        names = list_project(self._root, self._ledger)
        for name in names:
            path = self._root / name
            if name.endswith("/"):
                found[name[:-1]] = None
            elif path.is_dir():  # a linked folder, which is followed once
                found[name] = None
                inside = list_project(path, self._ledger)
                names += [f"{name}/{each}" for each in inside if each.endswith("/") or (path / each).is_file()]
            elif path.is_file() and not is_secret(name):
                status = path.stat()
                found[name] = status.st_size, status.st_mtime_ns
        return found

    def fetch(self, name: str, offset: int) -> tuple[bytes, int] | None:
        """A chunk of the file, and its mode. None if it is gone."""
        try:
            with self._path(name).open("rb") as file:
                file.seek(offset)
                return file.read(CHUNK_BYTES), os.fstat(file.fileno()).st_mode & 0o777
        except OSError:
            return None

    def change(self, name: str, how: Change, data: bytes) -> None:
        path = self._path(name)
        if how == "remove":
            with suppress(OSError):  # another cell may have removed it, or filled it
                path.rmdir() if path.is_dir() else path.unlink()
        elif how == "folder":
            path.mkdir(parents=True, exist_ok=True)
        else:
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("ab" if how == "append" else "wb") as file:
                file.write(data)
