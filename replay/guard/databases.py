"""What `sqlite3.connect` will open. SQLite opens its files in C, out of sight of `open`."""


def database_file(database: str) -> tuple[str, bool] | None:
    """The path in a database name or `file:` URI and whether it may be written, or None for no file."""
    options: list[str] = []
    if database.startswith("file:"):
        from urllib.parse import unquote, urlsplit

        parts = urlsplit(database)
        database, options = unquote(parts.path), parts.query.split("&")
    if database in ("", ":memory:") or "mode=memory" in options:
        return None
    return database, not {"mode=ro", "immutable=1"}.intersection(options)
