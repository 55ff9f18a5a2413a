"""The study's own shell scripts. A command that stands there is the study's, even if a reply has it too."""

from collections.abc import Callable
from contextlib import suppress

from ledger.runner.command import evaluates, shell_scripts
from ledger.state import records as r
from ledger.state.revision import Revision
from ledger.wire.commands import Command


class OwnScripts:
    """`prepare` puts a script's text into the form in which it is searched."""

    def __init__(self, revision: Revision, prepare: Callable[[str], str]) -> None:
        self._revision, self._prepare = revision, prepare
        self._followed: set[str] = set()
        self._written: set[str] = set()
        self._entries_seen = 0
        line = " ".join(revision.registration.command)
        self._texts = {"": prepare(line)}
        self.evaluates = evaluates(line) is not None
        """Whether any of them runs text as commands, with `eval` or `source`."""
        self._read(list(revision.registration.command))

    def add(self, command: Command) -> None:
        """Takes in the scripts of a program that Python starts."""
        for word in {word for part in command.parts for word in part} - self._followed:
            if word.endswith((".sh", ".bash", "make")):
                self._followed.add(word)
                self._read([word] if word.endswith("make") else ["sh", word])

    def _read(self, command: list[str]) -> None:
        with suppress(OSError):
            for name, text in shell_scripts(command).items():
                self._texts[name] = self._prepare(text)
                self.evaluates |= evaluates(text) is not None

    def text(self) -> str:
        """Without the scripts that the revision writes, since those may hold a reply."""
        new = self._revision.entries.of(r.Write, start=self._entries_seen)
        self._written.update(entry.record.path for entry in new if isinstance(entry.record, r.Write))
        self._entries_seen = len(self._revision.entries)
        return "".join(f"\n{text}\n" for name, text in self._texts.items() if name not in self._written)
