"""A folder of numbered seals: whether they follow each other, and which of them the files are held to.

In a plain series that is the last seal with files. A ledger's seals belong to revisions, and their predicates say
which revisions are `current` and which of them last wrote each of the `outputs`. Then it is the last seal of each
current revision, and of the revision that is still open.
"""

from itertools import pairwise
from pathlib import Path

from msgspec import structs

from seals.digests import Digest
from seals.envelope import BadSeal, Seal, Statement, untrusted
from seals.findings import Finding
from seals.store import bad_seal, numbered, read_seal

_RESTORE = "Restore the folder from git, or name the seal to check."


def _revision(seal: Seal) -> str:
    """The name of the seal's revision, or "" if it belongs to none."""
    return str(seal.statement.predicate.get("revision") or "")


class Series:
    """`chosen` are the seals that count, oldest first. `findings` are what is wrong with the series itself.

    An older seal is taken only past seals that are sound, so damage never brings back an old state.
    """

    def __init__(self, folder: Path, trust: frozenset[str]) -> None:
        self.chosen: list[tuple[Path, Seal]] = []
        self.findings: list[Finding] = []
        self._trust = trust
        self._current: list[str] = []
        self._outputs: dict[str, list[str]] = {}
        self._newest_unseen = False
        self._wanted: set[str] | None = None
        """The revisions whose last seal is still to be found. None until a seal has said which count."""
        read: list[tuple[int, Path, Seal]] = []
        for number, path in reversed(numbered(folder)):
            try:
                if not path.is_file():
                    raise BadSeal("it is not a regular file")
                read.append((number, path, read_seal(path)))
                self._consider(*read[-1][1:])
            except BadSeal as error:
                self.findings.append(bad_seal(path, error))
                if self._wanted is None:
                    return
        self._check_order(read)
        if self._wanted and not self.findings:
            message = f"The seals of {min(self._wanted)} are missing. {_RESTORE}"
            self.findings.append(Finding("seal_order", message, path=str(folder)))
        if not any(seal.statement.files for _, seal in self.chosen):
            message = "No numbered seal here (such as 0001-data.json) lists a file. Name the seal to check."
            if self._wanted is not None:
                message = "No current revision has a file in its seal. Name the seal to check."
            self.findings.append(Finding("nothing_to_check", message, path=str(folder), inconclusive=True))

    def _consider(self, path: Path, seal: Seal) -> None:
        """Takes each seal in turn, newest first."""
        predicate, deciding = seal.statement.predicate, self._wanted is None
        revision = _revision(seal)
        if deciding and predicate.get("current") is not None:
            self._current, self._outputs = list(predicate["current"]), predicate.get("outputs", {})
            self._wanted = {*self._current, *self._outputs}
            self._newest_unseen = True
        if self._wanted is None:
            take = bool(seal.statement.files)
            if take:
                self._current, self._wanted = [revision], set()
        else:
            if self._newest_unseen and revision:
                self._newest_unseen = False
                if predicate.get("purpose") != "evidence":  # so it is open
                    self._current.append(revision)
                    self._wanted.add(revision)
            take = revision in self._wanted
            self._wanted.discard(revision)
        if take:
            self.chosen.insert(0, (path, seal))
        else:
            seal.statement.files = {}  # only its place in the series matters, and there may be hundreds
        if (take or deciding) and seal.signer(self._trust) not in self._trust:
            self.findings.append(untrusted(seal.signer(), str(path)))

    def _check_order(self, newest_first: list[tuple[int, Path, Seal]]) -> None:
        for (number, path, seal), (number_before, path_before, before) in pairwise(newest_first):
            linked = seal.statement.predicate.get("previous", before.digest) == before.digest
            if number == number_before or not linked:
                message = f"This seal doesn't follow {path_before.name}: one was removed, renamed or replaced."
                self.findings.append(Finding("seal_order", f"{message} {_RESTORE}", path=str(path)))

    def statement(self) -> tuple[Statement, dict[str, str]]:
        """The chosen seals as one, under the newest one's scopes, and the revision that each file is held to.

        An output is held to its last writer, and any other file to the newest revision that lists it.
        """
        held: dict[str, tuple[Digest, str]] = {}
        written: set[str] = set()
        for _, seal in self.chosen:
            files, revision = seal.statement.files, _revision(seal)
            if revision in self._current:
                held |= {name: (digest, revision) for name, digest in files.items() if name not in written}
            for name in self._outputs.get(revision, ()):
                if name in files:
                    held[name] = files[name], revision
                    written.add(name)
                else:  # the revision removed it, or left it out of its seal
                    held.pop(name, None)
        newest = self.chosen[-1][1].statement
        merged = structs.replace(newest, files={name: held[name][0] for name in sorted(held)})
        return merged, {name: revision for name, (_, revision) in held.items() if revision}
