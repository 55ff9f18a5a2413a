"""Noticing that a credential was stored before it was known to be one."""

from collections.abc import Callable

from ledger.credentials import PLACEHOLDER, Secrets
from ledger.credentials.known import Known
from ledger.credentials.shapes import real_credential
from ledger.evidence.journal import Journal
from ledger.state import records as r
from ledger.state.exposure import name_events, readable

_FEW_EVENTS = 5000
_SHARED_KINDS = "('registration', 'file', 'environment')"
"""What earlier revisions may hold of this one's credentials: the same command, files and variables."""


class Exposures:
    """Follows what the runner learns once a revision is registered, from the study's processes and from its files."""

    def __init__(self, journal: Journal, secrets: Secrets, warn: Callable[[str], None]) -> None:
        self._journal, self._warn = journal, warn
        self._late = Known()
        self._checked = 0
        secrets.on_learnt = self._suspect

    def _suspect(self, value: str, placeholder: str) -> None:
        """A dummy needs no rotating, and neither does a value that only looks like a credential."""
        if placeholder == PLACEHOLDER and real_credential(value):
            self._late.add(value, placeholder)

    def check_early(self) -> None:
        """Looks at once while that is cheap, so that the views are safe even if the run is then killed."""
        if (count := len(self._late.placeholders)) > 2 * self._checked:
            self._checked = count
            if self._journal.writer.size < _FEW_EVENTS:
                self._record()

    def check(self) -> None:
        """Looks through the whole revision as it ends, and tells the user."""
        if self._late.placeholders and (kinds := self._record()):
            self._warn(
                f"Rotate a credential: it was stored before {self._journal.revision.name} used it as one, and is in"
                f" {name_events(kinds)}. No view shows it, and no export takes those events, but the ledger's file"
                " holds it. Keep the new one in .env, or in a variable with a name like SERVICE_API_KEY."
            )

    def _record(self) -> dict[int, str]:
        """Records where the ledger holds one of them. Returns the kind of each such event, by its seq."""
        journal, places, kinds = self._journal, [], {}
        revision, writer = journal.revision, journal.writer
        writer.commit()
        for event in writer.select(f"(revision = ? AND kind != 'seal') OR kind IN {_SHARED_KINDS}", revision.name):
            if spans := self._late.find(readable(event.kind, event.data or b"")):
                places.append(r.Place(seq=event.seq, spans=spans))
                kinds[event.seq] = event.kind
        if places and all(entry.record != r.Exposure(places=places) for entry in revision.entries):
            journal.record(r.Exposure(places=places))
            writer.commit()
        return kinds
