"""Finds a protocol that was meant for this study, but lies where it isn't read. Its ceilings would not hold."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from seals.errors import Unusable

PROTOCOL_FILE = "ledger.toml"
_NEAR_NAME = re.compile(r"\.?(ledger|sealtrail)\.to?ml(\.txt)?\s*", re.IGNORECASE)


def refuse_misplaced_protocol(root: Path, command: list[str], ledger: Path) -> None:
    own = root / PROTOCOL_FILE
    script = command[1].replace(".", "/") if command[0] == "-m" and command[1:] else command[0]
    if own.exists():
        for other in (folder / PROTOCOL_FILE for folder in _folders_down_to(root, script)):
            if other.is_file() and other.read_bytes() != own.read_bytes():
                raise Unusable(
                    f"{os.path.relpath(other, root)} would be ignored, since only ./{PROTOCOL_FILE} is read."
                    " Merge the two, or run the command from that file's folder."
                )
        return
    for name in os.listdir(root):
        if _NEAR_NAME.fullmatch(name):
            raise Unusable(f"{name!r} would be ignored, and its ceilings with it. Rename it to {PROTOCOL_FILE}.")
    named = [folder for word in (script, *command[1:], str(ledger)) for folder in _folders_down_to(root, word)]
    for folder in (*named, *_folders_above(root)):
        if os.path.isfile(folder / PROTOCOL_FILE):
            raise Unusable(
                f"{os.path.relpath(folder / PROTOCOL_FILE, root)} would be ignored, and its ceilings with it: the"
                " protocol is read from the current folder. Move it here, or run the command from its folder."
                f" If it belongs to another study, put an empty {PROTOCOL_FILE} here."
            )


def _folders_down_to(root: Path, word: str) -> list[Path]:
    """The project's folders on the way to the path that a word of the command may be."""
    path = Path(os.path.normpath(root / word))
    return [folder for folder in (path, *path.parents) if root in folder.parents and os.path.isdir(folder)]


def _folders_above(root: Path) -> Iterator[Path]:
    """Up to the top of the repository, if the project is in one."""
    for inner, outer in zip((root, *root.parents), root.parents, strict=False):
        if os.path.exists(inner / ".git"):
            return
        yield outer
