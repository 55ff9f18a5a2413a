"""A seal's scopes: the folders and globs under which no file may be added.

A predicate may hold `scopes` and `excludes`, both gitignore-style globs, and `include_ignored`,
which makes git-ignored files count too. A scope that begins with `../` names files beside the sealed folder.
"""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from seals.paths import git_ignored, matcher, safe_name, secret, walk

_SPECIAL = r"[\\*?\[\]\s]"
_FOLDER_GLOB = re.compile(rf"/((?:\\.|(?!{_SPECIAL}).)+)/", re.DOTALL)


def file_glob(name: str) -> str:
    """The glob that matches just this name."""
    return "/" + re.sub(_SPECIAL, r"\\\g<0>", name)


def folder_glob(name: str) -> str:
    """The glob for everything in a folder; "." is the root."""
    return "**" if name == "." else file_glob(name) + "/"


def inside(root: Path, path: str | Path) -> bool:
    """Is `path` still under `root` once links are followed?"""
    return Path(os.path.realpath(path)).is_relative_to(os.path.realpath(root))


def beside(root: Path, globs: Sequence[str]) -> list[str]:
    """The files that globs such as `../data/*.csv` name. Only the folder before the first wildcard is searched."""
    names = []
    for glob in globs:
        if found := re.fullmatch(r"((?:\.\./)+(?:[^/*?\[]+/)*)(.*)", glob):
            start, rest = found.groups()
            folder = Path(os.path.abspath(root / start))
            if rest and (folder / rest).is_file():
                matching = [rest]
            else:
                matching = [*filter(matcher([f"/{rest or '**'}"]), walk(folder))] if folder.is_dir() else []
            names += [os.path.relpath(folder / name, root) for name in matching]
    return names


def in_scope(root: Path, predicate: dict[str, Any]) -> set[str]:
    """Every entry that is now under the scopes, but for excluded and secret ones."""
    scopes = [glob for glob in predicate.get("scopes", []) if not glob.startswith("../")]
    folders = [_plain_folder(glob) for glob in scopes]
    names: set[str] = set()
    for folder in filter(None, folders):  # straight there, which also reaches one that `walk` would skip
        if os.path.isdir(root / folder) and inside(root, root / folder):
            names.update(f"{folder}/{name}" for name in walk(root / folder, strict=True))
    if not all(folders):
        names = set(filter(matcher(scopes), names.union(walk(root, strict=True))))
    names.update(beside(root, predicate.get("scopes", [])))
    excluded = matcher(predicate.get("excludes", []))
    return {name for name in names if not secret(name) and not excluded(name)}


def counted(root: Path, predicate: dict[str, Any], names: set[str]) -> set[str]:
    """The names that count as added files: all but those that git ignores, unless the seal includes them."""
    return names if predicate.get("include_ignored") else names - git_ignored(root, names)


def _plain_folder(glob: str) -> str | None:
    """The inverse of `folder_glob`, for a glob with no wildcard."""
    found = _FOLDER_GLOB.fullmatch(glob)
    name = re.sub(r"(?s)\\(.)", r"\1", found[1]) if found else ""
    return name if safe_name(name) else None
