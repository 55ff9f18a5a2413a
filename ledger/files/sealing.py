"""Putting one version of a file into a revision's record."""

import os
from pathlib import Path

from ledger.credentials import Secrets
from ledger.credentials.contents import stored_form
from ledger.evidence.journal import Journal
from ledger.files.key_named import KeyNamed
from ledger.files.measuring import measure, path_of
from ledger.files.project import is_secret
from ledger.files.stored import StoredContents
from ledger.state import records as r
from ledger.state.workspace import Workspace, outside


class FileSealer:
    def __init__(self, root: Path, journal: Journal, secrets: Secrets, stored: StoredContents) -> None:
        self.root, self.store, self.workspace = root, journal.writer, Workspace.of(journal.revision)
        self._journal, self._secrets, self._stored = journal, secrets, stored
        self.key_named = KeyNamed(root, journal, secrets)
        stored.learn(self.workspace.files())

    def _path(self, name: str) -> str:
        return path_of(self.root, name)

    def record(self, record: r.Record, payload: bytes = b"") -> int:
        seq = self._journal.record(record, payload=payload).seq
        self.workspace.catch_up()
        return seq

    def seal(self, name: str, *, store: bool = True, anywhere: bool = False) -> r.File | None:
        """None for what is no regular file, or can't be read. Only `anywhere` stores a file from outside."""
        try:
            file, data = measure(self.root, name) if os.path.isfile(self._path(name)) else (None, None)
        except OSError:
            return None
        store = store and not is_secret(name) and (anywhere or not outside(name) or name in self.workspace.sources)
        return self.stored(file, data) if file is not None and store else file

    def stored(self, file: r.File, data: bytes | None) -> r.File:
        """Puts the content into the ledger, unless it is there already, is too large or may hide a credential."""
        file.stored = self._stored.find(file)
        if file.stored is None and data is not None and (content := stored_form(self._secrets, data)) is not None:
            file.stored = self._journal.record(r.Content(), payload=content).seq
            self._stored.add(file, file.stored)
        return file

    def effect(self, name: str, action: int) -> None:
        if name not in self.workspace.effects and not os.path.isdir(self._path(name)):
            write = r.Write(path=name, existed=os.path.lexists(self._path(name)), action=action)
            if not is_secret(name):
                self.record(write)
            elif name not in self.key_named.changed:
                self.key_named.changed.add(name)
                # What an action reads is never seen, so a key file that was there may have been read.
                if not write.existed or self.key_named.sealed_before(name):
                    self.key_named.made[name] = write
