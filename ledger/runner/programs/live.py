"""Following the programs that really run, until it is known what each of them is."""

import errno
import os
import re
from collections.abc import Callable
from itertools import count
from typing import Protocol
from urllib.parse import urlsplit

from ledger.credentials import Secrets
from ledger.evidence.journal import Journal
from ledger.files.tracking import Files
from ledger.runner.connections import is_loopback, listening_ports
from ledger.runner.programs.chosen import Replies
from ledger.runner.programs.footprint import Footprint
from ledger.runner.programs.unfollowed import MAX_COMMAND_CHARS, Unfollowed
from ledger.state import records as r
from ledger.watch.access import FIRST_PROGRAM, STUDY, Access
from ledger.wire import messages as m
from ledger.wire import replies
from ledger.wire.commands import Command
from ledger.wire.frames import Peer


class Loop(Protocol):
    """The way to the engine."""

    uncaptured: Callable[[Access], None]
    warn: Callable[[str], None]
    last_replayed: int

    @property
    def folder(self) -> str: ...

    @property
    def watched(self) -> bool: ...

    def shims(self) -> str: ...

    def handle(self, peer: Peer, message: m.AnyMessage) -> None: ...

    def disconnect(self, peer: Peer) -> None: ...


class Running:
    """One program. It is also the engine's peer for the intent that the runner states on its behalf."""

    def __init__(self, peer: Peer, launch: m.Launch, intent: r.Intent, key: bytes, role: str, files: Footprint) -> None:
        self.peer, self.launch, self.lane, self.key = peer, launch, intent.lane, key
        self.command, self.role, self.footprint = Command(launch.words), role, files
        self.call = 0
        """The seq of its intent, once it has one."""
        self.listeners: set[str] = set()
        self.connections: list[Access] = []
        """Those that it made after it began to listen. They are a service's own affair."""
        self.may_serve = role in ("undecided", "rerun")
        self.ended = False
        self.waiting: list[Callable[[bool], None]] = []
        """What goes on once the intent has been admitted, or refused."""

    def send(self, reply: replies.AnyReply) -> None:
        self.call = reply.call if isinstance(reply, replies.Go) else 0
        self.role = "action" if self.call else "rerun"
        while self.waiting:
            self.waiting.pop(0)(bool(self.call))

    def listens(self) -> bool:
        """On a TCP port. Many programs keep a Unix socket for their own parts."""
        return bool(self.listeners and listening_ports(self.listeners))

    def has_lane(self, task: int | None, lane: str) -> bool:
        return task == self.launch.task and f"{lane}/".startswith(f"{self.lane}/")


