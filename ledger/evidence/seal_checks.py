"""Checking a ledger against its seal events, the seal files beside it, and an export's manifest."""

import re
from pathlib import Path
from typing import TypeVar

import msgspec

from ledger.chain.event import Event
from ledger.chain.store import Store
from ledger.evidence.sealing import (
    EXPORT_TYPE,
    LEDGER_TYPE,
    MANIFEST,
    Manifest,
    Predicate,
    Sealed,
    ledger_id,
    seals_folder,
)
from ledger.state.records import PUBLIC_KINDS
from seals.check import compare, inside_only
from seals.envelope import BadSeal, Seal, open_seal, untrusted
from seals.findings import Finding
from seals.store import bad_seal, export_manifest, read_seal

_P = TypeVar("_P", Predicate, Manifest)


def _predicate(seal: Seal, type_uri: str, shape: type[_P]) -> _P:
    if seal.statement.predicate_type != type_uri:
        raise BadSeal(f"it isn't of the type {type_uri}")
    try:
        return msgspec.convert(seal.statement.predicate, shape)
    except msgspec.ValidationError as error:
        raise BadSeal(f"its predicate is malformed ({error})") from None


def inside(store: Store, event: Event, before: list[Sealed]) -> tuple[Sealed, Seal]:
    """Opens a seal event, and raises BadSeal unless it seals exactly the events before it."""
    if not (event.data or b"").startswith(b"{}\n") or event.seq == 1:
        raise BadSeal("it holds no envelope")
    seal = open_seal(event.payload)
    stated = _predicate(seal, LEDGER_TYPE, Predicate)
    if stated.ledger != ledger_id(store):
        raise BadSeal("it is another ledger's, or the ledger was rewritten from its first event")
    if stated.size != event.seq - 1:
        raise BadSeal(f"it seals {stated.size} events, and {event.seq - 1} come before it")
    if stated.head != store.hash_at(stated.size).hex():
        since = before[-1].seq if before else 1
        raise BadSeal(f"one of the events {since} to {stated.size} was rewritten after it was signed")
    if (stated.number, stated.previous) != (len(before) + 1, before[-1].digest if before else None):
        raise BadSeal("it doesn't follow the seal before it")
    if (event.revision, event.task, event.ref, event.time) != (stated.revision, None, None, stated.time):
        raise BadSeal("its event's header isn't the one that was signed")
    if not re.fullmatch(r"[0-9]+(-r[0-9]{1,18})?-[a-z]{1,32}\.json", stated.file_name):
        raise BadSeal("its revision and purpose don't make a file's name")
    return Sealed(event.seq, stated, seal.digest, seal.signer()), seal


def seal_files(ledger: Path) -> list[Path]:
    folder = seals_folder(ledger)
    return sorted(folder.glob("[0-9]*.json")) if folder.is_dir() else []


def outside(store: Store, files: list[Path], seals: list[Sealed]) -> tuple[list[Finding], set[int]]:
    """Compares the seal files with the ledger. Returns the findings, and the numbers of the seals that match."""
    findings: list[Finding] = []
    confirmed: set[int] = set()
    by_digest = {sealed.digest: sealed for sealed in seals}
    contradictions: dict[str, Finding] = {}
    for path in files:
        try:
            if not path.is_file():
                raise BadSeal("it is not a regular file")
            seal = read_seal(path)
            stated = _predicate(seal, LEDGER_TYPE, Predicate)
        except BadSeal as error:
            findings.append(bad_seal(path, error))
            continue
        if held := by_digest.get(seal.digest):
            if held.signer not in seal.signers:
                findings.append(bad_seal(path, "the ledger holds it under another key's signature"))
            elif path.name == stated.file_name:
                confirmed.add(stated.number)
            continue
        if store.size and stated.ledger != ledger_id(store):
            code, seq = "swapped", None
            message = "This seal is of another ledger: the ledger was replaced, or made again."
        elif stated.size >= store.size:
            code, seq = "truncated", store.size + 1
            message = (
                f"The ledger was cut short or rolled back: this seal expects {stated.size + 1} events,"
                f" and {store.size} were found."
            )
        else:
            code, seq = "forked", stated.size + 1
            message = "The ledger doesn't hold this seal: its history was rewritten, or forked from an old copy."
        advice = "Restore the ledger that was sealed, or move these seals away with it."
        if code == "truncated" or code not in contradictions:  # the newest seal has the fullest count
            contradictions[code] = Finding(code, f"{message} {advice}", seq, path=str(path))
    return findings + list(contradictions.values()), confirmed


