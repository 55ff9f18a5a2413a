"""What the runner is told about a program that is about to start."""

import os
import shutil
import stat
import sys
from contextlib import suppress
from typing import Any

from blake3 import blake3

from ledger.state import records as r
from ledger.tap.position import MUTED, Position, at
from ledger.tap.programs.streams import is_piped
from ledger.tap.recorder import Recorder, stamp
from ledger.text import storable
from ledger.values import dumps
from ledger.wire import gateway
from ledger.wire import messages as m
from ledger.wire.commands import Command, written_script
from ledger.wire.config import FOLDER_VARIABLE
from ledger.wire.programs import ACTION

_FOLDER = os.environ[FOLDER_VARIABLE]
_SCRIPT = "<script>"


def describe(
    recorder: Recorder, position: Position, arguments: list[Any], folder: Any, variables: dict[str, str], stdin: int
) -> m.Launch:
    """`stdin` is the descriptor of its input, or -1 if it inherits that."""
    root = recorder.config.root
    with at(MUTED):
        folder = os.path.abspath(os.fsdecode(folder or "."))
        command = Command([os.fsdecode(word) for word in arguments])
        words, scripts, temporary = command.words, [], []
        for word, path in command.scripts(folder):
            if (text := written_script(path, f"{_FOLDER}/config")) is not None:
                scripts.append(_cleaned(recorder, text))
                if not path.startswith(f"{root}/"):  # its name may be random, so its text stands for it
                    words = [_SCRIPT if each == word else each for each in words]
                    temporary.append(scripts[-1])
        words = _stored(recorder, words)
        folder = storable(os.path.relpath(folder, root) if f"{folder}/".startswith(f"{root}/") else folder)
        described: dict[str, Any] = {
            "command": words,
            "folder": folder,
            **({"scripts": temporary} if temporary else {}),
        }
        if stdin != -1 and stat.S_ISREG(os.fstat(stdin).st_mode):
            described["input"] = _digest_of(stdin)
            if command.takes_commands:
                scripts.append(_cleaned(recorder, os.pread(stdin, 1 << 20, 0).decode(errors="replace")))
        python = _is_python(command.words[0], variables)
    return m.Launch(
        line=r.encode(r.Intent(action=ACTION, **stamp(position))),
        arguments=recorder.clean(dumps(described)),
        words=words,
        folder=folder,
        python=python,
        through_gateway=any(map(gateway.is_base_url, variables)) and _names_gateway(recorder, command.line),
        scripts=scripts,
        piped=stdin != -1 and is_piped(stdin),
    )


def _cleaned(recorder: Recorder, text: str) -> str:
    return recorder.clean(storable(text).encode()).decode()


def _stored(recorder: Recorder, words: list[str]) -> list[str]:
    """The command without credentials, and without what only this machine has."""
    words = [word.replace(sys.executable, "python") for word in words]
    if recorder.config.gateway:
        words = [gateway.real(recorder.config.gateway, word) for word in words]
    if words[0].startswith("/") and not words[0].startswith(f"{recorder.config.root}/"):
        words[0] = os.path.basename(words[0])
    return [_cleaned(recorder, word) for word in recorder.secrets.command(words)]


def _names_gateway(recorder: Recorder, line: str) -> bool:
    return bool(recorder.config.gateway) and (str(recorder.config.gateway) in line or "_BASE" in line)


def _is_python(program: str, variables: dict[str, str]) -> bool:
    """Is it a script of this environment, such as `pytest` or `llm`?"""
    found = shutil.which(program, path=variables.get("PATH"))
    if found is not None and os.path.dirname(os.path.abspath(found)) == os.path.dirname(sys.executable):
        with suppress(OSError), open(found, "rb") as file:
            return (head := file.read(300)).startswith(b"#!") and b"python" in head
    return False


def _digest_of(descriptor: int) -> str:
    hasher, offset = blake3(), os.lseek(descriptor, 0, os.SEEK_CUR)
    while block := os.pread(descriptor, 1 << 20, offset):
        hasher.update(block)
        offset += len(block)
    return hasher.hexdigest()
