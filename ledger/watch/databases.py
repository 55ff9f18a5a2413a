"""Which file `sqlite3.connect` will open. SQLite opens it in C, so Python's `open` never sees it."""

import os

SIDE_FILES = ("-wal", "-shm", "-journal")
"""SQLite keeps these beside a database while it is in use."""


def holds_no_data(root: os.PathLike[str], path: str) -> bool:
    """Is this a database's lock table or rollback journal? Its `-wal` file may hold committed rows."""
    return path.endswith(("-shm", "-journal")) and os.path.isfile(os.path.join(root, path.rpartition("-")[0]))


def is_empty_log(name: str, size: int) -> bool:
    """SQLite leaves one beside a database that was only read."""
    return not size and name.endswith("-wal")


def database_file(database: str) -> tuple[str, bool] | None:
    """The path in a database name or `file:` URI and whether it may be written, or None for no file."""
    options: list[str] = []
    if database.startswith("file:"):
        from urllib.parse import unquote

        path, _, query = database.removeprefix("file:").partition("#")[0].partition("?")
        if path.startswith("//"):  # the host's name, which SQLite judges for itself
            path = "".join(path[2:].partition("/")[1:])
        database, options = unquote(path, errors="surrogateescape").partition("\0")[0], query.split("&")
    if database in ("", ":memory:") or "mode=memory" in options:
        return None
    return database, not {"mode=ro", "immutable=1"}.intersection(options)
