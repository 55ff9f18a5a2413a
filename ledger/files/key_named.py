"""Files that are named like key files, such as `secrets.json`. One that the study writes may well be a result."""

from functools import cached_property
from pathlib import Path

from ledger.credentials import Secrets
from ledger.evidence.journal import Journal
from ledger.files.measuring import changed, measure
from ledger.state import records as r


class KeyNamed:
    """Such a file's content is never stored. A result is sealed by its digests, and a real key file not at all."""

    def __init__(self, root: Path, journal: Journal, secrets: Secrets) -> None:
        self._root, self._journal, self._secrets = root, journal, secrets
        self.made: dict[str, r.Write] = {}
        """Those that the study wrote without having read them, each with what to record if it is a result."""
        self.changed: set[str] = set()
        """All that it wrote."""

    def sealed_before(self, name: str) -> bool:
        """Is it still the result that an earlier revision sealed?"""
        output = self._journal.earlier.output(name)
        return output is not None and not changed(self._root, [output])

    def is_new_or_output(self, name: str) -> bool:
        """Was it missing when the revision began, or did an earlier one write it?"""
        return name.encode() not in self._listed or self._journal.earlier.output(name) is not None

    @cached_property
    def _listed(self) -> set[bytes]:
        return set(self._journal.writer.event(self._journal.revision.first_seq).payload.split(b"\0"))

    def is_result(self, name: str) -> bool:
        """For a file that the study made. A hidden or a binary one is taken for a key file, whatever it holds."""
        try:
            data = measure(self._root, name)[1] if (self._root / name).is_file() else b"\0"
        except OSError:
            return False
        if data is None:  # no key file is so large
            return True
        hidden = any(part.startswith(".") and part != ".." for part in name.split("/"))
        return not hidden and _is_text(data) and not self._secrets.any_in(data)


def _is_text(data: bytes) -> bool:
    return b"\0" not in data and "\ufffd" not in data.decode(errors="replace")
