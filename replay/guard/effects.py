"""Putting the files that an action wrote in their places, when the action is answered from the record."""

import marshal
import os

from ledger.tap.position import MUTED, at

FILE_PREFIX = "effects-"
"""With the seq of an action's return after it, a file in the shared folder: a marshalled list of paths, each with the
file that holds its new content, or with None if the action removed it."""


def apply(shared: str, end: int) -> None:
    if not os.path.exists(plan := f"{shared}/{FILE_PREFIX}{end}"):
        return
    import shutil

    with at(MUTED), open(plan, "rb") as file:
        for path, content in marshal.load(file):
            if content is not None:
                os.makedirs(os.path.dirname(path), exist_ok=True)
                shutil.copy2(content, path)
            elif os.path.isfile(path):
                os.unlink(path)
