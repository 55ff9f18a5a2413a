"""Which files belong to a project, which names are safe, and how to write a file durably."""

import errno
import functools
import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from seals.errors import Unusable

_SKIPPED_NAME = re.compile(r"\.git|.*\.ledger(-.*)?", re.DOTALL)
_SKIPPED_FOLDER = re.compile(
    r"node_modules|__pycache__|\.(hg|svn|tox|nox|eggs|hypothesis|ipynb_checkpoints)"
    r"|\.(mypy|pytest|ruff|import_linter|grimp)_cache|.*\.(seals|aside)",
    re.DOTALL,
)
_NO_PARTS = frozenset(("", ".", ".."))
_ASKED_AT_ONCE = 50_000
_NO_HARD_LINKS = {errno.EPERM, errno.ENOTSUP, errno.EOPNOTSUPP, errno.ENOSYS}


def safe_name(name: str) -> bool:
    """Whether this is a normalised, relative POSIX path that can't lead out of its folder."""
    try:
        name.encode("utf-8", "surrogateescape")
    except UnicodeEncodeError:
        return False
    return "\0" not in name and _NO_PARTS.isdisjoint(name.split("/"))


def way_up(name: str) -> tuple[str, str]:
    """The `../` parts with which a name begins, and the rest of it."""
    rest = re.sub(r"^(?:\.\./)+", "", name) if name.startswith("../") else name
    return name[: len(name) - len(rest)], rest


def secret(name: str) -> bool:
    """`.env` and its kin, such as `.env.local`, are never sealed: a short secret's digest lets others test guesses."""
    return ".env" in name and re.search(r"(?:^|/)\.env(?:rc)?(?:$|[/._-])", name) is not None


def matcher(globs: Sequence[str]) -> Callable[[str], bool]:
    """Returns a function that tests a relative name against these gitignore-style globs."""
    if not globs:
        return lambda name: False
    from pathspec import GitIgnoreSpec

    try:
        return GitIgnoreSpec.from_lines(globs).match_file
    except (ValueError, re.error) as error:
        raise Unusable(f"A glob can't be used ({error}). Write it as in .gitignore.") from error


def skipped(folder: str, name: str) -> bool:
    """Does `walk` pass over the entry `name` of the folder at the path `folder`?"""
    path = os.path.join(folder, name)
    if _SKIPPED_NAME.fullmatch(name):
        return True
    if _SKIPPED_FOLDER.fullmatch(name):
        return os.path.isdir(path)
    return os.path.exists(f"{path}/pyvenv.cfg") or os.path.exists(f"{path}/conda-meta")


def walk(root: Path, *, strict: bool = False) -> Iterator[str]:
    """The relative names of the project's files, in a stable order. Linked folders aren't followed.

    With `strict`, what can't be looked into is named too: linked or unreadable folders, dead links, pipes.
    """
    pending = [(os.fspath(root), "")]
    while pending:
        folder, prefix = pending.pop()
        try:
            with os.scandir(folder) as listing:
                entries = sorted(listing, key=lambda entry: entry.name)
        except (PermissionError, FileNotFoundError):
            if not prefix:
                raise
            if strict:
                yield prefix[:-1]
            continue
        for entry in entries:
            if entry.is_file(follow_symlinks=False):
                if not _SKIPPED_NAME.fullmatch(entry.name):
                    yield prefix + entry.name
            elif skipped(folder, entry.name):
                continue
            elif entry.is_dir(follow_symlinks=False):
                pending.append((entry.path, f"{prefix}{entry.name}/"))
            elif strict or os.path.isfile(entry.path):
                yield prefix + entry.name


def git_ignored(root: Path, names: Iterable[str]) -> set[str]:
    """Those of `names` that git would ignore and doesn't track. They need not exist.

    Without git, outside a checkout, or where an outer checkout ignores `root` as a whole, the
    .gitignore files under `root` decide. For a name that begins with `../`, the folder that it leads up to is `root`.
    """
    by_folder: dict[str, list[str]] = {}
    for up, rest in map(way_up, names):
        by_folder.setdefault(up, []).append(rest)
    return {
        up + name
        for up, inner in by_folder.items()
        for start in range(0, len(inner), _ASKED_AT_ONCE)
        for name in _git_ignored(root / up, inner[start : start + _ASKED_AT_ONCE])
    }


def _git_ignored(root: Path, names: Iterable[str]) -> set[str]:
    @functools.cache
    def first_link(folder: str) -> str:
        return folder and (first_link(folder.rpartition("/")[0]) or (folder if os.path.islink(root / folder) else ""))

    # git refuses a name behind a link, so the link answers for it; "./" keeps ":" from being magic.
    asked = {name: "./" + (first_link(name.rpartition("/")[0]) or name) for name in names}
    if not asked:
        return set()
    answer = _git(root, "check-ignore", "--no-index", "--stdin", names={".", *asked.values()})
    if answer is None or "." in answer:
        ignored = set(filter(_gitignore_files(root), asked))
    else:
        ignored = {name for name, question in asked.items() if question in answer}
    if ignored and answer is not None:
        ignored -= _git(root, "ls-files", "--recurse-submodules") or set()
    return ignored


