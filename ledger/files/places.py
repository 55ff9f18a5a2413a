"""Which files are evidence, and under which name.

| a file | is |
| --- | --- |
| in the project | `PROJECT`, by its relative name |
| data elsewhere | `OUTSIDE`, as `../data/q.csv`, or by its absolute name if it shares no folder with the project |
| in a hidden folder of the home folder | `HOME`, by its name there: a cache or a setting |
| software, the system, a tool's cache, the ledger itself | no evidence |
"""

import os
import sys
from pathlib import Path

from ledger.watch.sieve import software_folders, temporary_folders
from seals.paths import skipped

PROJECT, OUTSIDE, HOME = "project", "outside", "home"

_CACHE_VARIABLES = (
    *("XDG_RUNTIME_DIR", "TRANSFORMERS_CACHE"),
    *("OLLAMA_MODELS", "MPLCONFIGDIR", "UV_CACHE_DIR", "PIP_CACHE_DIR", "PYTHONPYCACHEPREFIX", "SEALS_HOME"),
)
_TIKTOKEN = ".cache/tiktoken-downloads"
"""tiktoken has no folder there. Unless told otherwise, it uses the temporary folder."""
_MOVABLE = {
    "HF_DATASETS_CACHE": ".cache/huggingface/datasets",
    "HF_HUB_CACHE": ".cache/huggingface/hub",
    "HF_HOME": ".cache/huggingface",
    "TORCH_HOME": ".cache/torch",
    "TIKTOKEN_CACHE_DIR": _TIKTOKEN,
    "XDG_CACHE_HOME": ".cache",
    "XDG_CONFIG_HOME": ".config",
    "XDG_DATA_HOME": ".local/share",
    "XDG_STATE_HOME": ".local/state",
}
"""The folders of the home folder that a variable can move elsewhere. Their files keep their usual names."""
_CACHES_IN_TEMPORARY = ("sealtrail-", "torchinductor_", "hsperfdata_", "data-gym-cache", "node-compile-cache")
_LIBRARIES = ("site-packages", "dist-packages", "__pycache__")
ENVIRONMENT_MARKS = ("pyvenv.cfg", "conda-meta")
"""A folder that holds one of these is software."""

Place = tuple[str, str]
"""A kind of place, and the file's name there."""


def _slashed(folder: str | Path) -> str:
    return f"{os.fspath(folder).rstrip('/')}/"


def name_outside(root: str | Path, path: str) -> str:
    return os.path.relpath(path, root) if os.path.commonpath([root, path]) != "/" else path


def _moved() -> list[tuple[str, str]]:
    """Each moved folder's usual name and its path, the innermost first. Both end with a slash."""
    given = {usual: os.environ.get(variable, "") for variable, usual in _MOVABLE.items()}
    given[_TIKTOKEN] = given[_TIKTOKEN] or os.path.join(os.environ.get("TMPDIR") or "/tmp", "data-gym-cache")
    return [(f"{usual}/", _slashed(os.path.realpath(path))) for usual, path in given.items() if os.path.isabs(path)]


def in_home(home: str | Path, name: str) -> str:
    """The path of a `HOME` file."""
    moved = (folder + name.removeprefix(usual) for usual, folder in _moved() if name.startswith(usual))
    return next(moved, os.path.join(home, name))


