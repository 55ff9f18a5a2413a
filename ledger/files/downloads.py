"""Finding a download that is too large for the ledger, among the files that the revision wrote."""

import os
from collections.abc import Iterator
from pathlib import Path

from ledger.chain.store import Store
from ledger.files import originals
from ledger.files.places import in_home
from ledger.files.rewinding import moved_aside
from ledger.state import records as r
from ledger.state.revision import Revision
from ledger.state.workspace import Workspace, well_named

BLOCK_BYTES = 1 << 20


class Downloads:
    def __init__(self, root: Path, store: Store, revision: Revision) -> None:
        self._root, self._store, self._revision = root, store, revision
        self.found: dict[str, Path | None] = {}
        """By the URL of each download that was asked for, the file that holds it."""
        self._by_digest: dict[str, Path | None] = {}

    def block(self, url: str, download: r.Download, offset: int) -> bytes | None:
        """None if no file holds the download."""
        if download.blake3 not in self._by_digest:
            holders = (path for path in self._written() if originals.begins_with(path, download))
            self._by_digest[download.blake3] = next(holders, None)
        path = self.found[url] = self._by_digest[download.blake3]
        if path is None:
            return None
        with path.open("rb") as file:
            return os.pread(file.fileno(), BLOCK_BYTES, offset)

    def _written(self) -> Iterator[Path]:
        space, home = Workspace.of(self._revision), Path(os.path.realpath(Path.home()))
        yield from (self._root / name for name in space.writes if well_named(name))
        yield from (Path(in_home(home, name)) for name in space.home_changes)
        yield from moved_aside(self._store, self._revision.name)
