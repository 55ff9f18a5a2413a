"""What a recording does with the watch's reports."""

import errno
import os
import stat
from contextlib import suppress
from functools import partial

from ledger.evidence.journal import Journal
from ledger.runner.connections import Connections, is_runner
from ledger.runner.gateway.bypass import Bypasses
from ledger.runner.processes import Processes
from ledger.runner.session import Session
from ledger.watch.access import Access
from ledger.watch.client import LATER, VARIABLE
from seals.errors import Unusable
from seals.findings import USAGE


class Watching:
    """The watch's handler."""

    def __init__(self, session: Session, journal: Journal, study: Processes) -> None:
        self._session, self._journal, self._watch = session, journal, study.watch
        self._connections = Connections(journal, study.gateway_port)
        self._bypasses = Bypasses(journal.revision.protocol, session.warn)
        session.uncaptured = self._connections.uncaptured

    def __call__(self, access: Access) -> int | None:
        programs = self._session.live_programs
        if access.use == "listen":
            self._connections.listening(access)
            if programs is not None:
                programs.listening(access)
        elif access.use == "connect":
            return self._connecting(access)
        else:
            if access.use == "run":
                self._warn_if_setuid(access.path)
                if self._journal.revision.calls or access.thread != self._session.host.pid:
                    programs = self._session.follow_programs().live
            try:
                self._session.note(access)
            except Unusable as error:
                if self._journal.writer.failed:
                    raise
                self._session.stop("error", str(error), USAGE)
                return errno.ECANCELED
            if programs and self._watch and programs.may_be_chosen(access, partial(self._watch.answer, access.thread)):
                return LATER
        return None

    def _connecting(self, access: Access) -> int | None:
        programs, gateway = self._session.live_programs, access.path == self._connections.gateway
        if programs is not None and is_runner(access.path):
            programs.tapped(access)
        elif access.owner in self._journal.revision.pending:
            pass  # an action's traffic belongs to the action
        elif gateway or self._connections.leaves_study(access):
            if not gateway and (provider := self._bypasses.provider_at(access.path)) is not None:
                self._connections.uncaptured(access)  # even an action's, since its calls should have counted
                if self._bypasses.refuses(provider, access.other):
                    return errno.ECONNREFUSED
            if (
                programs
                and self._watch
                and programs.connecting(access, partial(self._watch.answer, access.thread), gateway=gateway)
            ):
                return LATER
            if not gateway:
                self._connections.uncaptured(access)
        return None

    def _warn_if_setuid(self, program: str) -> None:
        with suppress(OSError):
            if os.stat(program).st_mode & stat.S_ISUID and os.geteuid():
                self._session.warn(f"Under the watch, {program} gains no privileges. Set {VARIABLE}=off for that.")
