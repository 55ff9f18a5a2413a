"""Keeping private text out of a folder that is about to be published."""

from pathlib import Path

from seals.errors import Unusable
from seals.store import MANIFEST, export_manifest


def refuse_inside_export(target: Path) -> None:
    """Raises if `target` lies in a folder that `ledger export` made, at any depth or through a link."""
    real = target.resolve()
    for folder in (real, *real.parents):
        if export_manifest(folder):
            raise Unusable(
                f"{target} is inside the export {folder}. Whatever is added there would be published with it, and"
                f" would contradict its {MANIFEST}. Write it outside that folder."
            )
