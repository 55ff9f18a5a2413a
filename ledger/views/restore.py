"""Writing out a revision's files, as they were when it began or as it left them."""

import os
import shutil
import tempfile
from pathlib import Path

from blake3 import blake3
from msgspec import Struct

from ledger.evidence.reading import Reader
from ledger.state import records as r
from ledger.state.workspace import Workspace, outside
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
    """Too large to store, or left out of an export."""
    earlier: list[str] = []
    """Written as they were before the revision changed them, so they aren't its results."""
    outside: list[str] = []
    """Outside the project, and not written."""
    secret: list[str] = []
    """Key files, of which only the name was kept."""
    unsealed: list[str] = []
    """Recorded after the last trusted seal, and not written."""


def restore(reader: Reader, name: str, folder: Path, *, outputs: bool = False) -> Restored:
    """With `outputs`, what the revision wrote is given as it left it. The folder appears whole or not at all."""
    revision = reader.revision(name)
    if revision.public:
        raise Unusable(f"{reader.path} is a public copy, which holds no files of {revision.name}. Use the original.")
    sealed = _trusted_until(reader, revision.first_seq)
    space, restored = Workspace(revision), Restored(revision.name)
    files = {path: (file, revision.first_seq) for path, file in space.sources.items()}
    for path, each in space.inputs.items():
        if each.file is not None:
            files.setdefault(path, (each.file, space.input_seqs[path]))
        else:
            restored.secret.append(path)
    for path, write in space.writes.items():
        if write.original is not None:
            files.setdefault(path, (write.original, space.seqs["write", path]))
    for path, left in space.results().items() if outputs else ():
        files.pop(path, None)
        if left is not None:
            files[path] = left, space.seqs.get(("output", path), revision.first_seq)
    restored.outside = sorted(filter(outside, files))
    files = {path: each for path, each in files.items() if not outside(path)}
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
            elif file.stored is None or reader.store.event(file.stored).data is None:
                restored.not_stored.append(path)
            else:
                _write(reader, file, draft, restored)
                left = space.outputs.get(path)
                if path in space.writes and (left is None or left.blake3 != file.blake3):
                    restored.earlier.append(path)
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


def _write(reader: Reader, file: r.File, folder: Path, restored: Restored) -> None:
    path, target, data = file.path, folder / file.path, reader.store.event(file.stored or 0).payload
    if not Path(os.path.abspath(target)).is_relative_to(folder):  # on Windows, through a backslash or a drive
        raise Unusable(f"The file {path!r} can't be written on this system. Nothing was written.")
    target.parent.mkdir(parents=True, exist_ok=True)
    with target.open("xb") as stream:  # two names may be one file where case is ignored
        stream.write(data)
    if (file.mode or 0) & 0o100:
        target.chmod(target.stat().st_mode | 0o100)
    restored.written.append(path)
    if blake3(data).hexdigest() != file.blake3:
        restored.scrubbed.append(path)
