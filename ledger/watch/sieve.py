"""A first, cheap choice of the paths that the runner should hear of. `ledger.files.places` makes the final one."""

import os
import sys
from collections.abc import Container

_SYSTEM = (
    *("/proc", "/sys", "/dev", "/etc", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/nix", "/snap", "/gnu"),
    *(f"/usr/{name}" for name in ("bin", "sbin", "lib", "lib32", "lib64", "libexec", "include", "share", "local")),
    *(f"/var/{name}" for name in ("lib", "cache", "log", "run", "lock", "db")),
    *("/run", "/System", "/Library", "/Applications", "/private/etc", "/private/var/db"),
)


def software_folders() -> list[str]:
    """The system, this Python's installation and sealtrail itself. Each name ends with a slash."""
    here = os.path.dirname(os.path.dirname(os.path.dirname(__file__)))
    own = [f"{here}/{package}" for package in ("ledger", "replay", "seals")]
    python = [f"{prefix}/{part}" for prefix in {sys.prefix, sys.base_prefix} for part in ("lib", "lib64", "bin")]
    return [f"{folder}/" for folder in (*python, *own, *_SYSTEM)]


def temporary_folders() -> tuple[str, ...]:
    named = {"/tmp", "/var/tmp", os.environ.get("TMPDIR") or "/tmp"}
    return tuple({f"{each.rstrip('/')}/" for folder in named for each in (folder, os.path.realpath(folder))})


def within(path: str, folders: Container[str]) -> bool:
    """Is the path one of these, or below one?"""
    while path and path not in folders and not path.endswith("/.."):
        path = path.rpartition("/")[0]
    return path in folders


class Sieve:
    """Paths are absolute, and may still hold links and `..`."""

    def __init__(self, root: str) -> None:
        self._root = f"{root.rstrip('/')}/"
        self._temporary = temporary_folders()
        # Python and the tap read these as they start, and mustn't wait for the runner, which is still starting too.
        at_start = [f"{sys.prefix}/pyvenv.cfg", *(f"{folder}sealtrail-" for folder in self._temporary)]
        self._software = tuple(each for each in (*software_folders(), *at_start) if not self._root.startswith(each))
        self._private: set[str] = set()

    def passes(self, path: str) -> bool:
        """False for software."""
        return (not path.startswith(self._software) or "/../" in path) and "/site-packages/" not in path

    def private(self, path: str) -> bool:
        """Is it, or is it in, something that `made_private` took note of?"""
        return bool(self._private) and path.startswith(self._temporary) and within(path, self._private)

    def made_private(self, path: str) -> bool:
        """Takes note of a path made as `mkstemp` and `mkdtemp` make theirs. True if it is a temporary one."""
        if not path.startswith(self._temporary) or path.startswith(self._root) or self.private(path):
            return False
        self._private.add(path)
        return True
