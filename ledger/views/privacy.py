"""Keeping private text out of a folder that is about to be published."""

from pathlib import Path

from ledger.evidence.sealing import EXPORT_TYPE, MANIFEST
from seals.envelope import MAX_SEAL_BYTES, BadSeal, open_seal
from seals.errors import Unusable


def refuse_inside_export(target: Path) -> None:
    """Raises if `target` lies in a folder that `ledger export` made, at any depth or through a link."""
    real = target.resolve()
    for folder in (real, *real.parents):
        if _is_export(folder):
            raise Unusable(
                f"{target} is inside the export {folder}. Whatever is added there would be published with it, and"
                f" would contradict its {MANIFEST}. Write it outside that folder."
            )


def _is_export(folder: Path) -> bool:
    manifest = folder / MANIFEST
    try:
        if not manifest.is_file() or manifest.stat().st_size > MAX_SEAL_BYTES:
            return False
        return open_seal(manifest.read_bytes()).statement.predicate_type == EXPORT_TYPE
    except (OSError, BadSeal):
        return False
