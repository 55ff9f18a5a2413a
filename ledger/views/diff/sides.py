"""One side of a comparison: a revision, and the means to read its bodies."""

from copy import copy
from functools import cached_property

from ledger.evidence.reading import Reader
from ledger.state import records as r
from ledger.state.entities import Entry, Task
from ledger.state.workspace import Workspace
from ledger.views.changes import short


class Side:
    """`arm` holds the labels that pick some of its cells."""

    def __init__(self, reader: Reader, revision: str, name: str, arm: dict[str, str]) -> None:
        self.reader, self.arm = reader, arm
        self.revision = reader.revision(revision)
        self.revision_name = name
        self.public = self.revision.public
        self._project = b"" if self.public else self.revision.registration.project.rstrip("/").encode()

    @property
    def name(self) -> str:
        return " ".join([self.revision_name, *(f"{label}={value}" for label, value in self.arm.items())])

    def with_arm(self, arm: dict[str, str]) -> "Side":
        """Another arm of the same revision."""
        side = copy(self)
        side.arm = arm
        return side

    def _stands(self, record: r.Record) -> bool:
        """False inside an action that a resume ran again."""
        call = self.revision.calls.get(record.within) if isinstance(record, r.Step) and record.within else None
        return call is None or not call.superseded

    def entries(self, task: Task, *kinds: type[r.Record]) -> list[Entry]:
        return [entry for entry in self.revision.entries.in_task(task.id, *kinds) if self._stands(entry.record)]

    def shows(self, kind: str) -> bool:
        """A public copy has either all the bodies of a kind or none."""
        if not self.public:
            return True
        events = self.reader.store.of_revision(self.revision.name, "kind = ? AND body IS NULL", kind)
        return next(events, None) is None

    @cached_property
    def workspace(self) -> Workspace:
        return Workspace(self.revision)

    def content(self, file: r.File) -> bytes | None:
        """None if it was too large to store."""
        return None if file.stored is None else self.reader.event(file.stored).payload

    def portable(self, data: bytes) -> bytes:
        """With the project's path taken out."""
        return data.replace(self._project, b"<project>") if self._project else data


def place(task: Task) -> str:
    return short(task.name or "the script")
