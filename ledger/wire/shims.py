"""Shims: small scripts that a shell finds on PATH in place of `git`, `date` or `aws`.

No tap sees what a shell starts. A shim starts the real program from Python, and so records it like any other.
"""

import os
import sys
from collections.abc import Iterable, MutableMapping

MAX_SCRIPT_BYTES = 1 << 20
"""So much of a script is read to find what it starts."""
FOLDER = "shims"
MODULE = "ledger.tap.programs.shim"
ASK = "--is-action"
SHELLS = frozenset({"sh", "bash", "dash", "zsh", "ksh", "ash"})
LOOKS = (
    *("git", "ls", "date", "uptime", "uname", "hostname", "whoami", "id"),
    *("nproc", "lscpu", "free", "df", "du", "sysctl", "nvidia-smi", "rocm-smi"),
)
"""Programs that are known to only look around."""
CONNECTS = (
    *("curl", "wget", "aws", "az", "gcloud", "gsutil", "rclone", "s3cmd"),
    *("docker", "podman", "kubectl", "gh", "ssh", "scp", "claude", "codex"),
)
SERVES = ("ollama", "vllm", "llama-server")

_SCRIPT = """#!/bin/sh
case "$*" in */sealtrail/http*) exec {real} "$@";; esac
exec {shim} {name} "$@"
"""
"""The gateway records a call to its own address."""

_FOR_A_SHELL = """#!{bash}
if [[ ! -f ${{1-}} || $1 -nt {began} ]] && {shim} {ask} {name} "$@"; then exec {shim} {name} "$@"; fi
exec -a {name} {real} "$@"
"""
"""A shell is recorded only if it is an action, which a script from before the run isn't.

Only bash passes on the functions that a script has exported."""


def make(folder: str, path: str, patterns: Iterable[str], recorded: Iterable[str]) -> str:
    """Writes a shim for each known program that is on `path`, and for those that a replay has `recorded`."""
    import re  # every process of the study loads this module, and few need these
    import shlex
    import shutil

    os.mkdir(shims := f"{folder}/{FOLDER}")
    named = [pattern.partition(" ")[0] for pattern in patterns]
    recorded = set(recorded)
    bash = shutil.which("bash", path=path)
    shells = SHELLS if bash and " " not in bash else frozenset()
    for name in {*shells, *LOOKS, *CONNECTS, *SERVES, *(name for name in named if re.fullmatch(r"\w[\w.+-]*", name))}:
        if (real := shutil.which(name, path=path)) or name in recorded:
            text = (_FOR_A_SHELL if name in shells and name not in named else _SCRIPT).format(
                shim=shlex.join([sys.executable, "-P", "-m", MODULE]),
                real=shlex.quote(real or "false"),
                began=shlex.quote(f"{folder}/config"),
                name=name,
                bash=bash,
                ask=ASK,
            )
            with open(os.open(f"{shims}/{name}", os.O_WRONLY | os.O_CREAT, 0o700), "wb") as script:
                script.write(os.fsencode(text))
    return shims


def add(shims: str, environment: MutableMapping[str, str], program: str) -> str | None:
    """Returns where the program that gets this environment really is, if it would now find its own shim."""
    import shutil

    path = environment.get("PATH", os.defpath)
    environment["PATH"] = os.pathsep.join([shims, path])
    return shutil.which(program, path=path) if program in SHELLS else None


def remove(folder: str, environment: MutableMapping[str, str]) -> None:
    """A Python process needs none, since its tap sees what it starts."""
    if (shims := f"{folder}/{FOLDER}") in environment.get("PATH", ""):
        environment["PATH"] = os.pathsep.join(each for each in environment["PATH"].split(os.pathsep) if each != shims)
