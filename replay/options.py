"""How to replay."""

from pathlib import Path

from msgspec import Struct


class Options(Struct, kw_only=True):
    allow_changed_sources: bool = False
    sealed_sources: bool = False
    volatile: list[str] = []
    audit: Path | None = None
