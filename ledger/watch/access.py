"""What the watch reports."""

import os
from typing import NamedTuple

STUDY = 0
"""The owner of whatever no action does. An action owns its accesses by the seq of its intent."""
FIRST_PROGRAM = 1 << 29
"""The runner numbers the programs that Python starts from here, and each owns its accesses."""


class Access(NamedTuple):
    """One thing that a process is about to do.

    | `use` | `path` | `other` |
    | --- | --- | --- |
    | read | a file | |
    | run | a file | its arguments, with a NUL between two |
    | write | a file to be replaced or removed | |
    | update | a file to be changed, which keeps what it holds | |
    | append | a file to be added to, by a process that can't read it |
    | look | a file whose time `make` asks for | |
    | mode | a file whose permissions a program changes | |
    | named, named to write | with no watch: a file whose name goes to C code or another program | |
    | folder | a folder to be made | |
    | temporary | a private file or folder to be made in a temporary folder | |
    | move | what is renamed | its new name |
    | connect | `host:port`, or the path of a Unix socket | the program's name |
    | listen | the inode of the listening socket | the program's name |
    """

    use: str
    path: str
    other: str = ""
    owner: int = STUDY
    thread: int = 0

    def uses(self) -> list[tuple[str, str]]:
        """What it amounts to for each single file. A folder that is renamed takes its files along."""
        use, path, target = self[:3]
        if use == "read" and path.endswith(".pyc") and "/__pycache__/" in path:
            folder, _, compiled = path.rpartition("/__pycache__/")
            return [(use, f"{folder}/{compiled.partition('.')[0]}.py")]  # Python runs it without opening the source
        if use != "move":
            return [("update" if use in ("mode", "append") else use, path)]
        inside = [""]
        for folder, folders, files in () if os.path.islink(path) else os.walk(path):
            inside += [f"{folder[len(path) :]}/{name}" for name in (*folders, *files)]
        return [each for name in inside for each in (("update", path + name), ("write", target + name))]


def use_of(flags: int) -> str:
    """What opening a file with these flags amounts to."""
    if flags & os.O_TRUNC:
        return "write"
    if flags & os.O_WRONLY and flags & os.O_APPEND:
        return "append"
    return "update" if flags & (os.O_RDWR | os.O_CREAT) else "read"
