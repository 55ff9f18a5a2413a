"""Adding the likely cause, and its fix, to a divergence."""

import os
import re
from pathlib import Path

from msgspec import structs

from ledger import versions
from ledger.files.places import in_home
from ledger.state.revision import Revision
from ledger.tap.causes import IN_LIBRARY
from replay.launch import Launch
from replay.outside import needed_from_outside
from seals.findings import Finding

MAX_CAUSES = 3
MAX_PACKAGES = 5
_DIVERGENCES = ("_differs", "_extra", "_missing", "_failed", "unchecked")
_NOT_FED_BACK = "Those that compiled code or another program makes aren't fed back. Pass one in from Python."
_SHAPES = {
    r"0x[0-9a-f]{8,16}": "The value is a memory address, as in a default `repr`. Write out its fields instead.",
    r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}": f"The value is a random id. {_NOT_FED_BACK}",
    r"\d\d:\d\d:\d\d([.,]\d+)?|\b1\d{9}(\d{3})*(\.\d+)?\b": f"The value is a time. {_NOT_FED_BACK}",
}


def explain(findings: list[Finding], remarks: list[str], modules: list[str], revision: Revision) -> list[Finding]:
    """`remarks` are what the study was seen to do, and `modules` what it imported. Both explain a first divergence."""
    first = next((finding for finding in findings if finding.code.endswith(_DIVERGENCES)), None)
    if first is None:
        return findings
    causes = sorted(remarks, key=lambda cause: cause.startswith(IN_LIBRARY))[:MAX_CAUSES]
    causes += filter(None, [ambient_value(first.message)])
    causes += _versions(revision, modules, re.findall(r"No module named '(\w+)", first.message))
    hints = "".join(f"\nLikely cause: {cause}" for cause in causes)
    return [structs.replace(each, message=each.message + hints) if each is first else each for each in findings]


def ambient_value(message: str) -> str | None:
    """The cause to give if the first change that a message shows is in a time, an id or an address."""
    return next((cause for shape, cause in _SHAPES.items() if _changed_value_is(shape, message)), None)


def _changed_value_is(shape: str, message: str) -> bool:
    """Does the first change that the message shows, as `[-old-]{+new+}`, lie in a value of this shape?"""
    change = re.search(r"\[-(.*?)-\]\{\+", message)
    old = re.sub(r"\{\+.*?\+\}|\[-|-\]", "", message)
    return change is not None and any(each.start() <= change.start() < each.end() for each in re.finditer(shape, old))


def in_world(launch: Launch, findings: list[Finding]) -> list[str]:
    """What this machine couldn't give the study."""
    causes = [
        f"The run began with an earlier {path}, of which no copy is left. The replay began with it empty."
        for path in launch.layout.unrestored
    ]
    codes = {finding.code for finding in findings}
    caches = [each for each in needed_from_outside(launch.layout) if each[0] == "~"]
    caches = [each for each in caches if not os.path.exists(in_home(Path.home(), each.removeprefix("~/")))]
    if caches and codes & {"request_extra", "request_differs"}:
        causes.append(f"The run found data in {', '.join(caches[:3])}. Cached replies aren't in the ledger.")
    if launch.world.prefix and any(re.search("Permission denied|Errno 13", each.message) for each in findings):
        causes.append(
            "This system allows no mounts, so C code and other programs can't write to an absolute path. Use a relative"
            " one, or replay on Linux with user namespaces."
        )
    return causes


def _versions(revision: Revision, imported: list[str], missing: list[str]) -> list[str]:
    registered, now = revision.registration, versions.packages()
    moved = {name: was for name, was in registered.packages.items() if now.get(name) != was}
    causes = []
    if used := [name for name in (_packages(imported, missing) if moved else []) if name in moved][:MAX_PACKAGES]:
        changes = ", ".join(f"{name} was {moved[name]} and is {now.get(name, 'missing')}" for name in used)
        pins = " ".join(f"{name}=={moved[name]}" for name in used)
        causes.append(f"The study imports packages that changed: {changes}. Try `pip install {pins}`.")
    if registered.python.split(".")[:2] != versions.interpreter().split(".")[:2]:
        causes.append(f"It was recorded with {registered.python}, and this is {versions.interpreter()}. Try that one.")
    return causes


def _packages(imported: list[str], missing: list[str]) -> list[str]:
    from importlib.metadata import packages_distributions

    providers = packages_distributions()
    names = [*missing, *(name for module in imported for name in providers.get(module, [module]))]
    return list(dict.fromkeys(re.sub("[_.]", "-", name.lower()) for name in names))
