"""What a revision registers before its first dispatch."""

import os
import sys

from ledger.chain.event import FORMAT
from ledger.credentials import Secrets
from ledger.credentials.contents import stored_form
from ledger.evidence.journal import Journal
from ledger.files.measuring import measure
from ledger.files.project import Project, is_secret, learn_keys
from ledger.files.stored import StoredContents
from ledger.state import records as r
from ledger.versions import interpreter, packages, platform, unindexed


def register(
    journal: Journal,
    project: Project,
    secrets: Secrets,
    seed: tuple[int, str],
    offered: list[r.Offered],
    stored: StoredContents,
    *,
    watch: bool,
) -> None:
    measured = [measure(project.root, name) for name in project.sources]
    for name in project.listing.split("\0"):  # a key is removed from every source, whichever file shows it
        if "/" not in name and is_secret(name):
            learn_keys(secrets, project.root / name)
    for _, data in measured:
        secrets.search(data or b"", thorough=True)
    sources, contents = [], []
    for file, data in measured:
        if data is not None and not stored.find(file) and (content := stored_form(secrets, data)) is not None:
            contents.append(content)
            stored.add(file, journal.writer.size + 2 + len(contents))  # after the two events below
        file.stored = stored.find(file)
        sources.append(file)
    installed = packages()
    registration = r.Registration(
        format=FORMAT,
        rules=r.RULES,
        sealtrail=installed.get("sealtrail", ""),
        command=secrets.command(project.command),
        protocol=project.protocol,
        sources=sources,
        python=interpreter(),
        platform=platform(),
        packages=installed,
        unindexed=unindexed(),
        project=str(project.root),
        python_path=_python_path(project),
        timezone=_timezone(),
        git_commit=_git_commit(project),
        seed=seed[0],
        hash_seed=seed[1],
        watch=watch,
        home=os.path.realpath(os.path.expanduser("~")),
        reuses=offered,
    )
    journal.record(registration, payload=project.listing.encode())
    journal.record(r.PublicProtocol(rules=r.RULES, protocol=project.protocol))
    for content in contents:
        journal.record(r.Content(), payload=content)


def _python_path(project: Project) -> list[str]:
    """The project's own folders on the import path, as PYTHONPATH or an editable install puts them there."""
    library = (sys.prefix, sys.base_prefix)
    paths = (os.path.realpath(path) for path in sys.path[1:] if path and not path.startswith(library))
    names = (os.path.relpath(path, project.root) for path in paths)
    return [name for name in names if name != ".." and not name.startswith("../")]


def _timezone() -> str | None:
    return os.environ.get("TZ") or os.path.realpath("/etc/localtime").partition("/zoneinfo/")[2] or None


def _git_commit(project: Project) -> str | None:
    import subprocess

    if not any((folder / ".git").exists() for folder in (project.root, *project.root.parents)):
        return None
    try:
        done = subprocess.run(["git", "rev-parse", "-q", "--verify", "HEAD"], capture_output=True, check=False)
    except OSError:
        return None
    return done.stdout.decode().strip() or None
