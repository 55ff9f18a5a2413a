"""The study's own shell scripts. A command that stands there is the study's, even if a reply has it too."""

import re
from collections.abc import Callable
from contextlib import suppress

from ledger.runner.command import evaluates, shell_scripts
from ledger.state import records as r
from ledger.state.revision import Revision
from ledger.wire.commands import Command

RULE_FILES = "$RULE_FILES"
"""Stands for make's `$@`, `$<` and the like."""
_DEFAULT = re.compile(r"\$\{\w+:?[-=]([^$`{}]*)\}")
_SHELL_SETTING = re.compile(r"""(?<![^\s;])(\w+)=("[^"$`\n]*"|'[^'\n]*'|[^\s;$`"'&|()]+)(?![^\s;])""")
_MAKE_SETTING = re.compile(r"(?m)^(\w+)(?: +[:?]?=| *[:?]=) *([^$`#\n]+)$")
_VARIABLE = re.compile(r"\$(?:(\w+)|\{(\w+)\}|\((\w+)\))")


def _with_settings(name: str, script: str) -> str:
    """With the value of each variable that the script sets to plain text."""
    script = _DEFAULT.sub(r"\1", script)
    values = dict(_SHELL_SETTING.findall(script))
    if name.lower().endswith(("makefile", ".mk")):
        script = re.sub(r"(?<!\$)\$[@<^*]", RULE_FILES, script)
        values |= {"RM": "rm -f", **dict(_MAKE_SETTING.findall(script))}
    return _VARIABLE.sub(lambda found: values.get(found[1] or found[2] or found[3], found[0]), script)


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
                self._texts[name] = self._prepare(f"{text}\n{_with_settings(name, text)}")
                self.evaluates |= evaluates(text) is not None

    def text(self) -> str:
        """Without the scripts that the revision writes, since those may hold a reply."""
        new = self._revision.entries.of(r.Write, start=self._entries_seen)
        self._written.update(entry.record.path for entry in new if isinstance(entry.record, r.Write))
        self._entries_seen = len(self._revision.entries)
        return "".join(f"\n{text}\n" for name, text in self._texts.items() if name not in self._written)
