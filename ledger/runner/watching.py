"""What a recording does with the watch's reports."""

import errno
import os
import stat
from contextlib import suppress

from ledger.evidence.journal import Journal
from ledger.files.tracking import Files
from ledger.runner.connections import Connections
from ledger.runner.session import Session
from ledger.watch.access import Access
from ledger.watch.client import VARIABLE
from seals.errors import Unusable
from seals.findings import USAGE


class Watching:
    """The watch's handler."""

    def __init__(self, session: Session, journal: Journal, files: Files, gateway_port: int | None) -> None:
        self._session, self._journal, self._files = session, journal, files
        self.connections = Connections(journal, gateway_port)

    def __call__(self, access: Access) -> int | None:
        if access.use == "listen":
            self.connections.listening(access)
        elif access.use == "connect":
            if access.owner not in self._journal.revision.pending:  # an action's traffic belongs to the action
                self.connections.connecting(access)
        else:
            if access.use == "run":
                self._warn_if_setuid(access.path)
            try:
                self._files.note(access)
            except Unusable as error:
                if self._journal.writer.failed:
                    raise
                self._session.stop("error", str(error), USAGE)
                return errno.ECANCELED
        return None

    def _warn_if_setuid(self, program: str) -> None:
        with suppress(OSError):
            if os.stat(program).st_mode & stat.S_ISUID and os.geteuid():
                self._session.warn(f"Under the watch, {program} gains no privileges. Set {VARIABLE}=off for that.")
