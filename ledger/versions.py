"""The interpreter and the packages that this process runs with."""

import os
import sys
from collections.abc import Sequence


def interpreter() -> str:
    return f"{sys.implementation.name} {sys.version.split()[0]}"


def platform() -> str:
    return f"{sys.platform} {os.uname().machine}"


def packages(folders: Sequence[str] | None = None) -> dict[str, str]:
    """From the names of the `.dist-info` folders, which takes a hundredth of the time of reading them."""
    return {name: version for name, (version, _) in _installed(sys.path if folders is None else folders).items()}


def unindexed() -> dict[str, str]:
    """The packages that came from a "path", from "git" or from a "url", and not from a package index.

    The address itself is left out, since it may be private or hold a password.
    """
    found = {}
    for name, (_, folder) in _installed(sys.path).items():
        direct = _text(f"{folder}/direct_url.json")
        if direct and _text(f"{folder}/INSTALLER").strip() != b"conda":  # conda notes where it built the package
            found[name] = "git" if b'"vcs_info"' in direct else "path" if b'"file:' in direct else "url"
    return found


def _installed(folders: Sequence[str]) -> dict[str, tuple[str, str]]:
    """By name, each package's version and `.dist-info` folder."""
    found: dict[str, tuple[str, str]] = {}
    for folder in folders:
        if os.path.isdir(folder):
            for entry in os.listdir(folder):
                if entry.endswith(".dist-info"):
                    name, _, version = entry.removesuffix(".dist-info").partition("-")
                    found.setdefault(name.lower().replace("_", "-").replace(".", "-"), (version, f"{folder}/{entry}"))
    return dict(sorted(found.items()))


def _text(path: str) -> bytes:
    try:
        with open(path, "rb") as file:
            return file.read(1 << 16)
    except OSError:
        return b""
