"""A replayable export: a project folder in which the chosen revisions are whole, and the others as in a public copy."""

import re
import shutil
from collections.abc import Collection, Sequence
from pathlib import Path

from msgspec import Struct

from ledger.credentials import PLACEHOLDER
from ledger.evidence.pipeline import current_revisions
from ledger.evidence.reading import Reader
from ledger.evidence.sealing import in_export
from ledger.files.project import is_secret, secrets_at_hand
from ledger.state import records as r
from ledger.state.workspace import Workspace
from ledger.views.export.contents import Contents, LeftOut, choose_revisions
from ledger.views.export.disclosure import split_kinds
from ledger.views.export.folder import LEDGER, Draft, drafting, require_proven
from ledger.views.export.readme import readme
from ledger.views.export.screening import screen
from seals.digests import blake3_file
from seals.errors import Unusable

_GIT_FILES = {
    ".gitattributes": "# Every byte is sealed, so git must not change line endings.\n* -text\n",
    ".gitignore": "# Every file belongs to the export, whatever git is told to ignore elsewhere.\n!*\n__pycache__/\n",
}
_NOT_ON_WINDOWS = re.compile(r'[<>:"|?*\\\x00-\x1f]|[. ](/|$)|(^|/)(con|prn|aux|nul|com\d|lpt\d)(\.|/|$)', re.I)


class Replayable(Struct, kw_only=True):
    """`whole` are among the `revisions`. `files` are the project's, and `withheld` counts bodies."""

    whole: list[str]
    revisions: list[str]
    current_withheld: list[str]
    events: int
    withheld: int
    files: list[str]
    inherited: list[str]
    """The files that hold what a withheld revision wrote, because a whole one read that or added to it."""
    paths: list[str]
    """The project and home folders of the whole revisions, at which a replay shows them to the study."""
    variables: list[str]
    left_out: list[LeftOut]
    not_on_windows: list[str]
    unwatched: list[str]
    """The whole revisions that were recorded with no watch, and may have read files that nothing names."""
    signer: str


def export_replayable(
    ledger: Path,
    named: Sequence[str],
    target: Path,
    include: Collection[str],
    trust: frozenset[str],
    *,
    allow_lookalikes: bool = False,
) -> Replayable:
    """Files come from the ledger, as they were sealed. Only one that it lacks is read from the current folder."""
    project = Path.cwd()
    with Reader(ledger, trust=trust) as original, drafting(target) as folder:
        require_proven(original, named or original.names[-1:])
        whole = choose_revisions(original, named)
        contents = Contents(original, whole, project)
        spaces = {revision.name: Workspace(revision) for revision in contents.revisions}
        secrets = secrets_at_hand(project, (path for space in spaces.values() for path in space.key_files()))
        _, withheld = split_kinds(original.store, include)

        def kept(seq: int, revision: str | None, kind: str) -> bool:
            if revision is not None and kind == "file":
                return seq in contents.needed or (revision in whole and seq not in contents.dropped)
            return revision in whole or kind not in withheld

        # A script that is added could be imported in place of a package. Anything else is the reviewer's own.
        draft = Draft(original, folder, kept, withheld, whole, scopes=["*.py"])
        copied = _write_project(original, contents, project, folder)
        with Reader(folder / LEDGER, trust=trust) as copy:
            bodies = draft.check(copy, whole).withheld
            screen(copy.store, contents.needed, copied, secrets.known, allow_lookalikes=allow_lookalikes)
            own_files = {"README.md": readme(copy, contents, draft.signer.fingerprint), **_GIT_FILES}
        for name, text in own_files.items():
            (folder / name).write_bytes(text.encode(errors="backslashreplace"))
        draft.sign()
        registrations = [revision.registration for revision in contents.revisions]
        values = (pair for each in spaces.values() for pair in each.variables.items())
        variables = {name for name, value in values if value is not None and not value.startswith(PLACEHOLDER)}
        return Replayable(
            whole=whole,
            revisions=original.names,
            current_withheld=[name for name in current_revisions(original) if name not in whole],
            events=original.store.size,
            withheld=bodies,
            files=list(contents.files),
            inherited=contents.inherited,
            paths=sorted({path for each in registrations for path in (each.project, each.home) if path}),
            variables=sorted(variables),
            left_out=sorted(contents.left_out),
            not_on_windows=[path for path in contents.files if _NOT_ON_WINDOWS.search(path)],
            unwatched=[name for name, space in spaces.items() if not space.watched],
            signer=draft.signer.fingerprint,
        )


def _write_project(original: Reader, contents: Contents, project: Path, folder: Path) -> dict[str, Path]:
    """Returns the files that came from the project and not from the ledger."""
    copied = {}
    for path, file in list(contents.files.items()):
        target = folder / in_export(path)
        if target.exists():
            raise Unusable(f"The export needs the name {in_export(path)} twice. Rename that file, and run it again.")
        target.parent.mkdir(parents=True, exist_ok=True)
        if file.stored is not None:
            target.write_bytes(original.store.event(file.stored).payload)
        elif not is_secret(path) and _copy_if_sealed(project / path, target, file):
            copied[path] = target
        else:
            contents.left_out.add(LeftOut.of(contents.files.pop(path), "unavailable"))
            continue
        if (file.mode or 0) & 0o100:
            target.chmod(target.stat().st_mode | 0o111)
    return copied


def _copy_if_sealed(source: Path, target: Path, file: r.File) -> bool:
    if not source.is_file() or source.stat().st_size != file.size:
        return False
    shutil.copyfile(source, target)
    if blake3_file(target) != file.blake3:
        target.unlink()
    return target.exists()
