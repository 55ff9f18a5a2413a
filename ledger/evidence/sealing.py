"""Making a ledger's seals: each is an event, and a numbered file beside the ledger."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

import msgspec

from ledger.chain.event import Event, now
from ledger.chain.store import Store
from ledger.chain.writer import Writer
from ledger.state.pipeline import Pipeline
from seals.digests import Digest
from seals.envelope import Statement, open_seal, sign_with_digest
from seals.keys import Signer
from seals.paths import write_new
from seals.store import EXPORT_TYPE as EXPORT_TYPE
from seals.store import MANIFEST as MANIFEST

LEDGER_TYPE = "urn:sealtrail:ledger:v1"
_EMPTY_LINE = b"{}\n"
"""A seal event's body has this before the envelope."""


class Predicate(msgspec.Struct, kw_only=True, forbid_unknown_fields=True):
    """What a ledger's seal states. `size` and `head` describe the ledger just before the seal's own event.

    `current` and `outputs` let `seals check` work with no ledger. They name the current revisions, and the files
    that those wrote, under the revision that each is held to. `current` is None in a seal that changes neither.
    """

    ledger: str
    size: int
    head: str
    previous: str | None
    number: int
    revision: str | None
    time: int
    purpose: str
    scopes: list[str] = []
    excludes: list[str] = []
    current: list[str] | None = None
    outputs: dict[str, list[str]] = {}

    @property
    def file_name(self) -> str:
        return "-".join(filter(None, [f"{self.number:04d}", self.revision, self.purpose])) + ".json"


class Manifest(msgspec.Struct, kw_only=True, forbid_unknown_fields=True):
    """The predicate of an export's manifest. Outside the `whole` revisions, the `withheld` kinds have no body.

    `simulated` names the revisions that asked a simulated model, which a withheld one couldn't show otherwise.
    """

    ledger: str
    size: int
    head: str
    withheld: list[str]
    whole: list[str] = []
    simulated: list[str] = []
    include_ignored: bool = True
    scopes: list[str] = []
    excludes: list[str] = []


def in_export(path: str) -> str:
    """Where a replayable export keeps a project's file. The export's own files, and git's, take some names."""
    folder, slash, name = path.rpartition("/")
    taken = path.lower() in ("readme.md", MANIFEST) or name in (".gitignore", ".gitattributes")
    return f"{folder}{slash}project.{name.lstrip('.')}" if taken else path


class Sealed(msgspec.Struct):
    """A seal that the ledger holds at `seq`."""

    seq: int
    predicate: Predicate
    digest: str
    signer: str


def seals_folder(ledger: Path) -> Path:
    return ledger.parent / f"{ledger.stem}.seals"


def ledger_id(store: Store) -> str:
    """The first event's hash, which its salt makes unique."""
    return store.hash_at(1).hex()


class Sealer:
    """Adds seals to a ledger. `seals` are those that it has already, as verifying returned them."""

    def __init__(self, writer: Writer, signer: Signer, seals: list[Sealed]) -> None:
        self._writer, self._signer, self.seals = writer, signer, seals
        self._folder = seals_folder(writer.path)

    def seal(
        self,
        purpose: str,
        revision: str | None = None,
        files: Mapping[str, Digest] | None = None,
        scopes: Sequence[str] = (),
        excludes: Sequence[str] = (),
        pipeline: Pipeline | None = None,
    ) -> tuple[Event, Path]:
        """Commits the pending events together with their seal, and then writes its file."""
        writer = self._writer
        predicate = Predicate(
            ledger=ledger_id(writer),
            size=writer.size,
            head=writer.head.hex(),
            previous=self.seals[-1].digest if self.seals else None,
            number=len(self.seals) + 1,
            revision=revision,
            time=now(),
            purpose=purpose,
            scopes=list(scopes),
            excludes=list(excludes),
            current=pipeline.current if pipeline else None,
            outputs=self._public_outputs(pipeline, files or {}) if pipeline else {},
        )
        statement = Statement(files or {}, LEDGER_TYPE, msgspec.to_builtins(predicate))
        data, digest = sign_with_digest(statement, self._signer, _EMPTY_LINE)
        event = Event(writer.size + 1, revision, "seal", None, None, predicate.time, data)
        writer.append(event)
        writer.commit()
        self.seals.append(Sealed(event.seq, predicate, digest, self._signer.fingerprint))
        self.publish(event)
        return event, self.newest_file()

    def _public_outputs(self, pipeline: Pipeline, files: Mapping[str, Digest]) -> dict[str, list[str]]:
        """The predicate's `outputs`. A name that no seal lists is private, so it is left out."""
        if not (held := pipeline.held_outputs()):
            return {}
        public = set(files)
        last_seals = {sealed.predicate.revision: sealed.seq for sealed in self.seals}
        for name in last_seals.keys() & {*pipeline.current, *held}:
            public.update(open_seal(self._writer.event(last_seals[name]).payload).statement.files)
        return {name: listed for name, paths in held.items() if (listed := [each for each in paths if each in public])}

    def newest_file(self) -> Path:
        return self.file_of(self.seals[-1])

    def file_of(self, sealed: Sealed) -> Path:
        return self._folder / sealed.predicate.file_name

    def publish(self, newest: Event | None = None) -> None:
        """Writes the files that are missing, as after a crash between a seal's commit and its file."""
        present = set(os.listdir(self._folder)) if self._folder.is_dir() else set()
        for sealed in self.seals:
            if sealed.predicate.file_name not in present:
                event = newest if newest and newest.seq == sealed.seq else self._writer.event(sealed.seq)
                write_new(self.file_of(sealed), memoryview(event.data or b"")[len(_EMPTY_LINE) :])
        key_name = f"{self._signer.fingerprint.partition(':')[2][:16]}.pem"
        if key_name not in present and any(each.signer == self._signer.fingerprint for each in self.seals):
            write_new(self._folder / key_name, self._signer.public_pem)
