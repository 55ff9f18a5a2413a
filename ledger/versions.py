"""The interpreter and the packages that this process runs with."""

import os
import sys


def interpreter() -> str:
    return f"{sys.implementation.name} {sys.version.split()[0]}"


def platform() -> str:
    return f"{sys.platform} {os.uname().machine}"


def packages() -> dict[str, str]:
    """From the names of the `.dist-info` folders, which takes a hundredth of the time of reading them."""
    found: dict[str, str] = {}
    for folder in sys.path:
        if os.path.isdir(folder):
            for entry in os.listdir(folder):
                if entry.endswith(".dist-info"):
                    name, _, version = entry.removesuffix(".dist-info").partition("-")
                    found.setdefault(name.lower().replace("_", "-").replace(".", "-"), version)
    return dict(sorted(found.items()))
