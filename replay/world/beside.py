"""What a study's shell scripts name beside the project. With no watch, nothing else shows that they work there."""

import os
import re

from ledger.chain.store import Store
from ledger.state.revision import Revision
from ledger.state.workspace import Workspace

_MAX_SCRIPT_BYTES = 256 << 10
_BESIDE = re.compile(r"(?<![\w/.])(?:\.\./)+\w[\w./-]*")


def named_beside(store: Store, revision: Revision, space: Workspace) -> list[str]:
    """Each path such as `../results/table.txt` in the command or its scripts, and the folder that it is in."""
    if space.watched:
        return []
    files = [*space.binding_sources().values(), *space.binding_inputs().values()]
    scripts = [file for file in files if file.stored and file.size <= _MAX_SCRIPT_BYTES and _may_be_shell(file.path)]
    texts = [store.event(file.stored or 0).payload.decode(errors="replace") for file in scripts]
    words = {word for text in (*revision.registration.command, *texts) for word in _BESIDE.findall(text)}
    return sorted(path for word in words for path in (word, os.path.dirname(word)) if path.strip("./"))


def _may_be_shell(path: str) -> bool:
    return os.path.splitext(path)[1].lower() in ("", ".sh", ".bash", ".mk", ".r")
