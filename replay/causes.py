"""Adding the likely cause, and its fix, to a divergence."""

from msgspec import structs

from ledger.state.revision import Revision
from ledger.versions import packages
from seals.findings import Finding


def explain(findings: list[Finding], causes: list[str], revision: Revision) -> list[Finding]:
    """`causes` are what the tap saw the study do. They go with the first finding."""
    if not findings:
        return findings
    was, now = revision.registration.packages, packages()
    moved = [f"{name} {was[name]} is now {now.get(name, 'missing')}" for name in was if now.get(name) != was[name]]
    if moved:
        causes = [*causes, f"Packages changed ({', '.join(moved[:5])}). Install the recorded versions."]
    hints = "".join(f"\nLikely cause: {cause}" for cause in causes[:3])
    return [structs.replace(findings[0], message=findings[0].message + hints), *findings[1:]]
