"""Building a revision's recorded Python and packages with uv, apart from the user's own environment."""

import hashlib
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Callable
from importlib import metadata
from pathlib import Path

from platformdirs import user_cache_path

import ledger
from ledger import versions
from ledger.state import records as r
from seals.errors import Unusable
from seals.findings import INCONCLUSIVE

MAX_UNAVAILABLE = 25
_OWN_PACKAGES = ("ledger", "replay", "seals")
_PIN = re.compile(r"[a-z0-9][a-z0-9-]*==[A-Za-z0-9][A-Za-z0-9_.+!]*")
_PYTHON = re.compile(r"(cpython|pypy) (3\.[0-9]{1,3})\.[0-9a-z]{1,8}")
_ORIGINS = {"path": "a folder or a file on the author's machine", "git": "a git URL", "url": "a URL"}


class NotBuilt(Unusable):
    """Nothing is known to be wrong with the study, but it can't be replayed as it was recorded."""

    exit_code = INCONCLUSIVE


class Environment:
    """A virtual environment in the user's cache, which later replays with the same packages share.

    The sealtrail in it is the one that is running, whichever the revision recorded.
    """

    def __init__(self, registered: r.Registration) -> None:
        self._registered = registered
        self._wanted = {name: version for name, version in registered.packages.items() if name != "sealtrail"}
        # A package of the same name on the index may be a stranger's, so one that came from elsewhere is never fetched.
        pins = (f"{name}=={version}" for name, version in self._wanted.items() if name not in registered.unindexed)
        self._pins = list(filter(_PIN.fullmatch, pins))  # uv would take any other text for an option or a URL
        self._own = Path(ledger.__file__).resolve().parents[1]
        key = repr([registered.python, self._wanted, self._pins, str(self._own), metadata.version("sealtrail")])
        self.folder = user_cache_path("sealtrail") / "environments" / hashlib.sha256(key.encode()).hexdigest()[:16]
        self.python = self.folder / "bin" / "python"

    def prepare(self, announce: Callable[[str], None]) -> None:
        import fcntl

        self.folder.parent.mkdir(parents=True, exist_ok=True)
        ready = self.folder / "ready"
        with open(f"{self.folder}.lock", "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if ready.exists() and self.python.exists():
                return
            announce(
                f"Installing {self._registered.python} and {len(self._pins):,} recorded packages into {self.folder},"
                f" with uv and its package index: {' '.join(self._pins)}"
            )
            shutil.rmtree(self.folder, ignore_errors=True)
            self._make()
            self._install()
            self._add_sealtrail()
            ready.touch()

    def differences(self) -> list[str]:
        """A sentence for each way in which the environment isn't the recorded one."""
        found, installed = [], versions.packages([str(self._site())])
        add = f"`{sys.executable} -m uv pip install --python {self.python} --no-deps PACKAGE`"
        for name, version in self._wanted.items():
            if name not in installed:
                origin = self._registered.unindexed.get(name)
                why = f"it came from {_ORIGINS.get(origin, origin)}" if origin else "the index has no build of it here"
                found.append(f"{name} {version} isn't installed: {why}. If the study needs it, add it with {add}.")
            elif installed[name] != version:
                found.append(f"{name} is at {installed[name]}, and {version} was recorded.")
        ask = [str(self.python), "-P", "-c", "from ledger.versions import interpreter; print(interpreter())"]
        python = subprocess.run(ask, capture_output=True, text=True, check=False).stdout.strip()
        if python != self._registered.python:
            found.append(f"uv could get no {self._registered.python}, so the replay ran in {python}.")
        return found

    def _uv(self, *arguments: str | Path) -> str | None:
        """uv's complaint, if it fails. It runs outside the project, whose settings could name another index."""
        from uv import find_uv_bin

        command = [find_uv_bin(), *arguments, "--color", "never"]
        environment = dict(os.environ)
        if "PIP_INDEX_URL" in environment and "UV_INDEX_URL" not in environment:
            environment.setdefault("UV_DEFAULT_INDEX", environment["PIP_INDEX_URL"])
        done = subprocess.run(
            command, cwd=self.folder.parent, env=environment, stdin=subprocess.DEVNULL, capture_output=True, check=False
        )
        return done.stderr.decode(errors="replace").strip()[-2000:] if done.returncode else None

    def _make(self) -> None:
        recorded = self._registered.python
        if not (parts := _PYTHON.fullmatch(recorded)):
            raise NotBuilt(
                f"uv can't install {recorded!r:.60}. Install it yourself, and leave out --recorded-packages."
            )
        exact = sys.executable if recorded == versions.interpreter() else recorded.replace(" ", "@")
        for choice in (exact, f"{parts[1]}@{parts[2]}"):
            if not (complaint := self._uv("venv", "--no-project", "--python", choice, self.folder)):
                return
        raise NotBuilt(f"uv could get no {recorded}. Install it, and run this again.\n{complaint}")

    def _install(self) -> None:
        """A pin that the index can't give on this system is left out. The study may never import it."""
        pins, listing = list(self._pins), self.folder / "recorded.txt"
        for _ in range(MAX_UNAVAILABLE):
            listing.write_text("".join(f"{pin}\n" for pin in pins))
            complaint = self._uv("pip", "install", "--python", self.python, "--no-deps", "-r", listing)
            if complaint is None:
                break
            words = set(re.findall(_PIN, complaint)) if re.search("No solution|Failed to .*build", complaint) else set()
            available = [pin for pin in pins if pin not in words and f"{pin}." not in words]
            if available == pins:
                break
            pins = available
        if complaint is None:
            names = {pin.partition("==")[0] for pin in pins}
            required = (each for each in metadata.requires("sealtrail") or () if "extra ==" not in each)
            if more := [each for each in required if re.split(r"[^\w-]", each)[0] not in names]:
                complaint = self._uv("pip", "install", "--python", self.python, "-c", listing, *more)
        if complaint is not None:
            raise NotBuilt(f"The recorded packages can't be installed. Check the network and the index.\n{complaint}")

    def _site(self) -> Path:
        return next(self.folder.glob("lib/*/site-packages"))

    def _add_sealtrail(self) -> None:
        site = self._site()
        for name in _OWN_PACKAGES:
            if (site / name).exists():
                raise NotBuilt(f"A recorded package has a module named {name}, as sealtrail has. Replay without it.")
            (site / name).symlink_to(self._own / name)
        installed, in_checkout = self._own / "sealtrail.pth", self._own / "ledger/tap/site/sealtrail.pth"
        shutil.copy(installed if installed.exists() else in_checkout, site)
