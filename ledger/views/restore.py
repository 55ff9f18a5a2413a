"""Writing out a revision's files as they were when it began."""

import os
import shutil
import tempfile
from pathlib import Path

from blake3 import blake3
from msgspec import Struct

from ledger.evidence.reading import Reader
from ledger.state import records as r
from ledger.state.public import PublicRevision
from ledger.state.workspace import Workspace
from seals.errors import Unusable
from seals.paths import safe_name


class Untrusted(Unusable):
    """The files may be as recorded, but no trusted seal says so."""

    exit_code = 3


class Restored(Struct):
    revision: str
    written: list[str] = []
    scrubbed: list[str] = []
    """Written without the credentials that they held, so they differ from their sealed digests."""
    not_stored: list[str] = []
    """Too large to store."""
    secret: list[str] = []
    """Key files, of which only the name was kept."""
    unsealed: list[str] = []
    """Recorded after the last trusted seal, and not written."""


def restore(reader: Reader, name: str, folder: Path) -> Restored:
    """The folder appears whole or not at all."""
    revision = reader.revision(name)
    if isinstance(revision, PublicRevision):
        raise Unusable(f"{reader.path} is a public copy, which holds no files. Use the original.")
    sealed = _trusted_until(reader, revision.first_seq)
    space, restored = Workspace(revision), Restored(revision.name)
    files = {path: (file, revision.first_seq) for path, file in space.sources.items()}
    for path, each in space.inputs.items():
        if each.file is not None:
            files.setdefault(path, (each.file, space.seqs["input", path]))
        else:
            restored.secret.append(path)
    for path, write in space.writes.items():
        if write.original is not None:
            files.setdefault(path, (write.original, space.seqs["write", path]))
    if unsafe := [path for path in files if not safe_name(path)]:
        raise Unusable(f"{name} names the file {unsafe[0]!r}, which is outside its project. Nothing was written.")

    _require_empty(folder)
    folder = folder.resolve()
    folder.parent.mkdir(parents=True, exist_ok=True)
    existed = folder.exists()  # it may be a shell's current folder, or a mount point, so it isn't replaced
    with tempfile.TemporaryDirectory(prefix=".restore-", dir=folder if existed else folder.parent) as staging:
        draft = Path(staging, "project")
        draft.mkdir()
        for path, (file, seq) in sorted(files.items()):
            if max(seq, file.stored or 0) > sealed:
                restored.unsealed.append(path)
            elif file.stored is None:
                restored.not_stored.append(path)
            else:
                _write(reader, file, draft / path, path, restored)
        if existed:
            for child in list(draft.iterdir()):
                shutil.move(child, folder / child.name)
        else:
            draft.rename(folder)
    return restored


def _trusted_until(reader: Reader, registration: int) -> int:
    """The last event that a trusted seal covers. A tail left by a crash casts no doubt on what came before it."""
    verdict = reader.verdict()
    for doubt in verdict.findings:
        if doubt.seq is None or doubt.seq <= registration:
            raise Untrusted(f"Nothing was restored: no trusted seal vouches for these files. {doubt.message}")
    return verdict.sealed_events


def _require_empty(folder: Path) -> None:
    if os.path.lexists(folder) and (not folder.is_dir() or any(folder.iterdir())):
        raise Unusable(f"{folder} exists and is not an empty folder, so it was kept. Name a new one.")


def _write(reader: Reader, file: r.File, target: Path, path: str, restored: Restored) -> None:
    stored = next(reader.store.select("seq = ? AND kind = 'file'", file.stored), None)
    if stored is None:
        raise Unusable(f"The ledger lacks the content that it names for {path}. Nothing was written.")
    data = stored.payload
    target.parent.mkdir(parents=True, exist_ok=True)
    with target.open("xb") as stream:  # two names may be one file where case is ignored
        stream.write(data)
    restored.written.append(path)
    if blake3(data).hexdigest() != file.blake3:
        restored.scrubbed.append(path)