class LivePrograms:
    def __init__(self, session: Loop, journal: Journal, files: Files, secrets: Secrets, chosen: Replies) -> None:
        self._unfollowed = Unfollowed(journal, secrets, chosen, session.folder, session.warn)
        self._session, self._journal, self._files, self._chosen = session, journal, files, chosen
        self._numbers = count(FIRST_PROGRAM)
        self._running: dict[int, Running] = {}
        self._by_call: dict[int, Running] = {}
        self._gone: dict[int, int] = {}
        """The intent of each action that has ended. It may have left a process behind."""

    def start(
        self, peer: Peer, launch: m.Launch, intent: r.Intent, key: bytes, command: Command, role: str
    ) -> replies.Launched:
        files, watched = self._files, self._session.watched

        def in_project(word: str) -> bool:
            name = os.path.normpath(os.path.join(launch.folder, word))
            return files.tracked(name) and os.path.isfile(files.root / name)

        if role == "undecided" and command.takes_commands and launch.piped:
            pass  # its input will tell
        elif role == "undecided" and (launch.python or command.is_study(in_project)):
            role = "rerun"
        elif role == "undecided" and not watched:
            role = "action" if command.known_to_connect and not launch.through_gateway else role
        program = self._running[number := next(self._numbers)] = Running(
            peer, launch, intent, key, role, Footprint(files)
        )
        program.may_serve &= not command.matches(self._journal.revision.protocol.programs.rerun)
        if not watched and (role == "action" or (role == "undecided" and command.is_git)):
            program.footprint.compare_from_now()
            for word in {word for part in command.parts for word in part if role == "action" and in_project(word)}:
                program.footprint.add(Access("read", os.path.join(launch.folder, word)))
        return replies.Launched(launch.id, role, number, command.prints_token, command.takes_commands)

    def handle(self, peer: Peer, message: m.ForPrograms) -> None:
        if isinstance(message, m.LaunchAdmitted):
            program = self._by_call[message.call] = self._running[message.number]
            program.call = message.call
            peer.send(replies.Ok(message.id))
        elif isinstance(message, m.LaunchInput):
            program = self._running.get(message.number)  # type: ignore[assignment]
            if program is not None and program.role == "undecided" and self._chosen.chose_input(message.text):
                self._make_action(program, lambda admitted: peer.send(replies.Ok(message.id)))
            else:
                peer.send(replies.Ok(message.id))
        elif isinstance(message, m.LaunchEnded):
            peer.send(self._ended(message))
        elif isinstance(message, m.LaunchOutcome):
            self._record(self._running.pop(message.number), message.outcome)

    def _make_action(self, program: Running, then: Callable[[bool], None]) -> None:
        def admitted(yes: bool) -> None:
            if yes:
                self._by_call[program.call] = program
            then(yes)

        program.waiting.append(admitted)
        program.may_serve = False
        if len(program.waiting) == 1:
            launch = program.launch
            self._session.handle(program, m.Intent(task=launch.task, id=1, line=launch.line, payload=launch.arguments))

    def _ended(self, ended: m.LaunchEnded) -> replies.LaunchVerdict:
        program = self._running[ended.number]
        program.ended, footprint, command = True, program.footprint, program.command
        if program.waiting:  # it was killed while its intent waited
            self._session.disconnect(program)
        if program.role == "undecided":
            looked = not (footprint.read_data or footprint.wrote or ended.piped or footprint.read_settings)
            looked = command.known_to_look or (looked and self._session.watched)
            looked = looked and not command.computes_from_variables
            program.role = "recorded" if (looked or command.is_git) and not ended.cut_short else "rerun"
        if program.role == "rerun":
            for access in program.connections:
                self._session.uncaptured(access)
            self._record(self._running.pop(ended.number), b"")
            return replies.LaunchVerdict(ended.id, "rerun")
        if program.call:
            self._gone[ended.number] = program.call
            del self._running[ended.number], self._by_call[program.call]
        reads = footprint.reads if program.call else {}
        return replies.LaunchVerdict(ended.id, program.role, program.call, reads, footprint.changes(ended.streams))

    def _record(self, program: Running, outcome: bytes) -> None:
        line = program.command.line[:MAX_COMMAND_CHARS]
        record = r.Program(lane=program.lane, command=line, key=program.key.hex(), role=program.role)  # type: ignore[arg-type]
        self._journal.record(record, program.launch.task, payload=outcome)

    def disconnect(self, peer: Peer) -> None:
        for program in [each for each in self._running.values() if each.peer is peer]:
            self._session.disconnect(program)  # the engine gives up its intent

    def requesting(self, message: m.Intent) -> None:
        """A request may come from inside an action, or go to a program that thereby shows itself a service."""
        intent = r.read(r.Intent, message.line) if self._running else None
        if intent is None or intent.action is not None:
            return
        for program in self._running.values():
            if program.has_lane(message.task, intent.lane):
                program.may_serve = False
                if program.call and intent.within is None:
                    intent.within = program.call
                    message.line = r.encode(intent)
            elif program.may_serve and not program.ended and self._serves(program, intent.url):
                program.role, program.may_serve = "service", False
                self._record(program, b"")

    def _serves(self, program: Running, url: str) -> bool:
        watched = self._session.watched
        if (watched and not program.listeners) or not is_loopback((parts := urlsplit(url)).hostname or ""):
            return False
        if watched:
            return (parts.port or 80) in listening_ports(program.listeners)
        return re.search(rf"\b(serve|server|{parts.port})\b", program.command.line) is not None

    def touching(self, access: Access) -> Access | None:
        """Takes note of what a program does with a file. Returns the access as `Files` should see it, if at all."""
        program = self._running.get(access.owner) or self._by_call.get(access.owner)
        if program is None:
            return access._replace(owner=self._gone[access.owner]) if access.owner in self._gone else access
        if program.role != "rerun" or (program.may_serve and program.listeners):
            program.footprint.add(access)
        if access.use == "read" and (program.role == "service" or (program.command.is_git and not program.call)):
            return None  # a model's weights, or whatever git compares with its index
        return access._replace(owner=program.call if program.call and self._files.in_home(access.path) else STUDY)

    def may_be_chosen(self, access: Access, release: Callable[[int], None]) -> bool:
        """Looks for a model's command behind what a process does. True if this will call `release`."""
        program = self._running.get(access.owner)
        in_action = access.owner in self._gone or access.owner in self._journal.revision.calls
        if in_action or (program is not None and program.role not in ("undecided", "rerun")):
            return False
        if program is not None and program.command.matches(self._journal.revision.protocol.programs.rerun):
            return False
        if (command := self._unfollowed.chosen(access, (program and program.command.script) or "")) is None:
            return False
        if program is None or program.role == "rerun" or program.ended or access.use != "run":
            self._unfollowed.record(command)
            return False
        self._make_action(program, lambda admitted: release(0 if admitted else errno.ECANCELED))
        return True

    def listening(self, access: Access) -> None:
        if program := self._running.get(access.owner):
            program.listeners.add(access.path)

    def tapped(self, access: Access) -> None:
        """A Python process with the tap has started inside a program, which is therefore part of the study."""
        if (program := self._running.get(access.owner)) and program.role == "undecided" and not program.waiting:
            program.role = "undecided" if program.launch.piped and program.command.takes_commands else "rerun"

    def connecting(self, access: Access, release: Callable[[int], None], *, gateway: bool) -> bool:
        """For a connection that leaves the study. True if this accounts for it, and will call `release`."""
        program = self._running.get(access.owner)
        if program is None or (program.role == "rerun" and not (program.may_serve and program.listens())):
            if access.owner in self._gone:
                release(0)
            return access.owner in self._gone
        if program.role == "undecided" and gateway and program.command.only_fetches:
            program.role = "rerun"
        elif program.role == "undecided" and not program.listens():
            self._make_action(program, lambda admitted: release(0 if admitted else errno.ECONNREFUSED))
            return True
        elif not gateway:
            program.connections.append(access)
        release(0)
        return True
