"""What a tap is told as its process starts."""

from msgspec import Struct

FOLDER_VARIABLE = "SEALTRAIL_TAP"
"""Names a private folder that holds the runner's `socket` and the tap's `config`."""
POSITION_VARIABLE = "SEALTRAIL_POSITION"


class Config(Struct, kw_only=True):
    """`root` is the folder that the study runs in. In a replay it stands in for `project`."""

    root: str
    project: str
    seed: int
    history: bool = False
    replay: bool = False
    attested: bool = False
    """Only then does the runner need the credentials of a request, for its lookups."""
    guard: str | None = None
    """A "module:function" that each process calls first, with its recorder and whether it is the first."""
    home: str | None = None
    """A replay's temporary folder."""
    environment: dict[str, str | None] = {}
    silent_until_restart: int = 0
    on_cluster: bool = False
    worker: str | None = None
    """The name of the cluster worker that this process runs cells for."""
