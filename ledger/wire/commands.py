"""What a command line alone says about a program, before it has run."""

import os
import re
import shlex
import stat
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from fnmatch import fnmatchcase
from functools import cached_property

from ledger.credentials.signing_in import prints_token
from ledger.wire.shims import CONNECTS, LOOKS, MAX_SCRIPT_BYTES, SHELLS

WRAPPERS = frozenset({"env", "time", "timeout", "nice", "nohup", "exec", "command", "stdbuf", "setsid", "sudo"})
_KEYWORDS = frozenset({"if", "then", "else", "elif", "while", "until", "do", "!", "{"})
_INTERPRETERS = SHELLS | {"node", "Rscript", "perl", "ruby", "julia", "deno", "bun", "lua", "php", "source", "."}
_PYTHON = re.compile(r"(python|pypy)[\d.]*")
_PYTHON_OR_MAKE = re.compile(rf"{_PYTHON.pattern}|g?make|uv|uvx|poetry|pytest")
_LOCAL = frozenset({"ldconfig", "which", "whereis", "pkg-config", "fc-list", "objdump", "ps", "pgrep", "pidof", "lsof"})
"""These name this machine's software or processes, which the study goes on to use. An old answer would mislead it."""
_FETCHERS = frozenset({"curl", "wget"})
_LOOKS = frozenset({*LOOKS, "find", "stat", "pwd", "cd", "echo", "true"})
_SEPARATORS = frozenset(";&|()`\n")


class Command:
    """`words` are the program and its arguments. A shell's `-c` script is looked into."""

    def __init__(self, words: list[str]) -> None:
        self.words = words
        is_script = len(words) == 3 and os.path.basename(words[0]) in SHELLS and re.fullmatch(r"-\w*c", words[1])
        self.script = words[2] if is_script else None
        self.line = shlex.join(words) if self.script is None else self.script

    @cached_property
    def parts(self) -> list[list[str]]:
        """The simple commands in it, each from its program's name on."""
        parts: list[list[str]] = [[]]
        for word in self.words if self.script is None else _tokens(self.script):
            if self.script is not None and word and _SEPARATORS.issuperset(word):
                parts.append([])
            elif parts[-1] or not _comes_before_a_program(word):
                parts[-1].append(word)
        return [part for part in parts if part]

    @cached_property
    def names(self) -> set[str]:
        return {os.path.basename(part[0]) for part in self.parts}

    def matches(self, patterns: Iterable[str]) -> bool:
        """`aws *` fits `aws s3 ls`, wherever `aws` is installed and wherever in a shell's script it stands."""
        lines = [self.line, *(" ".join([os.path.basename(part[0]), *part[1:]]) for part in self.parts)]
        return any(fnmatchcase(line, pattern) for pattern in patterns for line in lines)

    def is_study(self, in_project: Callable[[str], bool]) -> bool:
        """Is it Python, `make` or a script of the project's?"""
        if any(map(_PYTHON_OR_MAKE.fullmatch, self.names)) or self.is_local:
            return True
        for program, *arguments in self.parts:
            script = next((word for word in arguments if not word.startswith("-")), "")
            if "/" in program and in_project(program):
                return True
            if os.path.basename(program) in _INTERPRETERS and in_project(script):
                return True
        return False

    def scripts(self, folder: str) -> Iterator[tuple[str, str]]:
        """Each word that may name a script which it runs, with that file's path if it starts in `folder`."""
        for program, *arguments in self.parts:
            first = next((word for word in arguments if not word.startswith(("-", "<"))), "")
            name = os.path.basename(program)
            if name == "cd":
                folder = os.path.join(folder, first)
            elif _interprets(name) or name == "pytest":
                yield first, os.path.normpath(os.path.join(folder, first))
            elif "/" in program:
                yield program, os.path.normpath(os.path.join(folder, program))

    @property
    def is_local(self) -> bool:
        return not _LOCAL.isdisjoint(self.names)

    @property
    def prints_token(self) -> bool:
        return any(map(prints_token, self.parts))

    @property
    def only_fetches(self) -> bool:
        return not _FETCHERS.isdisjoint(self.names)

    @property
    def is_git(self) -> bool:
        """What git says depends on its history, which is no evidence, whichever files it reads besides."""
        return "git" in self.names

    @property
    def known_to_connect(self) -> bool:
        """Where there is no watch to see what a program does, its name has to tell."""
        return not self.names.isdisjoint(CONNECTS)

    @property
    def known_to_look(self) -> bool:
        return self.names <= _LOOKS and not re.search(r">(?!&\d| ?/dev/null)|-delete|-exec", self.line)

    @property
    def computes_from_variables(self) -> bool:
        """A variable is input, as piped text is, unless it only says where to look."""
        return self.names.isdisjoint(LOOKS) and re.search(r"\$\{?[A-Za-z_]|ENV|\.env\b|getenv", self.line) is not None

    @property
    def runs_script(self) -> bool:
        """Does it run a shell script or a makefile, whose own programs no tap sees?"""
        return any(name in SHELLS or name in ("make", "gmake") or name.endswith(".sh") for name in self.names)

    @property
    def takes_commands(self) -> bool:
        """Is it a shell or an interpreter that reads its commands from standard input?"""
        options = (re.match(r"-(?![mc].|-version)", word) for part in self.parts for word in part[1:])
        return all(map(_interprets, self.names)) and all(options)


def _interprets(name: str) -> bool:
    return name in _INTERPRETERS or _PYTHON.fullmatch(name) is not None


def written_script(path: str, began: str) -> str | None:
    """The text of a file, if it was written after the file `began`."""
    with suppress(OSError, ValueError):
        status = os.stat(path)
        if stat.S_ISREG(status.st_mode) and status.st_mtime_ns > os.stat(began).st_mtime_ns:
            with open(path, "rb") as file:
                data = file.read(MAX_SCRIPT_BYTES)
            return None if b"\0" in data else data.decode(errors="replace")
    return None


def _comes_before_a_program(word: str) -> bool:
    """A wrapper such as `timeout 10`, an option of one, or a variable that is set for the program."""
    return os.path.basename(word) in WRAPPERS or word in _KEYWORDS or bool(re.match(r"\w+=|-|[\d.]+[smh]?$", word))


def _tokens(script: str) -> list[str]:
    reader = shlex.shlex(script[:20_000], posix=True, punctuation_chars="".join(_SEPARATORS))
    reader.whitespace, reader.whitespace_split, reader.commenters = " \t\r", True, ""
    tokens: list[str] = []
    with suppress(ValueError):  # an open quote, as in a here-document
        tokens.extend(reader)
    return tokens
