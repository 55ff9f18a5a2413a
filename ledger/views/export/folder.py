"""Making an export: it is built in a hidden folder, verified there, and then given its name in one step."""

import os
import shutil
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import msgspec

from ledger.evidence.reading import Reader
from ledger.evidence.sealing import EXPORT_TYPE, MANIFEST, Manifest, ledger_id, seals_folder
from ledger.evidence.stamping import add_stamps
from ledger.evidence.verify import Verdict, require_intact
from ledger.views.export.copying import Kept, copy_ledger, copy_seals
from ledger.views.export.disclosure import split_kinds
from ledger.views.export.tables import write_tables
from ledger.views.privacy import refuse_inside_export
from seals.digests import digest_file
from seals.envelope import Statement, sign
from seals.errors import Unusable
from seals.findings import INCONCLUSIVE
from seals.keys import load_signer
from seals.paths import write_new
from seals.scopes import file_glob, folder_glob

LEDGER = "study.ledger"
SIMULATED_MODELS = "simulated/"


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
    """A public copy, in which no revision is whole."""
    with Reader(ledger, trust=trust) as original, drafting(target) as folder:
        name = original.resolve(revision) if revision or original.names else None
        require_proven(original)
        public, withheld = split_kinds(original.store, include)
        draft = Draft(
            original, folder, lambda _, __, kind: kind not in withheld, withheld, [], scopes=[folder_glob(".")]
        )
        with Reader(folder / LEDGER, trust=trust) as copy:
            bodies = draft.check(copy, [name] if name else []).withheld
            if name:
                write_tables(copy, name, public, folder)
        files, size, signer = [*draft.sign(), MANIFEST], original.store.size, draft.signer.fingerprint
        return Exported(name, original.names, size, bodies, sorted(public), sorted(withheld), files, signer)


def require_proven(original: Reader, wanted: Collection[str] = ()) -> None:
    """Checks the original, and folds the `wanted` revisions and an open one in the same pass."""
    closed = {event.revision for event in original.store.landmarks("close")}
    verdict = original.verdict({*wanted, *(name for name in original.names if name not in closed)})
    if verdict.withheld or verdict.manifest:
        raise Unusable(f"{original.path} is a public copy already. Copy its folder, or export the original.")
    add_stamps(verdict, original.path, ())
    require_intact(verdict, original.path)
    if verdict.findings:
        raise Unproven(f"Only a fully sealed ledger is exported. {verdict.findings[0].message}")


class Draft:
    """Writes an export's ledger, seals and manifest into `folder`. No file may be added later under `scopes`."""

    def __init__(
        self,
        original: Reader,
        folder: Path,
        kept: Kept,
        withheld: Collection[str],
        whole: list[str],
        scopes: Sequence[str],
    ) -> None:
        self._original, self._folder, self.signer = original, folder, load_signer()
        store, seals = original.store, seals_folder(folder / LEDGER)
        self._manifest = Manifest(
            ledger=ledger_id(store),
            size=store.size,
            head=store.head.hex(),
            withheld=sorted(withheld),
            whole=whole,
            simulated=_simulated(original),
            scopes=[*scopes, folder_glob(seals.name)],
            excludes=[file_glob(MANIFEST), ".DS_Store"],
        )
        original.refuse_exposed(kept)
        copy_ledger(store, folder / LEDGER, kept)
        copy_seals(store, original.verdict().seals, seals, self.signer.fingerprint)
        self.sign()  # a copy can't be read without a manifest
        shutil.copymode(folder / MANIFEST, folder / LEDGER)

    def check(self, copy: Reader, wanted: Collection[str]) -> Verdict:
        """Verifies the copy. It takes its totals from `stop` or `close`, and a crash writes neither."""
        verdict, revisions = copy.verdict(wanted), self._original.verdict().revisions
        for name, revision in revisions.items():
            if revision.status == "open" and copy.revision(name).totals != revision.totals:
                raise Unproven(
                    f"{name} is open after a crash, so a public copy couldn't show its accounting."
                    " Resume it with the same `ledger run`, or end it with `ledger freeze`."
                )
        return verdict

    def sign(self) -> list[str]:
        """Writes the manifest of the folder as it is now, and returns the names in it."""
        (self._folder / MANIFEST).unlink(missing_ok=True)
        paths = sorted(path for path in self._folder.rglob("*") if path.is_file())
        files = {path.relative_to(self._folder).as_posix(): digest_file(path) for path in paths}
        statement = Statement(files, EXPORT_TYPE, msgspec.to_builtins(self._manifest))
        write_new(self._folder / MANIFEST, sign(statement, self.signer))
        return list(files)


def _simulated(original: Reader) -> list[str]:
    models = original.verdict().models
    return [name for name in models if any(model.startswith(SIMULATED_MODELS) for model in models[name])]


@contextmanager
def drafting(target: Path) -> Iterator[Path]:
    """A hidden folder, which becomes `target` if the block ends well."""
    if os.path.lexists(target):
        raise Unusable(f"{target} exists, and an export never overwrites anything. Name a new folder.")
    refuse_inside_export(target)
    draft = next(folder for folder in target.absolute().parents if folder.exists()) / f".{os.urandom(8).hex()}.tmp"
    try:
        draft.mkdir()
        yield draft
        target.mkdir(parents=True)  # fails if the name was taken meanwhile, which a rename alone may not
        if os.name == "nt":  # where a rename never replaces a folder
            target.rmdir()
        draft.rename(target)
    except OSError as error:
        raise Unusable(f"{target} can't be written: {error.strerror}. Check the path and free space.") from None
    finally:
        shutil.rmtree(draft, ignore_errors=True)
