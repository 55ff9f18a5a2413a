"""Noticing that a model's command has run where nothing could stand in for it, as under a shell's `eval`.

The revision then gets a `program` event with the role `unfollowed`, and no replay starts its command.
"""

import os
import re
from collections.abc import Callable

from ledger.credentials import Secrets
from ledger.evidence.journal import Journal
from ledger.runner.command import BIN
from ledger.runner.programs.chosen import Replies
from ledger.state import records as r
from ledger.text import storable
from ledger.watch.access import Access
from ledger.wire import shims
from ledger.wire.commands import WRAPPERS, Command, written_script

MAX_COMMAND_CHARS = 2000
"""So much of a command line goes into a `program` event."""
_THROUGH_ENV = "#!/usr/bin/env"
_LAUNCHERS = WRAPPERS | {"xargs", "parallel", "uv", "poetry", "conda"}
"""The command that one of these starts is looked at when it starts."""


class Unfollowed:
    """`folder` is the runner's, which holds the shims."""

    def __init__(
        self, journal: Journal, secrets: Secrets, replies: Replies, folder: str, warn: Callable[[str], None]
    ) -> None:
        self._journal, self._secrets, self._replies, self._folder, self._warn = journal, secrets, replies, folder, warn
        self._found = False

    def chosen(self, access: Access, within: str) -> Command | None:
        """The model's command that this access belongs to. `within` is what Python gave its shell, if anything."""
        if access.use in ("write", "update", "append"):
            name = os.path.basename(access.path)
            command = Command(["sh", "-c", f"> {name}"]) if self._replies.chose_to_write(name) else None
        elif access.use == "run" and not self._is_judged_later(access.path, words := access.other.split("\0")):
            command = Command([access.path if "/" in words[0] else words[0], *words[1:]])
            scripts = self._written_scripts(command, access)
            command = command if self._replies.chose_for_shell(command.words, scripts, within) else None
        else:
            return None
        return None if command is None or command.matches(self._journal.revision.protocol.programs.rerun) else command

    def _written_scripts(self, command: Command, access: Access) -> list[str]:
        """Not those that `sh -c` or `env` goes on to start, which are looked at then."""
        named = command.scripts(f"/proc/{access.thread}/cwd") if command.script is None else ()
        texts = ((word, written_script(path, f"{self._folder}/config")) for word, path in named)
        return [text for word, text in texts if text and not (word == access.path and text.startswith(_THROUGH_ENV))]

    def _is_judged_later(self, program: str, words: list[str]) -> bool:
        """A shim asks whether it is an action, and so does a Python process that has the tap."""
        folder, name = os.path.split(program)
        is_python = re.fullmatch(r"python[\d.]*", name) is not None and os.path.normpath(folder) == BIN
        return (
            name in _LAUNCHERS or folder == f"{self._folder}/{shims.FOLDER}" or (is_python and "-S" not in words[1:3])
        )

    def record(self, command: Command) -> None:
        """One is enough to keep a replay from starting."""
        if not self._found:
            self._found = True
            words = self._secrets.command([storable(word) for word in command.words])
            line = self._secrets.scrub(Command(words).line.encode()).decode()[:MAX_COMMAND_CHARS]
            self._journal.record(r.Program(command=line, key="", role="unfollowed"))
            self._warn(
                f"`{line[:200]}` came out of a model's reply, and ran in a way that can't be recorded. This revision"
                ' can\'t be replayed, and a resume runs the command again. Start such commands with `bash -c "$cmd"`.'
            )
