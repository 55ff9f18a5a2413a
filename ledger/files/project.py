"""Looking at the project folder: what it holds, and which of that is the study's source."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from msgspec import Struct

from ledger.credentials import secret_file
from ledger.files.misplaced import PROTOCOL_FILE, refuse_misplaced_protocol
from ledger.state.protocol import Protocol
from seals.errors import Unusable
from seals.paths import git_ignored, matcher, secret, skipped

MAX_LISTED = 200_000
MAX_STORED_BYTES = 16 << 20
"""A file up to this size is stored in the ledger. Of a larger one, only the digests are."""

_DEPENDENCIES = re.compile(
    r"requirements[^/]*\.(txt|in)|pyproject\.toml|setup\.cfg|Pipfile(\.lock)?|(uv|poetry|pdm|pixi)\.lock"
    r"|environment\.ya?ml|pylock\.toml|\.python-version"
)


class Project(Struct):
    """`listing` has the relative name of each file, and of each folder with a "/" after it."""

    root: Path
    command: list[str]
    script: str | None
    protocol: Protocol
    listing: list[str]
    sources: list[str]


def is_secret(name: str) -> bool:
    return secret(name) or secret_file(name.rpartition("/")[2])


def nameable(text: str) -> bool:
    """Bytes that aren't UTF-8 reach Python as lone surrogates."""
    return text.isascii() or not re.search("[\ud800-\udfff]", text)


def list_project(root: Path, ledger: Path) -> list[str]:
    """Breadth first, so that a huge data folder is what the limit cuts."""
    names: list[str] = []
    own = os.path.relpath(ledger.resolve(), root)
    folders = [""]
    for prefix in folders:
        folder = os.path.join(root, prefix)
        try:
            entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
        except OSError:
            continue
        for entry in entries:
            name = prefix + entry.name
            if not nameable(name) or name == own or name.startswith(f"{own}-"):
                continue
            if entry.is_dir(follow_symlinks=False):
                if not skipped(folder, entry.name):
                    names.append(f"{name}/")
                    folders.append(f"{name}/")
            elif (len(names) < MAX_LISTED or name.endswith(".py")) and not (
                (".ledger" in entry.name or entry.name == ".git" or entry.is_symlink()) and skipped(folder, entry.name)
            ):
                names.append(name)
    return names


def read_protocol(root: Path) -> Protocol:
    path = root / PROTOCOL_FILE
    if not path.exists():
        return Protocol()
    from ledger.state.protocol_file import parse_protocol

    return parse_protocol(path.read_bytes())


def find_sources(root: Path, listing: list[str], protocol: Protocol, script: str | None) -> list[str]:
    files = [name for name in listing if not name.endswith("/")]
    defaults = [name for name in files if name.endswith(".py") or _DEPENDENCIES.fullmatch(name)]
    ignored = git_ignored(root, defaults) if set(defaults) - {script} else set()
    chosen = {name for name in defaults if name not in ignored}
    chosen.update(filter(matcher(protocol.sources), files))
    chosen.update(filter(None, [script, PROTOCOL_FILE]))
    return sorted(name for name in chosen if not is_secret(name) and os.path.isfile(os.path.join(root, name)))


def as_registered(command: Sequence[str]) -> list[str]:
    """`[script, *arguments]` with the script named from the current folder, or `["-m", module, *arguments]`."""
    root = Path.cwd()
    if not all(map(nameable, [*command, str(root)])):
        raise Unusable("The command or the project's path isn't valid UTF-8. Rename it.")
    if command[0] != "-m":
        if not os.path.isfile(command[0]):
            raise Unusable(f"There is no script at {command[0]}. Name the study's .py file, or use -m MODULE.")
        folder, name = os.path.split(command[0])
        script = os.path.relpath(os.path.join(os.path.realpath(folder), name), root)
        if script.startswith("../"):
            raise Unusable(
                f"{command[0]} is outside the current folder, which is the project that gets sealed."
                " Run the command from a folder that holds the script."
            )
        command = [script if not script.startswith("-") else f"./{script}", *command[1:]]
    return list(command)


def survey(command: list[str], ledger: Path) -> Project:
    """Of the current folder, for a command `as_registered`."""
    root, script = Path.cwd(), None if command[0] == "-m" else command[0].removeprefix("./")
    refuse_misplaced_protocol(root, command, ledger)
    protocol = read_protocol(root)
    listing = list_project(root, ledger)
    return Project(root, command, script, protocol, listing, find_sources(root, listing, protocol, script))