def doubts(store: Store, seals: list[Sealed], confirmed: set[int], trust: frozenset[str]) -> list[Finding]:
    """The reasons why an intact ledger is still unproven: an untrusted key, a missing seal or an unsealed end."""
    findings = [untrusted(signer) for signer in sorted({sealed.signer for sealed in seals} - trust)]
    folder = seals_folder(store.path)
    missing = [sealed.predicate.file_name for sealed in seals if sealed.predicate.number not in confirmed]
    if not store.size:
        findings.append(Finding("nothing_to_check", "The ledger holds no event.", inconclusive=True))
    elif not confirmed:
        message = (
            f"The chain is intact, but its end is unproven: {folder} holds no seal, so events may have been"
            " cut off. Get that folder from git or from the author."
        )
        findings.append(Finding("unsealed", message, inconclusive=True))
    elif missing:
        message = f"{folder} lacks {', '.join(missing[:5])}, so part of the ledger is unproven. Restore the folder."
        findings.append(Finding("unsealed", message, inconclusive=True))
    elif seals[-1].seq < store.size:
        message = (
            f"The last {store.size - seals[-1].seq} events are chained but unsealed, so the end is unproven:"
            " the writer is still running, or died. Resume with the same `ledger run`, or `ledger freeze`."
        )
        findings.append(Finding("unsealed", message, seals[-1].seq + 1, inconclusive=True))
    return findings


class Bodies(msgspec.Struct):
    """Which bodies a ledger lacks. A `whole` revision is one whose registration has its body."""

    whole: list[str] = []
    withheld: dict[str, int] = {}
    """Outside the whole revisions, the first event of each kind that has no body."""
    first_missing: int | None = None


def export(
    store: Store, bodies: Bodies, trust: frozenset[str], signers: set[str], *, every_file: bool
) -> tuple[Manifest | None, list[Finding]]:
    """The manifest that accounts for the missing bodies, if the ledger is an export, and what contradicts it.

    The project's files in a replayable export are compared only with `every_file`: a reviewer may well edit them.
    """
    path, first = store.path.with_name(MANIFEST), bodies.first_missing
    if first is None and export_manifest(path.parent) is None:
        return None, []
    if not path.is_file():
        return None, [
            Finding("missing_body", f"Its body is missing, and no {MANIFEST} says that it is withheld.", first)
        ]
    try:
        seal = read_seal(path)
        manifest = _predicate(seal, EXPORT_TYPE, Manifest)
    except BadSeal as error:
        return None, [bad_seal(path, error)]
    if (manifest.ledger, manifest.size, manifest.head) != (ledger_id(store), store.size, store.head.hex()):
        message = f"Its body is missing, and {MANIFEST} is of another ledger."
        return None, [Finding("missing_body", message, first)] if first else []
    if first is None and manifest.whole != bodies.whole:  # the original, which lies beside its own public copy
        return None, []
    findings = _partly_withheld(store, bodies, manifest)
    if (trust | signers).isdisjoint(seal.signers):
        findings.append(untrusted(seal.signer(), str(path)))
    statement = inside_only(seal.statement)
    if trust.isdisjoint(seal.signers):  # a stranger's globs could take ages to match, and their copy can't pass
        statement.predicate = {}
    if manifest.whole and not every_file:
        statement.predicate = {}
        statement.files = {name: digest for name, digest in statement.files.items() if name == store.path.name}
    return manifest, findings + compare(path.parent, statement)


def _partly_withheld(store: Store, bodies: Bodies, manifest: Manifest) -> list[Finding]:
    """A kind is withheld in all of the other revisions or in none, so that nobody can hide just the bad events."""
    query = "SELECT DISTINCT CAST(kind AS BLOB), CAST(revision AS BLOB) FROM events WHERE body NOTNULL AND kind NOTNULL"
    whole = {name.encode() for name in bodies.whole}
    present = {kind.decode(errors="replace") for kind, name in store.connection.execute(query) if name not in whole}
    if whole:  # a file's content is stored once, and may be in any revision that had it first
        present.discard("file")
    findings = [
        Finding("missing_body", f"Its body is missing, and the kind `{kind}` isn't wholly withheld.", seq)
        for kind, seq in bodies.withheld.items()
        if kind in PUBLIC_KINDS or kind in present or kind not in manifest.withheld
    ]
    if not findings and manifest.whole != bodies.whole:
        message = f"Its body is missing, and {MANIFEST} names other revisions as whole than those that are."
        findings.append(Finding("missing_body", message, bodies.first_missing))
    return findings
