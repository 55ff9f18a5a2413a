"""Seals on disk: reading one, and picking the current one from a folder of numbered seals."""

import os
import re
from itertools import pairwise
from pathlib import Path

from seals.envelope import MAX_SEAL_BYTES, BadSeal, Seal, open_seal, untrusted
from seals.findings import Finding


def read_text(path: Path) -> bytes:
    """A seal file's bytes, or just enough of them to show that it is too large."""
    with open(path, "rb") as file:
        return file.read(min(os.fstat(file.fileno()).st_size or MAX_SEAL_BYTES, MAX_SEAL_BYTES) + 1)


def read_seal(path: Path) -> Seal:
    return open_seal(read_text(path))


def numbered(folder: Path) -> list[tuple[int, Path]]:
    """The seal files of a series with their numbers, oldest first."""
    named = [(re.match(r"[0-9]+", path.name), path) for path in folder.iterdir() if path.suffix == ".json"]
    return sorted((int(found[0]), path) for found, path in named if found)


def bad_seal(path: Path, reason: object) -> Finding:
    return Finding("bad_seal", f"This seal can't be accepted: {reason}. Restore it from git or a copy.", path=str(path))


def current(folder: Path, trust: frozenset[str]) -> tuple[tuple[Path, Seal] | None, list[Finding]]:
    """The last seal with files, and what is wrong with the series.

    An older seal is taken only past seals that are sound, so damage never brings back an old state.
    """
    findings: list[Finding] = []
    series: list[tuple[int, Path, Seal]] = []
    chosen = None
    for number, path in reversed(numbered(folder)):
        try:
            if not path.is_file():
                raise BadSeal("it is not a regular file")
            seal = read_seal(path)
        except BadSeal as error:
            findings.append(bad_seal(path, error))
            if not chosen:
                return None, findings
            continue
        if not chosen and seal.statement.files:
            chosen = path, seal
        else:
            seal.statement.files = {}  # only its place in the series matters, and there may be hundreds
            if not chosen and seal.signer(trust) not in trust:
                findings.append(untrusted(seal.signer(), str(path)))
        series.append((number, path, seal))
    for (number, path, seal), (number_before, path_before, before) in pairwise(series):
        linked = seal.statement.predicate.get("previous", before.digest) == before.digest
        if number == number_before or not linked:
            message = (
                f"This seal doesn't follow {path_before.name}: one was removed, renamed or replaced. "
                "Restore the folder from git, or name the seal to check."
            )
            findings.append(Finding("seal_order", message, path=str(path)))
    if not chosen:
        message = "No numbered seal here (such as 0001-data.json) lists a file. Name the seal to check."
        findings.append(Finding("nothing_to_check", message, path=str(folder), inconclusive=True))
    return chosen, findings
