"""Seal files and folders, with no ledger."""

import os
from collections.abc import Sequence
from pathlib import Path

import msgspec

from seals.digests import digest_file, in_parallel
from seals.envelope import FILES_TYPE, Statement, sign
from seals.errors import Unusable
from seals.keys import load_signer
from seals.paths import matcher, secret, write_new
from seals.scopes import counted, file_glob, folder_glob, in_scope, inside


class Created(msgspec.Struct):
    """What was sealed, and how many files were left out as git-ignored."""

    files: int
    ignored: int
    signer: str


def create(
    paths: Sequence[Path],
    output: Path,
    root: Path,
    *,
    excludes: Sequence[str] = (),
    include_ignored: bool = False,
) -> Created:
    """Write a new seal of `paths`, under their names relative to `root`. A folder becomes a scope."""
    if os.path.lexists(output):
        raise Unusable(f"{output} exists, and a seal never overwrites a file. Give -o a new name.")
    given = {_name(root, path) for path in paths}
    folders = sorted(name for name in given if (root / name).is_dir())
    itself = os.path.relpath(os.path.realpath(output), os.path.realpath(root))
    predicate = {
        "scopes": [folder_glob(name) for name in folders],
        "excludes": [*excludes, *([file_glob(itself)] if folders and inside(root, output) else [])],
        "include_ignored": include_ignored,
    }
    found, excluded = in_scope(root, predicate), matcher(excludes)
    named = {name for name in given.difference(folders) if not excluded(name)}
    names = sorted(counted(root, predicate, found) | named)
    ignored = len(found.difference(names))
    if not names:
        advice = "git ignores them all: pass --include-ignored" if ignored else "Check the paths and globs"
        raise Unusable(f"There are no files to seal. {advice}.")
    for name in names:
        path = root / name
        if not os.path.isfile(path) or (path.is_symlink() and not inside(root, path)):
            raise Unusable(
                f"{path} is not a regular file inside {root.absolute()}: it is a link, a special file or "
                "a folder that can't be read. Leave it out with --exclude, or put a copy in its place."
            )
    signer = load_signer()
    digests = in_parallel(lambda name: digest_file(root / name), names)
    write_new(output, sign(Statement(dict(zip(names, digests, strict=True)), FILES_TYPE, predicate), signer))
    return Created(len(names), ignored, signer.fingerprint)


def _name(root: Path, path: Path) -> str:
    if not inside(root, path):
        raise Unusable(f"{path} leads outside {root.absolute()}. Give --root a folder that holds it.")
    name = os.path.relpath(path, root)
    if name.split("/")[0] == ".." or os.path.realpath(root / name) != os.path.realpath(path):
        name = os.path.relpath(os.path.realpath(path), os.path.realpath(root))  # spelled through a link
    if secret(name):
        raise Unusable(f"{path} may hold secrets, and its digest would let others guess them. Leave it out.")
    return name
