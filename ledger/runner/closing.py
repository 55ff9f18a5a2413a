"""Bringing a revision to rest under a seal: registered, stopped, completed or frozen."""

from pathlib import Path

from ledger.chain.writer import NotStored
from ledger.evidence.journal import Journal
from ledger.evidence.sealing import Sealer
from ledger.evidence.stamping import require_stamp, stamp_or_warn
from ledger.state.lazy import LazyMap
from ledger.state.workspace import Workspace, outside
from seals.digests import Digest
from seals.paths import git_ignored, matcher
from seals.scopes import beside


def seal(journal: Journal, sealer: Sealer, purpose: str, root: Path) -> Path:
    revision = journal.revision
    workspace, protocol = Workspace.of(revision), revision.protocol
    files = workspace.sources if purpose == "registration" or not revision.last_start else workspace.sealed_files()
    named = {*workspace.sources, *beside(root, protocol.sources)} if any(map(outside, protocol.sources)) else ()
    private, unlisted = matcher(protocol.private), {name for name in files if outside(name) and name not in named}
    unlisted |= git_ignored(root, (name for name in files if name not in unlisted))
    unlisted.update(filter(private, files))
    public = LazyMap(files, lambda name: Digest((file := files[name]).sha256, file.blake3), unlisted)
    try:
        event, path = sealer.seal(
            purpose, revision.name, public, protocol.sources, protocol.private, journal.pipeline()
        )
    except OSError as error:  # the seal is committed, and only its file failed
        state, then = "is sealed", "run the same command again, which writes that file"
        if revision.close is not None and sealer.newest_file().exists():
            state, then = f"is {revision.close.status}", "check it with `ledger verify`. Another run would pay again"
        raise NotStored(
            f"{revision.name} {state} in the ledger, but {error.filename or sealer.newest_file()} can't be"
            f" written for good ({error.strerror}). Free some space or mend the disk, then {then}."
        ) from None
    revision.apply(event)
    if purpose == "registration":
        require_stamp(revision, sealer)
    else:
        stamp_or_warn(path, protocol)
    return path


def stop(journal: Journal, sealer: Sealer, root: Path, reason: str, exit_code: int | None = None) -> Path:
    journal.record_origins()
    journal.record_stop(reason, exit_code)
    return seal(journal, sealer, "stop", root)


def close(
    journal: Journal,
    sealer: Sealer,
    root: Path,
    *,
    exit_code: int | None = None,
    reason: str | None = None,
    message: str | None = None,
) -> Path:
    """Completes the revision if the script ran to its end and nothing says otherwise, and else freezes it."""
    journal.record_origins()
    journal.record_close(exit_code, reason, message)
    return seal(journal, sealer, "evidence", root)
