"""Deciding, for each program that a Python process starts, whether it runs or comes from the record.

The first row that fits decides. `[programs]` in the protocol comes before them all.

| the program | role | is known |
| --- | --- | --- |
| listens, and answers the study's calls | service | at the first such call |
| has a command or a new script that came out of a model's reply | action | before it starts |
| is Python, `make` or a script of the project's | rerun | before it starts |
| makes connections of its own | action | at its first, which waits for the intent |
| reads or writes the study's files, or takes piped input | rerun | when it has ended |
| only looks around | recorded | when it has ended |

An action has an intent, so it is ambiguous if a crash cuts it short. The others have a `program` event.
"""

import os
from pathlib import Path

from ledger.chain.event import payload_of
from ledger.chain.store import Store
from ledger.credentials import PLACEHOLDER, Secrets
from ledger.evidence.journal import Journal
from ledger.files.tracking import Files
from ledger.runner.programs.chosen import Replies
from ledger.runner.programs.footprint import find_content
from ledger.runner.programs.history import History
from ledger.runner.programs.live import LivePrograms, Loop
from ledger.state import records as r
from ledger.state.entities import Call, Entry, match_key
from ledger.state.revision import Revision
from ledger.wire import messages as m
from ledger.wire import replies
from ledger.wire.commands import Command
from ledger.wire.frames import Peer
from ledger.wire.programs import Outcome

_CHUNK_BYTES = 4 << 20


class Programs:
    """One attempt's programs. A replay has nothing `live`, and lists what it did in `rerun` and `recorded`."""

    def __init__(
        self, loop: Loop, revision: Revision, store: Store, live: tuple[Journal, Files, Secrets] | None
    ) -> None:
        self._loop, self._store, self._revision = loop, store, revision
        self._history, self._replies = History(revision), Replies(revision, store)
        self.live = None if live is None else LivePrograms(loop, *live, self._replies)
        self.rerun: dict[str, None] = {}
        self.recorded: dict[str, None] = {}
        self.outputs: set[str] = set()
        """The files whose content came from the record."""
        self.lacking: dict[str, str] = {}
        """For each such file or output that the record doesn't hold, the command that made it."""
        self.cut_off: dict[str, None] = {}
        """The actions that were killed before their outcome was recorded."""
        self._contents: dict[str, bytes | Path | None] = {}

    def handle(self, peer: Peer, message: m.ForPrograms) -> None:
        if isinstance(message, m.Launch) and message.only_asks:
            peer.send(replies.Launched(message.id, "action" if self._is_action(message) else "rerun"))
        elif isinstance(message, m.Launch):
            launched = self._launch(peer, message)
            if launched.role == "rerun" and (command := Command(message.words)).runs_script:
                self._replies.own.add(command)
                launched.shims = self._loop.shims()
            peer.send(launched)
        elif isinstance(message, m.FetchChange):
            peer.send(self._fetch(message))
        elif self.live is not None:
            self.live.handle(peer, message)

    def _is_action(self, launch: m.Launch) -> bool:
        """For a program that is otherwise left alone. In a replay, only the replies so far can choose it."""
        key, patterns = match_key(r.read(r.Intent, launch.line), launch.arguments), self._revision.protocol.programs
        command = Command(launch.words)
        if self._history.has_action(key.hex()):
            return True
        if command.matches(patterns.rerun):
            return False
        up_to = None if self.live else self._loop.last_replayed
        return self._replies.chose_for_shell(launch.words, launch.scripts, up_to=up_to)

    def _launch(self, peer: Peer, launch: m.Launch) -> replies.Launched:
        intent, command = r.read(r.Intent, launch.line), Command(launch.words)
        key, patterns = match_key(intent, launch.arguments), self._revision.protocol.programs
        found = self._history.take((launch.task, intent.lane), key.hex(), anywhere=self.live is None)
        if (payload := self._recorded(found, key)) is not None:
            role = "action" if isinstance(found, Call) else found.record.role  # type: ignore[union-attr]
            self._note_recorded(command, payload)
            return replies.Launched(launch.id, role, outcome=payload)
        if isinstance(found, Call):
            role = "action"
            if found.key == key and found.doubtful and not found.superseded:
                self.cut_off[command.line] = None
        elif (isinstance(found, Entry) and found.record.role == "rerun") or command.matches(patterns.rerun):  # type: ignore[attr-defined]
            role = "rerun"
        elif command.prints_token:
            role = "recorded"
        elif command.matches(patterns.record) or (found is None and self._replies.chose(launch.words, launch.scripts)):
            role = "action"
        elif self.live is None and command.known_to_connect and not launch.through_gateway:
            role = "action"  # the run didn't start it, and not every machine has a guard that would hold it
        else:
            role = "undecided"
        if self.live is not None:
            return self.live.start(peer, launch, intent, key, command, role)
        if role != "action" and not command.is_local:
            self.rerun[command.line] = None
        return replies.Launched(launch.id, "action" if role == "action" else "rerun")

    def _recorded(self, found: Call | Entry | None, key: bytes) -> bytes | None:
        """The outcome that stands in for the program, if there is one."""
        if isinstance(found, Call):
            usable = found.key == key and found.state == "returned" and not found.superseded
            return payload_of(self._store.data(found.end or 0)) if usable else None
        if found is None or not isinstance(found.record, r.Program) or found.record.role == "rerun":
            return None
        payload = payload_of(self._store.data(found.seq)) or Outcome().encode()
        if self.live is not None and (found.record.role == "service" or PLACEHOLDER.encode() in payload):
            return None  # a resume needs the real server, and a token that is valid
        return payload

    def _note_recorded(self, command: Command, payload: bytes) -> None:
        self.recorded[command.line] = None
        outcome = Outcome.decode(payload)
        if outcome.cut_short:
            self.lacking[command.line] = command.line
        for file in filter(None, (change.file for change in outcome.changes)):
            self.outputs.add(file.path)
            if file.stored is None and find_content(self._store, Path.cwd(), file) is None:
                self.lacking[file.path] = command.line

    def _fetch(self, fetch: m.FetchChange) -> replies.Ok | replies.Chunk:
        file = fetch.file
        if file.blake3 not in self._contents:
            self._contents = {file.blake3: find_content(self._store, Path.cwd(), file)}
        if (content := self._contents[file.blake3]) is None:
            return replies.Ok(fetch.id)
        if isinstance(content, bytes):
            return replies.Chunk(fetch.id, content[fetch.offset : fetch.offset + _CHUNK_BYTES], file.mode or 0o644)
        with content.open("rb") as stream:
            return replies.Chunk(fetch.id, os.pread(stream.fileno(), _CHUNK_BYTES, fetch.offset), file.mode or 0o644)
