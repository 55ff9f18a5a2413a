"""The command that a revision runs: arguments for Python, or any other program."""

import os
import re
import shutil
import sys
from collections.abc import Container, Sequence
from pathlib import Path

from ledger.text import storable
from ledger.wire.shims import MAX_SCRIPT_BYTES
from seals.errors import Unusable

BIN = os.path.dirname(sys.executable)
_PYTHON_FILES = (".py", ".pyw", ".pyc", ".pyz")
_MAKEFILES = ("GNUmakefile", "makefile", "Makefile")
_SHELL_FILES = (".sh", ".bash", ".zsh", ".mk", *_MAKEFILES)
_OTHER_SCRIPTS = (".R", ".r", ".js", ".mjs", ".cjs", ".ts", ".mts", ".pl", ".rb", ".jl")
_READS_A_VARIABLE = r"""(?:process\.env(?:\.|\[)|Sys\.getenv\(|\bENV(?:[\[{]|\.fetch\(|, ))["']?([A-Za-z_]\w*)"""
"""As JavaScript, R, Perl, Ruby and Julia do."""
_EVALUATES = r"""(?m)(?:^|[;&|({]|\b(?:do|then|else|if|-c) )[ \t@]*(eval +["']?[$`].*|(?:source|\.) +\S.*)"""
_SETS_UP_A_TOOL = r"activate|conda|mamba|env\b|rc\b|profile|-agent|\b(hook|init|getopt|module)\b"


def search_path(path: str | None) -> str:
    """PATH with this environment's programs on it, so that `python` works where it wasn't activated."""
    folders = (path or os.defpath).split(os.pathsep)
    return os.pathsep.join(folders if BIN in folders else [BIN, *folders])


def is_program(command: Sequence[str], files: Container[str]) -> bool:
    """Whether a registered command is a program, and not arguments for Python. `files` are the project's.

    A Python script is registered as `study.py`, a module as `-m name`, and a program as `make` or `./run.sh`.
    """
    first = command[0] if command else ""
    return not (first.startswith(("-", "./-")) or first in files or first.endswith(_PYTHON_FILES))


def as_registered(words: Sequence[str]) -> list[str]:
    """The command in the form that `is_program` describes, with no path that only this machine has."""
    if any(storable(text) != text for text in (*words, os.getcwd())):
        raise Unusable("The command or the project's path isn't valid UTF-8. Rename it.")
    first, *rest = words
    if first == "-m":
        return list(words)
    found = shutil.which(first, path=search_path(os.environ.get("PATH")))
    if found and os.path.dirname(os.path.abspath(found)) == BIN and not first.endswith(_PYTHON_FILES):
        first = os.path.basename(found)
        is_python = os.path.samefile(found, sys.executable)
        if is_python and rest and ((rest[0] == "-m" and rest[1:]) or rest[0].endswith(".py")):
            return as_registered(rest)
        return [first, *rest]
    if os.path.isfile(first):
        return [*_start_file(first), *rest]
    if first.endswith(_PYTHON_FILES + _SHELL_FILES) or "/" in first:
        raise Unusable(f"There is no script at {first}. Check its name, and the folder that you are in.")
    if found is None:
        hint = "Leave out the quotes, or use `sh -c`." if " " in first else "Name a script, -m MODULE or a program."
        raise Unusable(f"There is no script or program named {first}. {hint}")
    return list(words)