class Places:
    def __init__(self, root: Path, ledger: Path) -> None:
        self._root, self._home = _slashed(root), _slashed(os.path.realpath(os.path.expanduser("~")))
        self._ledger, self._temporary = os.path.realpath(ledger), temporary_folders()
        caches = [os.environ[name] for name in _CACHE_VARIABLES if os.path.isabs(os.environ.get(name, ""))]
        self._caches = {_slashed(os.path.realpath(folder)) for folder in caches}
        imported = [path for path in sys.path[1:] if path]  # such as another project that is installed as editable
        imported += filter(os.path.isabs, os.get_exec_path())  # a script on PATH is a tool, and no data
        self._software = {_slashed(os.path.realpath(folder)) for folder in (*software_folders(), *imported)}
        self._kinds: dict[str, str | None] = {"/": OUTSIDE, self._root: PROJECT}
        self._moved = {folder: usual for usual, folder in _moved()}
        self._folders: dict[str, str] = {}

    def find(self, path: str) -> Place | None:
        """For a path that is absolute or relative to the project. None if it is no evidence."""
        given, _, last = (path if path.startswith("/") else self._root + path).rstrip("/").rpartition("/")
        if last in ("", ".", ".."):
            return None
        folder = self._folders.get(given) or self._folders.setdefault(given, self._resolve(given or "/"))
        kind, path = self._kind(folder), folder + last
        if self._root.startswith(f"{path}/"):  # the project's own folder, or one around it
            return None
        if kind is None or last in _LIBRARIES or path == self._ledger or path.startswith(f"{self._ledger}-"):
            return None
        if last.startswith(".git") or ".ledger" in last:  # noqa: SIM102
            if skipped(folder, last):
                return None
        if kind == PROJECT:
            return kind, path[len(self._root) :]
        if kind == HOME or (folder == self._home and last.startswith(".")):
            moved = (usual + path[len(top) :] for top, usual in self._moved.items() if path.startswith(top))
            return HOME, next(moved, path[len(self._home) :])
        if folder in self._temporary and last.startswith(_CACHES_IN_TEMPORARY):
            return None
        return kind, name_outside(self._root, path)

    def make_software(self, mark: str) -> None:
        """The folder that is about to hold this file is software from now on."""
        folder = _slashed(os.path.dirname(os.path.normpath(mark)))
        if not self._root.startswith(folder):
            self._kinds = {known: kind for known, kind in self._kinds.items() if not known.startswith(folder)}
            self._kinds[folder] = None

    def _resolve(self, folder: str) -> str:
        """Follows links, but not one that leads out of the project: what lies behind it keeps its project name."""
        real = _slashed(os.path.realpath(folder))
        before, up, after = f"{folder}/".rpartition("/../")
        spelled = _slashed(os.path.normpath(f"{_slashed(os.path.realpath(before + up))}{after}" if up else folder))
        return spelled if spelled.startswith(self._root) and not real.startswith(self._root) else real

    def _kind(self, folder: str) -> str | None:
        if folder not in self._kinds:
            parent, _, name = folder[:-1].rpartition("/")
            self._kinds[folder] = self._kind_within(self._kind(f"{parent}/"), f"{parent}/", name)
        return self._kinds[folder]

    def _kind_within(self, outer: str | None, parent: str, name: str) -> str | None:
        folder = f"{parent}{name}/"
        if self._root.startswith(folder):  # wherever the project lies, what is beside it is data
            return OUTSIDE
        if outer is None or name in _LIBRARIES or skipped(parent, name):
            return None
        if outer == PROJECT:
            return PROJECT
        in_temporary = parent in self._temporary and name.startswith(_CACHES_IN_TEMPORARY)
        if folder in self._software or (in_temporary and folder not in self._moved):
            return None
        if self._is_installation(folder) or folder.endswith("/sealtrail/originals/"):
            return None
        if (
            outer == HOME
            or folder in self._moved
            or (parent == self._home and (name.startswith(".") or name == "Library"))
        ):
            return HOME
        return None if folder in self._caches or name == ".cache" else OUTSIDE

    def _is_installation(self, folder: str) -> bool:
        """As Node, R and TeX are laid out, wherever they were put."""
        if self._home.startswith(folder) or folder in (f"{self._home}.local/", "/usr/", "/opt/", *self._temporary):
            return False

        def has(*names: str) -> bool:
            return any(os.path.isdir(folder + name) for name in names)

        # A research folder may have `bin` and `lib` too, beside its data.
        installed = f"{folder}bin/" in self._software or has("include", "share", "libexec", "legal", "pkg")
        return installed and has("bin") and has("lib", "lib64", "libexec")
