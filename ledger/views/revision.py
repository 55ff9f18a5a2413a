"""A revision for Python: what `Ledger.revision()` returns, and what `replay --audit` hands to its checks."""

from functools import cached_property
from typing import Any

from ledger.state.workspace import Workspace
from ledger.views import tally
from ledger.views.rows import rows
from ledger.views.tasks import Tasks, TaskView
from seals.errors import Unusable

__all__ = ["RevisionView", "TaskView"]


class RevisionView(Tasks):
    """A revision's status, tasks, steps, sources and tables. The ledger is checked at the first use."""

    @property
    def status(self) -> str:
        return self.state.status

    @property
    def stop_reason(self) -> str | None:
        return self.state.stop_reason

    @property
    def estimable(self) -> bool:
        return tally.estimable(self.state)

    @property
    def restarts(self) -> int:
        return self.state.restarts

    def source(self, path: str) -> bytes:
        """A source as it was registered, or an input as it was first read, less any credentials."""
        if self.public:
            raise Unusable(f"{self.reader.path} is a public copy, which holds no sources. Use the original.")
        space = self.workspace
        files = {name: each.file for name, each in space.inputs.items() if each.file} | space.sources
        if path not in files:
            raise Unusable(f"{self.name} has no source or input {path!r}. {tally.nearest(path, files)}")
        if (stored := files[path].stored) is None:
            raise Unusable(
                f"{path} wasn't stored, being too large or unsearchable. Read it from the project, after `seals check`."
            )
        return self.reader.event(stored).payload

    def rows(self, table: str) -> list[dict[str, Any]]:
        """The "cells", "calls", "facts" or "scores" as flat dicts, for `pandas.DataFrame`."""
        return list(rows(self, table))

    @cached_property
    def workspace(self) -> Workspace:
        """Its files and environment. A public copy has none."""
        return Workspace(self.state)

    @cached_property
    def uncaptured(self) -> bool:
        """Did it make a connection that nothing recorded? Its totals are then lower bounds."""
        return self.name in tally.with_uncaptured(self.reader.store)

    def __repr__(self) -> str:
        return f"<revision {self.name} of {self.reader.path}>"
