"""Shims: small scripts that a shell finds on PATH in place of `git`, `date` or `aws`.

No tap sees what a shell starts. A shim starts the real program from Python, and so records it like any other.
"""

import os
import sys
from collections.abc import Iterable, MutableMapping

FOLDER = "shims"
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
exec {python} -P -m ledger.tap.programs.shim {name} "$@"
"""
"""The gateway records a call to its own address."""


def make(folder: str, path: str, patterns: Iterable[str], recorded: Iterable[str]) -> str:
    """Writes a shim for each known program that is on `path`, and for those that a replay has `recorded`."""
    import re  # every process of the study loads this module, and few need these
    import shlex
    import shutil

    os.mkdir(shims := f"{folder}/{FOLDER}")
    named = [pattern.partition(" ")[0] for pattern in patterns]
    recorded = set(recorded)
    for name in {*LOOKS, *CONNECTS, *SERVES, *(name for name in named if re.fullmatch(r"\w[\w.+-]*", name))}:
        if (real := shutil.which(name, path=path)) or name in recorded:
            with open(os.open(f"{shims}/{name}", os.O_WRONLY | os.O_CREAT, 0o700), "wb") as script:
                words = {"real": real or "false", "python": sys.executable, "name": name}
                script.write(os.fsencode(_SCRIPT.format(**{key: shlex.quote(word) for key, word in words.items()})))
    return shims


def add(shims: str, environment: MutableMapping[str, str]) -> None:
    environment["PATH"] = os.pathsep.join([shims, environment.get("PATH", os.defpath)])


def remove(folder: str, environment: MutableMapping[str, str]) -> None:
    """A Python process needs none, since its tap sees what it starts."""
    if (shims := f"{folder}/{FOLDER}") in environment.get("PATH", ""):
        environment["PATH"] = os.pathsep.join(each for each in environment["PATH"].split(os.pathsep) if each != shims)