def _start_file(path: str) -> list[str]:
    """The words that run a file: a Python script, another script, or a binary."""
    folder, name = os.path.split(path)
    relative = os.path.relpath(os.path.join(os.path.realpath(folder), name))
    head = _head(path)
    interpreter = head[2:].splitlines()[0].split() if head.startswith("#!") and head[2:] else []
    executable, outside = os.access(path, os.X_OK), relative.startswith("../")
    if path.endswith(_PYTHON_FILES):
        python = True
    elif interpreter:
        python = "python" in " ".join(interpreter) and not outside
    else:
        python = not path.endswith(_SHELL_FILES) and not (executable and "\0" in head)
    if python and outside:
        raise Unusable(
            f"{path} is outside the current folder, which is the project that gets sealed."
            " Run the command from a folder that holds the script."
        )
    if python and name.endswith((*_OTHER_SCRIPTS, ".ipynb", *_MAKEFILES)):
        raise Unusable(f"{path} is no Python script. Put the program that runs it first, as you would in a shell.")
    if python:
        return [f"./{relative}" if relative.startswith("-") else relative]
    start = path if outside else f"./{relative}"
    return [start] if executable and (interpreter or "\0" in head) else [*(interpreter or ["bash"]), start]


def _head(path: str) -> str:
    try:
        with open(path, "rb") as file:
            return file.read(256).decode("utf-8-sig", "replace")
    except OSError as error:
        raise Unusable(f"{path} can't be read: {error.strerror}.") from None


def scripts(command: Sequence[str]) -> list[str]:
    """The project files that the command names as its code, such as `run_all.sh` or the Makefile."""
    if command[0] == "-m":
        return []
    named = [command[0]]
    if is_program(command, [command[0]] if _project_file(command[0]) == command[0] else []):
        named += [word for word in command[1:] if word.endswith((*_SHELL_FILES, ".py", *_OTHER_SCRIPTS))]
        if os.path.basename(command[0]) in ("make", "gmake") and not {"-f", "-C"} & set(command):
            named += [name for name in _MAKEFILES if name in os.listdir()][:1]
    return list(dict.fromkeys(filter(None, map(_project_file, named))))


def _project_file(word: str) -> str | None:
    name = os.path.relpath(word) if os.path.isfile(word) else "../"
    return None if name.startswith("../") else name


def shell_text(command: Sequence[str]) -> str:
    """The command, with the text of the makefiles and scripts, other than Python's, that it leads to."""
    return "\n".join([" ".join(command), *shell_scripts(command).values()])


def shell_scripts(command: Sequence[str]) -> dict[str, str]:
    """Those makefiles and scripts, by their names."""
    texts = {}
    files = [name for name in scripts(command) if not name.endswith(".py")]
    for name in files:  # the list grows by the scripts that these mention
        with Path(name).open("rb") as file:
            text = texts[name] = file.read(MAX_SCRIPT_BYTES).decode(errors="replace")
        words = re.findall(r"[\w./-]+", text)
        mentioned = [word for word in words if word.endswith(_SHELL_FILES + _OTHER_SCRIPTS)]
        mentioned += [os.path.join(os.path.dirname(name), word) for word in mentioned]
        folders = re.findall(r"(?:-C|\bcd) +([\w./-]+)", text)
        mentioned += [f"{folder}/{makefile}" for folder in folders for makefile in _MAKEFILES]
        files += dict.fromkeys(each for each in map(_project_file, mentioned) if each and each not in files)
    return texts


def evaluates(text: str) -> str | None:
    """The first place at which a shell script runs text as commands, other than to set up a tool such as conda."""
    places = (found[1] for found in re.finditer(_EVALUATES, text))
    return next((place.strip() for place in places if not re.search(_SETS_UP_A_TOOL, place)), None)


def shell_variables(command: Sequence[str]) -> list[str]:
    """The variables that the command's makefiles and scripts, other than Python's, take from the environment.

    No tap sees them read, so they are found in the text. A shell's that is unset counts only if it has a default.
    """
    text = shell_text(command)
    used = set(re.findall(r"\$[{(]?([A-Za-z_]\w*)", text))
    optional = set(re.findall(r"\$\{([A-Za-z_]\w*):?[-=+]", text))
    optional.update(re.findall(r"(?m)^(?:export +)?([A-Za-z_]\w*) *\?=", text))
    optional.update(re.findall(_READS_A_VARIABLE, text))
    return sorted(optional | (used & os.environ.keys()))
