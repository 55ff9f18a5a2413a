"""Keeping a new ledger, which holds raw prompts and replies, out of git."""

import os
import re
import subprocess
from contextlib import suppress
from pathlib import Path

_HEADING = "# sealtrail: a ledger holds raw prompts and replies. `git add -f` commits one anyway."


def keep_out_of_git(ledger: Path) -> bool:
    """In a checkout the rules go in `.git/info/exclude`, which changes no tracked file and which any `.gitignore`
    overrules. Elsewhere they go in a `.gitignore` beside the ledger, ready for a later `git init`.

    Returns whether that changed the project."""
    folder = ledger.absolute().parent
    with suppress(OSError):  # a folder that can't be written is reported when the ledger is made
        file, prefix = _exclude_file(folder) or (folder / ".gitignore", "")
        text = file.read_bytes() if file.exists() else b""
        name, stem = (_literal(prefix + each) for each in (ledger.name, ledger.stem))
        rules = [os.fsencode(rule) for rule in (f"/{name}", f"/{name}-*", f"/{stem}.aside/")]
        lines = text.splitlines()
        if rules[0] in lines or any(line.startswith(b"!") and os.fsencode(ledger.suffix) in line for line in lines):
            return False
        file.parent.mkdir(exist_ok=True)
        with file.open("ab") as stream:
            stream.write(b"\n" * bool(text) + b"\n".join([_HEADING.encode(), *rules, b""]))
        return file.name == ".gitignore"
    return False


def _exclude_file(folder: Path) -> tuple[Path, str] | None:
    """The checkout's own list of ignored files, and the folder's name in that checkout."""
    if not any((each / ".git").exists() for each in (folder, *folder.parents)):
        return None
    command = ["git", "rev-parse", "--git-path", "info/exclude", "--show-prefix"]
    try:
        answer = subprocess.run(command, cwd=folder, capture_output=True, check=True).stdout
    except (OSError, subprocess.CalledProcessError):
        return None
    file, _, prefix = os.fsdecode(answer).removesuffix("\n").partition("\n")
    return folder / file, prefix


def _literal(name: str) -> str:
    return re.sub(r"[\\*?\[ ]", r"\\\g<0>", name).replace("\n", "?")
