"""What a tap is told as its process starts."""

import fcntl
import os
import re
import sys
from binascii import crc32

from msgspec import Struct

from ledger.state.records import RULES, SignIn
from ledger.wire.stdout import Stdout

FOLDER_VARIABLE = "SEALTRAIL_TAP"
"""Names a private folder that holds the runner's `socket` and the tap's `config`."""
POSITION_VARIABLE = "SEALTRAIL_POSITION"
FOLDER_FD = 231
"""An inherited file that names the same folder, for a Python process that was started with an empty environment."""
UNIX_PROTOCOL = int(sys.platform == "linux")
"""The protocol number for a Unix socket that a replay's filter is to allow. Linux takes 1 to mean the usual 0."""
SITE = os.path.join(os.path.dirname(os.path.dirname(__file__)), "tap", "site")
"""The folder of the `sitecustomize` module that installs the tap."""
WITHOUT_SITE = r"\b(?:python[0-9.]*|PYTHON|PY)[\"')}]*(?: +-[bBdEIOPqsuv]+)* +-[bBdEIOPqsuv]*S"
"""Finds `python -S` in a command line. It loads no such module."""

_MACHINE = (
    r"(?:LD_|DYLD_|PYTHON|SEALTRAIL_|SEALS_|XDG_|CONDA_|GCONV_|GLIBC_|OPENSSL_|SSL_|SSH_|LC_|UV_).*"
    r"|.*(?:PATH|HOME|CACHE|CACHE_DIR|_PROXY|_proxy|_CA_BUNDLE|_VISIBLE_DEVICES|_CREDENTIALS)"
    r"|PWD|OLDPWD|TMPDIR|TEMP|TMP|USER|LOGNAME|SHELL|SHLVL|TERM|DISPLAY|LANG|VIRTUAL_ENV|MAKE\w*|MFLAGS|_"
)


def describes_machine(name: str) -> bool:
    """Whether a variable says where things are on this machine, so that its recorded value could break a program."""
    return re.fullmatch(_MACHINE, name) is not None


def fingerprint(value: str | None) -> int | None:
    """Enough to tell whether a variable changed, without keeping a secret value."""
    return None if value is None else crc32(os.fsencode(value))


def open_folder_fd(folder: str) -> bool:
    """Opens FOLDER_FD for children to inherit. False if that number is taken or too high for this system."""
    try:
        with open(f"{folder}/address", "rb") as file:
            fd = fcntl.fcntl(file, fcntl.F_DUPFD, FOLDER_FD)
    except OSError:
        return False
    if fd != FOLDER_FD:
        os.close(fd)
    return fd == FOLDER_FD


class Config(Struct, kw_only=True):
    """`root` is the folder that the study runs in. In a replay it stands in for `project`."""

    root: str
    project: str
    seed: int
    rules: int = RULES
    program: bool = False
    """Whether the command is a program, so that every Python process is a child."""
    watched: bool = False
    """Whether the kernel reports the files that are opened, so that the tap need not."""
    history: bool = False
    replay: bool = False
    reuses: bool = False
    """Whether this run may have an original, whose order it follows."""
    attested: bool = False
    """Only then does the runner need the credentials of a request, for its lookups."""
    restricted: bool = False
    """Whether the protocol has a budget or attestation, which no unrecorded call may get round."""
    gateway: str | None = None
    """What the gateway's addresses begin with."""
    guard: str | None = None
    """A "module:function" that each process calls first, with its recorder."""
    network_open: bool = False
    """Whether this is a replay in which the kernel doesn't block connections, so that only the taps can."""
    mirror: str | None = None
    """In a replay with no mounts, the folder that stands in for the root of the disk."""
    stdout: Stdout | None = None
    environment: dict[str, str | None] = {}
    """The recorded variables that came from outside the study."""
    own_variables: bool = True
    """Whether a process gets a recorded variable that the study set for it then, and does not set now."""
    inherited: dict[str, int | None] = {}
    """The fingerprint of each variable that the command was started with."""
    streams: list[int] = []
    """The inodes of the runner's own standard input and output."""
    sign_ins: list[SignIn] = []
    """In a replay, the outlines of the token exchanges that the run made."""
    silent_until_restart: int = 0
    on_cluster: bool = False
    worker: str | None = None
    """The name of the cluster worker that this process runs cells for."""
