"""The certificates that a request trusted, as the tap tells the runner."""

from msgspec import Struct

TRUST_KEY = ":trust"
"""The trust travels as JSON beside the request's credential headers, under a name that no header can have."""


class Trust(Struct, omit_defaults=True):
    """`paths` are files and folders of certificates, and `certificates` are in PEM. The system's count too."""

    verifies: bool = True
    paths: list[str] = []
    certificates: list[str] = []