def _folders(name: str) -> list[str]:
    """The folders on the way to `name`, outermost first."""
    return [name[: slash.start()] for slash in re.finditer("/", name)]


def _git(root: Path, *arguments: str, names: Iterable[str] = ()) -> set[str] | None:
    """The names that a git command prints, or None if git can't answer here."""
    import subprocess

    # A checkout's own config could name a program as its monitor.
    command = ["git", "-c", "core.fsmonitor=false", *arguments, "-z"]
    question = os.fsencode("".join(f"{name}\0" for name in names))
    try:
        done = subprocess.run(command, cwd=root, input=question, capture_output=True, check=False)
    except OSError:
        return None
    return set(os.fsdecode(done.stdout).split("\0")) if done.returncode in (0, 1) else None


def _gitignore_files(root: Path) -> Callable[[str], bool]:
    """Returns a function that tests a name against the .gitignore files, as git would.

    The last matching line of the nearest file wins, and nothing inside an ignored folder can be included again.
    """

    @functools.cache
    def rules(prefix: str) -> list[tuple[str, str]]:
        path = root / prefix / ".gitignore"
        lines = path.read_text("utf-8-sig", "surrogateescape").splitlines() if os.path.isfile(path) else []
        return [(_literal_part(line), line) for line in reversed(lines) if line and not line.startswith("#")]

    @functools.cache
    def nearest_first(folder: str) -> list[tuple[int, str, str]]:
        prefixes = reversed(["", *(f"{each}/" for each in _folders(f"{folder}/"))] if folder else [""])
        return [(len(prefix), literal, line) for prefix in prefixes for literal, line in rules(prefix)]

    @functools.cache
    def folder_excluded(folder: str) -> bool:
        return bool(folder) and excluded(f"{folder}/")

    def excluded(name: str) -> bool:
        folder = name.rstrip("/").rpartition("/")[0]
        matching = (
            ignore
            for start, literal, line in nearest_first(folder)
            if literal in name
            for regex, ignore in _compiled(line)
            if regex.search(name[start:])
        )
        return folder_excluded(folder) or next(matching, False)

    return excluded


def _literal_part(line: str) -> str:
    """A text that is in every name which this line of a .gitignore matches. Most lines then need no compiling."""
    before_any_class = line.partition("[")[0]
    return max(re.findall(r"[\w.-]+", before_any_class), key=len, default="")


@functools.lru_cache(4096)
def _compiled(line: str) -> list[tuple[re.Pattern[str], bool]]:
    """The line's pattern, if it has one, and whether a match is ignored."""
    from pathspec import GitIgnoreSpec

    with suppress(ValueError, re.error):  # git passes over a line that it can't read
        return [(each.regex, bool(each.include)) for each in GitIgnoreSpec.from_lines([line]).patterns if each.regex]
    return []


def write_new(path: Path, data: bytes | memoryview, mode: int = 0o644) -> None:
    """Write a file durably, whole or not at all, and its folders if need be. Never overwrites."""
    with writing_new(path, mode) as file:
        file.write(data)


@contextmanager
def writing_new(path: Path, mode: int = 0o644) -> Iterator[BinaryIO]:
    """As `write_new`, for content that comes in pieces. The file appears only if the block ends well."""
    missing = [folder for folder in path.parents if not folder.exists()]
    if missing:
        path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{os.urandom(8).hex()}.tmp")
    try:
        with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            yield file
            file.flush()
            _sync(file.fileno())
        _publish(draft, path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(path)) from error
    finally:
        with suppress(OSError):
            draft.unlink()
    if sys.platform == "win32":  # a folder can't be opened there, and NTFS journals its names
        return
    for folder in (path.parent, *(made.parent for made in missing)):
        fd = os.open(folder, os.O_RDONLY)
        try:
            _sync(fd)
        except OSError as error:
            if error.errno not in (errno.EINVAL, errno.ENOTSUP):  # some network and FUSE mounts can't sync a folder
                raise
        finally:
            os.close(fd)


def _publish(draft: Path, path: Path) -> None:
    if sys.platform == "win32":  # a rename never overwrites there
        return os.rename(draft, path)
    try:
        os.link(draft, path)
    except OSError as error:
        if error.errno not in _NO_HARD_LINKS:
            raise
        import fcntl

        # exFAT and some network mounts: a lock on the folder keeps other writers out of the gap.
        fd = os.open(path.parent, os.O_RDONLY)
        try:
            fcntl.flock(fd, fcntl.LOCK_EX)
            if os.path.lexists(path):
                raise OSError(errno.EEXIST, os.strerror(errno.EEXIST)) from None
            os.rename(draft, path)
        finally:
            os.close(fd)


def _sync(fd: int) -> None:
    os.fsync(fd)
    if sys.platform == "darwin":  # fsync stops at the drive's cache there
        import fcntl

        with suppress(OSError):
            fcntl.fcntl(fd, fcntl.F_FULLFSYNC)
