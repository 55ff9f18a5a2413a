"""The names that a registration lists. There may be hundreds of thousands, and most replays need only a few."""

import re
from collections.abc import Sequence

from ledger.files.project import MAX_LISTED

_FEW_FOLDERS = 20


class Listing:
    def __init__(self, payload: bytes) -> None:
        self._text = "\0" + payload.decode(errors="replace")
        self.whole = payload.count(b"\0") < MAX_LISTED
        """False if the listing was cut short, so that a file which it lacks may have been there all the same."""

    def __contains__(self, path: str) -> bool:
        return f"\0{path}\0" in self._text

    def folders(self) -> list[str]:
        """The project itself is the empty name."""
        return ["", *(piece[piece.rfind("\0") + 1 :] for piece in self._text.split("/\0")[:-1])]

    def entries(self, folders: Sequence[str]) -> dict[str, set[str]]:
        """What each of these folders held. The name of a folder in it ends with "/"."""
        if len(folders) <= _FEW_FOLDERS:
            prefixes = {folder: re.escape(f"{folder}/" if folder else "") for folder in folders}
            return {key: set(re.findall(f"\0{each}([^/\0]++/?)(?=\0)", self._text)) for key, each in prefixes.items()}
        found: dict[str, set[str]] = {folder: set() for folder in folders}
        for name in self._text.split("\0")[1:-1]:
            cut = name.rfind("/", 0, -1)
            if (entries := found.get(name[: max(cut, 0)])) is not None:
                entries.add(name[cut + 1 :])
        return found
