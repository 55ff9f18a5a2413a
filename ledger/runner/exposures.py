"""Noticing that a credential was stored before it was known to be one."""

import os
from collections.abc import Callable, Iterable, Iterator

from ledger.chain.event import Event
from ledger.credentials import PLACEHOLDER, Secrets
from ledger.credentials.contents import spans_in
from ledger.credentials.known import Known
from ledger.credentials.shapes import known_key, worth_rotating
from ledger.evidence.journal import Journal
from ledger.state import records as r
from ledger.state.exposure import name_events, readable
from ledger.state.workspace import Workspace

_FEW_EVENTS = 5000
_FEW_CREDENTIALS = 8


class Exposures:
    """Follows what the runner learns once a revision is registered, from the study's processes and from its files.

    Reading a ledger through takes time, so it is read only as far as a credential can have got:

    - Any credential may be in a file that an earlier revision stored, and that this one shares.
    - One from a key file may be in this revision, since a process that hasn't read that file doesn't know it.
    - One that is learnt during the run may be anywhere, unless it has a well-known shape and so never went unnoticed.
    """

    def __init__(self, journal: Journal, secrets: Secrets, warn: Callable[[str], None]) -> None:
        self._journal, self._secrets, self._warn = journal, secrets, warn
        self._late = self._checked = 0
        from_key_files = secrets.own.placeholders.keys() - Secrets(os.environ).own.placeholders.keys()
        self._in_revision = any(worth_rotating(value) and not known_key(value) for value in from_key_files)
        self._anywhere = False
        secrets.on_learnt = self._suspect

    def _suspect(self, value: str, placeholder: str) -> None:
        """A dummy needs no rotating, and neither does a value that only looks like a credential."""
        if placeholder != PLACEHOLDER or not worth_rotating(value):
            return
        if not known_key(value):
            self._anywhere = True
        elif self._secrets.known.placeholders[value] == PLACEHOLDER:  # if not, its shape gave it away before its use
            self._in_revision = True
        else:
            return
        self._late += 1

    def check_early(self) -> None:
        """Looks at once while that is cheap, so that the views are safe even if the run is then killed."""
        if self._late > self._checked * (1 if self._checked < _FEW_CREDENTIALS else 2):
            self._checked, journal = self._late, self._journal
            if journal.writer.size - journal.revision.first_seq < _FEW_EVENTS:
                self._record(self._of_revision)

    def check(self) -> None:
        """Looks as the attempt ends, and tells the user."""
        events = self._of_ledger if self._anywhere else self._of_revision if self._in_revision else self._shared_files
        if kinds := self._record(events):
            self._warn(
                f"Rotate a credential: it was stored before {self._journal.revision.name} used it as one, and is in"
                f" {name_events(kinds)}. No view shows it, and no export takes those events, but the ledger's file"
                " holds it. Keep the new one in .env, or in a variable with a name like SERVICE_API_KEY."
            )

    def _shared_files(self) -> Iterator[Event]:
        revision = self._journal.revision
        seqs = {file.stored for file in Workspace.of(revision).files() if file.stored}
        return (self._journal.writer.event(seq) for seq in sorted(seqs) if seq < revision.first_seq)

    def _of_revision(self) -> Iterator[Event]:
        yield from self._shared_files()
        self._journal.writer.commit()
        yield from self._journal.writer.select("seq >= ? AND kind != 'seal'", self._journal.revision.first_seq)

    def _of_ledger(self) -> Iterator[Event]:
        self._journal.writer.commit()
        return self._journal.writer.select("kind != 'seal'")

    def _record(self, events: Callable[[], Iterable[Event]]) -> dict[int, str]:
        """Records where these events hold a credential. Returns the kind of each such event, by its seq."""
        journal, sought, places, kinds = self._journal, Known(), [], {}
        for value in filter(worth_rotating, self._secrets.own.placeholders):
            sought.add(value, PLACEHOLDER)
        for event in events() if sought.placeholders else ():
            data = event.data or b""
            if spans := spans_in(sought, data if event.revision is None else readable(event.kind, data)):
                places.append(r.Place(seq=event.seq, spans=spans))
                kinds[event.seq] = event.kind
        if places and r.Exposure(places=places) not in journal.revision.entries.records(r.Exposure):
            journal.record(r.Exposure(places=places))
            journal.writer.commit()
        return kinds
