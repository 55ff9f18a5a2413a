"""Time stamps on a ledger's seals: getting them as the protocol asks, and adding them to a verdict."""

import shlex
from collections.abc import Sequence
from pathlib import Path

from ledger.chain.store import Store
from ledger.evidence.seal_checks import seal_files
from ledger.evidence.sealing import Sealer, seals_folder
from ledger.evidence.verify import Verdict
from ledger.state import records as r
from ledger.state.protocol import Protocol
from ledger.state.revision import Revision
from seals.findings import Finding
from seals.stamps import NotStamped, check_stamps, stamp, stamp_path


def require_stamp(revision: Revision, sealer: Sealer) -> None:
    """If the protocol names a service, no request may leave before the registration has its stamp."""
    service = revision.protocol.timestamp
    if service is None:
        return
    seal = sealer.file_of(next(each for each in sealer.seals if each.predicate.revision == revision.name))
    if not stamp_path(seal).exists():
        try:
            stamp(seal, service.url)
        except NotStamped as error:
            raise NotStamped(
                f"{error} {revision.name} is registered, and sends nothing until that has a time stamp."
                " Run the same command again, or name another service under [timestamp] in ledger.toml."
            ) from None


def stamp_or_warn(seal: Path, protocol: Protocol) -> None:
    """For any seal but a registration. It is already safe on disk, so a service that is down fails nothing."""
    if protocol.timestamp is None:
        return
    try:
        stamp(seal, protocol.timestamp.url)
    except (NotStamped, OSError) as error:
        import logging

        later = shlex.join(["seals", "stamp", str(seal), "--url", protocol.timestamp.url])
        logging.getLogger("sealtrail").warning("%s Nothing is lost. Stamp the seal later with `%s`.", error, later)


def add_stamps(verdict: Verdict, ledger: Path, tsa_certs: Sequence[Path]) -> None:
    """Checks the stamps beside a ledger's seals. `tsa_certs` are the roots of the services that the user trusts."""
    if verdict.broken:
        return
    seals = seal_files(ledger)
    verdict.stamps, findings = check_stamps(seals, tsa_certs)
    verdict.findings += findings
    for path in sorted(set(seals_folder(ledger).glob("[0-9]*.tsr")).difference(map(stamp_path, seals))):
        message = "This time stamp's seal is gone, so the ledger may have been cut back. Restore the folder."
        verdict.findings.append(Finding("bad_stamp", message, path=str(path)))
    if tsa_certs and verdict.stamps:
        message = "The protocol asks for a time stamp on this registration, and it has none. Restore its .tsr file."
        missing = _unstamped_registrations(verdict, ledger)
        verdict.findings += [Finding("unstamped", message, path=str(seal), inconclusive=True) for seal in missing]


def _unstamped_registrations(verdict: Verdict, ledger: Path) -> list[Path]:
    """Those of the revisions that asked for a stamp and then ran, which they can't have done without one."""
    with Store(ledger) as store:
        ran = {event.revision for event in store.select("kind = 'start'", bodies=False)}
        protocols = store.select("kind = 'protocol' AND revision NOTNULL")
        asked = {each.revision for each in protocols if r.read(r.PublicProtocol, each.data or b"").protocol.timestamp}
    stated = (sealed.predicate for sealed in verdict.seals if sealed.predicate.purpose == "registration")
    seals = (seals_folder(ledger) / each.file_name for each in stated if each.revision in asked & ran)
    return [seal for seal in seals if not stamp_path(seal).exists()]
