"""Opening a ledger to add to it: locked, checked, and with a key to seal with."""

from pathlib import Path
from typing import Self

from ledger.chain import rescue
from ledger.chain.event import Event, now
from ledger.chain.writer import Writer
from ledger.evidence import checked
from ledger.evidence.seal_checks import seal_files
from ledger.evidence.sealing import Sealer, seals_folder
from ledger.evidence.stamping import stamp_or_warn
from ledger.evidence.verify import (
    Broken,
    Verdict,
    check,
    fold,
    refusing_damage,
    require_intact,
)
from ledger.state import records as r
from ledger.state.pipeline import Pipeline
from ledger.state.revision import Revision
from seals.errors import Unusable
from seals.keys import load_signer

RECENT_EVENTS = 20_000
"""Opening checks every header and seal, and the bodies of at least this many of the newest events.
An older body is checked when it is read."""


class WritableLedger:
    """A verified ledger, locked for one writer. The newest revision is folded in full, unless it is closed and long."""

    def __init__(self, path: Path, *, create: bool = False) -> None:
        if create and not path.exists() and not rescue.beside(path).exists() and seal_files(path):
            raise Broken(
                f"{seals_folder(path)} holds the seals of a ledger, and {path} is missing. Restore that"
                " ledger, or pass --ledger with a new name."
            )
        signer = load_signer() if create or path.exists() else None
        self._stamps = checked.stamps_of([path, Path(f"{path}-wal"), *seal_files(path)])
        with refusing_damage(path):
            self.writer = Writer(path, create_missing=create)
        try:
            self.verdict = self._check()
            self.sealer = Sealer(self.writer, signer or load_signer(), self.verdict.seals)
            self.sealer.publish()
        except BaseException:
            self.writer.close()
            raise
        self.newest: Revision | None = self.verdict.revisions.get("".join(self.names[-1:]))

    def _check(self) -> Verdict:
        writer = self.writer
        with refusing_damage(writer.path):
            begins = {each.revision: each.seq for each in writer.select("kind = 'registration'", bodies=False)}
        self._begins = [seq for name, seq in begins.items() if name is not None]
        self.names = [name for name in begins if isinstance(name, str)]
        recent = max(1, writer.size - RECENT_EVENTS)
        if writer.size >= checked.FROM_EVENTS and (sound := checked.recall(writer.path, self._stamps, writer.head)):
            writer.check_as_read()
            newest = {name: fold(writer, name) for name in self.names[-1:] if begins[name] >= recent}
            return Verdict(sealed_events=writer.size, seals=sound.seals, revisions=newest, unblinded=sound.unblinded)
        needed = [seq for seq in begins.values() if seq >= recent]
        if self.names and (recent == 1 or self._still_open(self.names[-1])):
            needed.append(begins[self.names[-1]])
        fold_from = 1 if recent == 1 else min(needed, default=writer.size + 1)
        keep = {*self.names[-1:]}.__contains__
        verdict = check(writer, seal_files(writer.path), frozenset(), keep, min(recent, fold_from), fold_from)
        require_intact(verdict, writer.path)
        if verdict.withheld or verdict.manifest:
            raise Unusable(f"{writer.path} is a public copy, and nothing can be added to it. Use the original.")
        if verdict.cut_mid_commit:
            raise Broken(f"{writer.path} was cut short: its last revision lacks a seal. Restore it from a copy.")
        return verdict

    def _still_open(self, name: str) -> bool:
        ending = self.writer.select("kind IN ('close', 'seal') AND revision = ?", name, bodies=False)
        return [event.kind for event in ending][-2:] != ["close", "seal"]

    def revision(self, name: str) -> Revision:
        """Any revision, folded in full."""
        if name not in self.verdict.revisions:
            self.verdict.revisions[name] = fold(self.writer, name)
        return self.verdict.revisions[name]

    @property
    def open_revision(self) -> Revision | None:
        return self.newest if self.newest is not None and self.newest.status == "open" else None

    def append_outside(self, kind: str, data: bytes, ref: int | None = None, pipeline: Pipeline | None = None) -> Path:
        """Adds one sealed event that belongs to no revision. Returns its seal's file."""
        self.writer.append(Event(self.writer.size + 1, None, kind, None, ref, now(), data))
        path = self.sealer.seal(kind.lstrip("_"), pipeline=pipeline)[1]
        if self._begins:
            registered = self.writer.event(self._begins[-1] + 1)  # the newest revision's `protocol`
            stamp_or_warn(path, r.read(r.PublicProtocol, registered.data or b"").protocol)
        return path

    def unblind(self, revision: str) -> None:
        if revision not in self.verdict.unblinded:
            self.append_outside("unblind", r.encode(r.Unblind(revision=revision)))
            self.verdict.unblinded.add(revision)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error: object, *_: object) -> None:
        writer, seals = self.writer, self.sealer.seals
        at_rest = error is None and writer.size >= checked.FROM_EVENTS and seals and seals[-1].seq == writer.size
        writer.close()
        if (
            at_rest
            and next((each.predicate.purpose for each in reversed(seals) if each.predicate.revision), "") == "evidence"
        ):
            # A seal's file keeps the stamp that it had when it was checked.
            own = (self.sealer.file_of(sealed) for sealed in seals if sealed.predicate.file_name not in self._stamps)
            stamps = self._stamps | checked.stamps_of([writer.path, *own])
            checked.remember(writer.path, checked.Checked(stamps, writer.head, seals, self.verdict.unblinded))
