"""Making a public copy: built in a hidden folder, verified there, and then given its name in one step."""

import os
import shutil
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec

from ledger.evidence.reading import Reader
from ledger.evidence.sealing import EXPORT_TYPE, MANIFEST, Manifest, ledger_id, seals_folder
from ledger.evidence.verify import Verdict
from ledger.views.export.copying import copy_ledger, copy_seals
from ledger.views.export.disclosure import split_kinds
from ledger.views.export.tables import table_files
from seals.digests import digest_file
from seals.envelope import Statement, sign
from seals.errors import Unusable
from seals.findings import INCONCLUSIVE
from seals.keys import Signer, load_signer
from seals.paths import write_new
from seals.scopes import file_glob, folder_glob

LEDGER = "study.ledger"


class Unproven(Unusable):
    exit_code = INCONCLUSIVE


class Exported(msgspec.Struct):
    """`revision` is that of the tables. `withheld` counts bodies."""

    revision: str | None
    revisions: list[str]
    events: int
    withheld: int
    public_kinds: list[str]
    withheld_kinds: list[str]
    files: list[str]
    signer: str


def export(
    ledger: Path, revision: str | None, target: Path, include: Collection[str], trust: frozenset[str]
) -> Exported:
    if os.path.lexists(target):
        raise Unusable(f"{target} exists, and an export never overwrites anything. Name a new folder.")
    with Reader(ledger, trust=trust) as original:
        name = original.resolve(revision) if revision or original.names else None
        verdict = _proven(original)
        public, withheld = split_kinds(original.store, include)
        signer, store = load_signer(), original.store
        manifest = Manifest(
            ledger=ledger_id(store),
            size=store.size,
            head=store.head.hex(),
            withheld=sorted(withheld),
            scopes=[folder_glob("."), folder_glob(seals_folder(Path(LEDGER)).name)],
            excludes=[file_glob(MANIFEST), ".DS_Store"],
        )
        with _drafting(target) as draft:
            copy_ledger(store, draft / LEDGER, withheld)
            copy_seals(store, verdict.seals, seals_folder(draft / LEDGER), signer.fingerprint)
            _sign(draft, manifest, signer)  # a copy can't be read without a manifest
            shutil.copymode(draft / MANIFEST, draft / LEDGER)
            with Reader(draft / LEDGER, trust=trust) as copy:
                bodies = copy.verdict([name] if name else ()).withheld
                _require_same_totals(verdict, copy)
                tables = table_files(copy, name, public) if name else {}
            for file, data in tables.items():
                write_new(draft / file, data)
            (draft / MANIFEST).unlink()
            files = [*_sign(draft, manifest, signer), MANIFEST]
        return Exported(
            name, original.names, store.size, bodies, sorted(public), sorted(withheld), files, signer.fingerprint
        )


def _proven(original: Reader) -> Verdict:
    """With the newest revision folded if it is still open."""
    closed = {event.revision for event in original.store.select("kind = 'close'", bodies=False)}
    verdict = original.verdict(set(original.names) - closed)
    if verdict.withheld:
        raise Unusable(f"{original.path} is a public copy already. Copy its folder, or export the original.")
    if verdict.findings:
        raise Unproven(f"Only a fully sealed ledger is exported. {verdict.findings[0].message}")
    return verdict


def _require_same_totals(original: Verdict, copy: Reader) -> None:
    """A copy takes its totals from `stop` or `close`, and a crash writes neither."""
    for name, revision in original.revisions.items():
        if copy.revision(name).totals != revision.totals:
            raise Unproven(
                f"{name} is open after a crash, so a public copy couldn't show its accounting."
                " Resume it with the same `ledger run`, or end it with `ledger freeze`."
            )


def _sign(folder: Path, manifest: Manifest, signer: Signer) -> list[str]:
    paths = sorted(path for path in folder.rglob("*") if path.is_file())
    files = {path.relative_to(folder).as_posix(): digest_file(path) for path in paths}
    write_new(folder / MANIFEST, sign(Statement(files, EXPORT_TYPE, msgspec.to_builtins(manifest)), signer))
    return list(files)


@contextmanager
def _drafting(target: Path) -> Iterator[Path]:
    draft = next(folder for folder in target.absolute().parents if folder.exists()) / f".{os.urandom(8).hex()}.tmp"
    try:
        draft.mkdir()
        yield draft
        target.mkdir(parents=True)  # fails if the name was taken meanwhile, which a rename alone may not
        draft.rename(target)
    except OSError as error:
        raise Unusable(f"{target} can't be written: {error.strerror}. Check the path and free space.") from None
    finally:
        shutil.rmtree(draft, ignore_errors=True)
