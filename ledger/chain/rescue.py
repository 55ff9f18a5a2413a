"""Saving a ledger whose file was moved, deleted or overwritten during a run, as by `git stash -u` or `cp`.

The writer's open connection, or its spare, still holds every event. They are copied to `NAME-rescued`, and that file
takes the ledger's name when the writer closes, or when the next one opens. Until then the name stays free for
`git stash pop`.
"""

import os
import sqlite3
from contextlib import closing, suppress
from pathlib import Path

from ledger.chain.event import Damaged
from ledger.chain.lock import Lock
from ledger.chain.store import Store
from seals.errors import Unusable
from seals.paths import write_new

Identities = dict[str, tuple[int, int]]


def beside(ledger: Path) -> Path:
    return ledger.with_name(f"{ledger.name}-rescued")


def identities(path: Path | str) -> Identities:
    """The file's device and inode under its name, or nothing if it doesn't exist."""
    try:
        status = os.stat(path)
    except OSError:
        return {}
    return {os.fspath(path): (status.st_dev, status.st_ino)}


def displaced(known: Identities) -> bool:
    """Whether any of these names no longer leads to the same file."""
    try:
        for name, identity in known.items():
            status = os.stat(name)
            if (status.st_dev, status.st_ino) != identity:
                return True
    except OSError:
        return True
    return False


def save(connection: sqlite3.Connection, ledger: Path) -> tuple[Path, Lock]:
    """Copies the committed events to a new, locked file: beside the ledger, or in the user's data folder."""
    try:
        if not beside(ledger).exists():
            return _copy(connection, beside(ledger))
    except (OSError, sqlite3.Error, Unusable):
        pass
    from platformdirs import user_data_path

    folder = ledger.parent if beside(ledger).exists() else user_data_path("sealtrail") / "rescued"
    return _copy(connection, folder / f"{ledger.name}-rescued-{os.urandom(4).hex()}")


def _copy(connection: sqlite3.Connection, file: Path) -> tuple[Path, Lock]:
    _remove_side_files(file)
    write_new(file, b"", 0o600)
    lock = Lock(file)
    try:
        with closing(sqlite3.connect(file)) as copy:
            connection.backup(copy)
    except BaseException:
        file.unlink(missing_ok=True)
        lock.close()
        raise
    return file, lock


def close_without_writing(connection: sqlite3.Connection, file: Path) -> None:
    """Closing would copy our log into the file, which is now someone else's. So the log is emptied first."""
    with suppress(OSError):
        os.truncate(f"{file.resolve()}-wal", 0)
    connection.close()
    _remove_side_files(file)


def recover(ledger: Path) -> None:
    """Puts back the copy that a writer made before it was killed."""
    if not (file := beside(ledger)).exists():
        return
    with closing(Lock(file)):  # its writer may be alive
        with suppress(sqlite3.Error), closing(sqlite3.connect(file)) as copy:
            copy.execute("PRAGMA journal_mode=DELETE")
        if not put_back(file, ledger):
            raise Unusable(
                f"{file} was saved from a run during which {ledger} was moved, and the two have since diverged."
                " Keep the one that you want under the ledger's name, and move the other away."
            )


def put_back(file: Path, ledger: Path) -> bool:
    """Gives the copy the ledger's name, unless a file of that name holds something that the copy lacks."""
    try:
        with Store(file) as whole:
            if ledger.exists():
                with Store(ledger) as found:
                    if found.size > whole.size or (found.size and whole.hash_at(found.size) != found.head):
                        return False
        if os.path.exists(f"{file}-wal") and os.path.getsize(f"{file}-wal"):  # a reader keeps its log in use
            return False
        _remove_side_files(ledger)
        file.replace(ledger.resolve())
    except (OSError, Unusable, Damaged):
        return False
    return True


def _remove_side_files(ledger: Path) -> None:
    for suffix in ("-wal", "-shm", "-journal"):
        Path(f"{ledger.resolve()}{suffix}").unlink(missing_ok=True)
