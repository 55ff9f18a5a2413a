"""Looking at the project folder: what it holds, and which of that is the study's source."""

import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from msgspec import Struct

from ledger.credentials import Secrets, secret_file
from ledger.files.misplaced import PROTOCOL_FILE, refuse_misplaced_protocol
from ledger.state.protocol import Protocol
from seals.paths import git_ignored, matcher, secret, skipped
from seals.scopes import beside
from seals.store import MANIFEST, export_manifest

MAX_LISTED = 200_000
MAX_STORED_BYTES = 16 << 20
"""A file up to this size is stored in the ledger. Of a larger one, only the digests are."""

_DEPENDENCIES = re.compile(
    r"requirements[^/]*\.(txt|in)|pyproject\.toml|setup\.cfg|Pipfile(\.lock)?|(uv|poetry|pdm|pixi)\.lock"
    r"|environment\.ya?ml|pylock\.toml|\.python-version"
)


class Project(Struct):
    """`listing` has the relative name of each file, and of each folder with a "/" after it. NUL ends each."""

    root: Path
    command: list[str]
    scripts: list[str]
    protocol: Protocol
    listing: str
    sources: list[str]


def is_secret(name: str) -> bool:
    return secret(name) or secret_file(name.rpartition("/")[2])


def learn_keys(secrets: Secrets, path: str | Path) -> bool:
    """So that a key which the study copies elsewhere is removed from what is stored. False if there is no such file."""
    if not os.path.isfile(path) or not os.access(path, os.R_OK):
        return False
    with open(path, "rb") as file:
        secrets.key_file(file.read(1 << 16))
    return True


def secrets_at_hand(root: Path, key_files: Iterable[str]) -> Secrets:
    """The credentials in the environment, in the key files at the project's top, and in those that are named."""
    secrets = Secrets(os.environ)
    for name in sorted({*filter(is_secret, os.listdir(root)), *key_files}):
        learn_keys(secrets, root / name)
    return secrets


def nameable(text: str) -> bool:
    """Bytes that aren't UTF-8 reach Python as lone surrogates."""
    return text.isascii() or not re.search("[\ud800-\udfff]", text)


def list_project(root: Path, ledger: Path, limit: float = MAX_LISTED) -> list[str]:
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
            elif (len(names) < limit or name.endswith(".py")) and not (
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


def find_sources(root: Path, listing: list[str], protocol: Protocol, scripts: Sequence[str] = ()) -> list[str]:
    files = [name for name in listing if not name.endswith("/")]
    manifests = (name.removesuffix(MANIFEST) for name in files if name.endswith(f"/{MANIFEST}"))
    exports = tuple(folder for folder in manifests if export_manifest(root / folder))
    files = [name for name in files if not name.startswith(exports)]  # their scripts are copies of earlier ones
    defaults = [name for name in files if name.endswith(".py") or _DEPENDENCIES.fullmatch(name)]
    ignored = git_ignored(root, defaults) if set(defaults) - set(scripts) else set()
    chosen = {name for name in defaults if name not in ignored}
    chosen.update(filter(matcher([glob for glob in protocol.sources if not glob.startswith("../")]), files))
    chosen.update(filter(nameable, beside(root, protocol.sources)))
    chosen.update([*scripts, PROTOCOL_FILE])
    return sorted(name for name in chosen if not is_secret(name) and os.path.isfile(os.path.join(root, name)))


def survey(command: list[str], scripts: list[str], ledger: Path) -> Project:
    """Looks at the current folder. `scripts` are the files that the command names as its code."""
    root = Path.cwd()
    refuse_misplaced_protocol(root, command, ledger)
    protocol = read_protocol(root)
    listing = list_project(root, ledger)
    sources = find_sources(root, listing, protocol, scripts)
    return Project(root, command, scripts, protocol, "\0".join([*listing, ""]), sources)
