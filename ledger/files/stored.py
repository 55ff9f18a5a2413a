"""Which contents a ledger holds already, so that each is stored once."""

from collections.abc import Iterable
from contextlib import suppress

from ledger.state import records as r


class StoredContents:
    """The `file` event of each, by its BLAKE3. As a number, that takes half the memory of its text."""

    def __init__(self, files: Iterable[r.File] = ()) -> None:
        self._seqs: dict[int, int] = {}
        self.learn(files)

    def learn(self, files: Iterable[r.File]) -> None:
        """Takes note of files that were read from a ledger, whose digests may be any text."""
        for file in files:
            if file.stored:
                with suppress(ValueError):
                    self.add(file, file.stored)

    def add(self, file: r.File, seq: int) -> None:
        self._seqs[int(file.blake3, 16)] = seq

    def find(self, file: r.File) -> int | None:
        return self._seqs.get(int(file.blake3, 16))
