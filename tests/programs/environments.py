"""One environment for each program, built with uv and kept under build/."""

import hashlib
import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]


def environment(name, packages):
    """The `bin` folder of an environment that has these packages, and this checkout of sealtrail."""
    folder = ROOT / "build/programs" / name
    wanted = hashlib.sha256(repr(packages).encode() + (ROOT / "pyproject.toml").read_bytes()).hexdigest()
    stamp = folder / "built-from"
    if not stamp.exists() or stamp.read_text() != wanted:
        _uv("venv", "--allow-existing", "--python", sys.executable, folder)
        _uv("pip", "install", "--python", folder / "bin/python", "--editable", ROOT, *packages)
        stamp.write_text(wanted)
    return folder / "bin"


def _uv(*arguments):
    command = ["nice", "-n", "15", sys.executable, "-m", "uv", "--quiet", *arguments]
    subprocess.run(command, check=True, env={"UV_NATIVE_TLS": "1", **os.environ})
