"""The project's files at one moment. Where there is no watch, a run is compared with this afterwards."""

from typing import NamedTuple

import msgspec

from ledger.chain.store import Store
from ledger.state.workspace import Workspace


class Found(NamedTuple):
    """`blake3` is empty for a file that was too large to read, which is known by its size and time alone."""

    blake3: str
    size: int
    mode: int
    modified: int


def read(store: Store, workspace: Workspace) -> dict[str, Found]:
    """Every project file but the key files, as the revision found it. Empty if the revision took no snapshot."""
    if workspace.snapshot is None:
        return {}
    return msgspec.json.decode(store.event(workspace.snapshot).payload, type=dict[str, Found])
