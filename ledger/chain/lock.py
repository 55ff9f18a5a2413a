"""The lock that lets only one process write to a ledger."""

import os
from contextlib import suppress
from pathlib import Path

from seals.errors import Unusable, require_unix


class Lock:
    """An exclusive lock on a file beside the ledger.

    It can't be on the ledger itself, because closing any handle on that file drops SQLite's own locks.
    """

    def __init__(self, ledger: Path) -> None:
        require_unix("Adding to a ledger")
        import fcntl  # Windows has none, and only reads ledgers

        self._path = f"{ledger.resolve()}-lock"
        while True:
            self._fd = os.open(self._path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600)
            try:
                fcntl.flock(self._fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                os.close(self._fd)
                raise Unusable(
                    f"Another process is writing to {ledger}. Wait for it to end, or pass --ledger PATH."
                ) from None
            if os.fstat(self._fd).st_nlink:  # otherwise its last holder removed it meanwhile
                return
            os.close(self._fd)

    def close(self) -> None:
        with suppress(OSError):
            if os.path.samestat(os.stat(self._path), os.fstat(self._fd)):
                os.unlink(self._path)
        os.close(self._fd)
