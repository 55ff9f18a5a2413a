"""How to replay."""

from pathlib import Path

from msgspec import Struct


class Options(Struct, kw_only=True):
    """`together`: the other current revisions are replayed too, so a file that they sealed anew is no change."""

    together: bool = False
    recorded_packages: bool = False
    allow_changed_sources: bool = False
    sealed_sources: bool = False
    volatile: list[str] = []
    audit: Path | None = None
