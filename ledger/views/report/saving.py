"""Where a report may go, and putting it there whole."""

import os
from collections.abc import Iterable
from pathlib import Path

from ledger.views.privacy import refuse_inside_export
from seals.errors import Unusable
from seals.paths import writing_new

OPENING = b"<!doctype html>\n<!-- sealtrail report -->\n"


def check_target(path: Path) -> None:
    if os.path.lexists(path) and not _is_report(path):
        raise Unusable(f"{path} exists and isn't an earlier report, so it was kept. Give -o another name.")
    refuse_inside_export(path)


def _is_report(path: Path) -> bool:
    if path.is_symlink() or not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(len(OPENING)) == OPENING


def save(path: Path, html: Iterable[bytes], *, private: bool) -> None:
    """An earlier report is replaced in one step, and passes on none of its permissions."""
    draft = path.with_name(f".{os.urandom(8).hex()}.tmp") if _is_report(path) else path
    with writing_new(draft, 0o600 if private else 0o644) as file:
        file.write(OPENING)
        file.writelines(html)
    if draft == path:
        return
    try:
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
