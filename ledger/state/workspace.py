"""A revision's files and environment, gathered from its events."""

from ledger.state import records as r
from ledger.state.revision import Revision


class Workspace:
    def __init__(self, revision: Revision) -> None:
        self.sources = {file.path: file for file in revision.registration.sources}
        self.loaded: set[str] = set()
        self.inputs: dict[str, r.Input] = {}
        self.writes: dict[str, r.Write] = {}
        self.outputs: dict[str, r.File | None] = {}
        self.unseen: dict[str, r.File | None] = {}
        """What changed during the run with no write seen: by C code, another program, an action or the user."""
        self.variables: dict[str, str | None] = {}
        self.uncaptured: list[r.Uncaptured] = []
        self.seqs: dict[tuple[str, str], int] = {}
        """By kind and path."""
        for entry in revision.entries:
            self.add(entry.seq, entry.record)

    def add(self, seq: int, record: r.Record) -> None:
        if isinstance(record, r.Variable):
            self.variables.setdefault(record.name, record.value)
        elif isinstance(record, r.Uncaptured):
            self.uncaptured.append(record)
        elif isinstance(record, r.Loaded | r.Input | r.Write | r.Output):
            self.seqs[record.kind, record.path] = seq
            if isinstance(record, r.Loaded):
                self.loaded.add(record.path)
            elif isinstance(record, r.Input):
                self.inputs[record.path] = record
            elif isinstance(record, r.Write):
                self.writes[record.path] = record
            else:
                (self.outputs if record.path in self.writes else self.unseen)[record.path] = record.file

    def binding_sources(self) -> dict[str, r.File]:
        """The sources whose change counts. A `*.py` file that the study never loaded doesn't."""
        return {
            path: file
            for path, file in self.sources.items()
            if (path in self.loaded or not path.endswith(".py")) and path not in self.writes
        }

    def binding_inputs(self) -> dict[str, r.File]:
        """The inputs that the study didn't go on to change."""
        return {path: each.file for path, each in self.inputs.items() if each.file and path not in self.writes}

    def sealed_files(self) -> dict[str, r.File]:
        outputs = {path: file for path, file in self.outputs.items() if file is not None}
        return {**self.binding_sources(), **self.binding_inputs(), **outputs}

    def files(self) -> list[r.File]:
        """Every version of every file that the revision names."""
        originals = [write.original for write in self.writes.values()]
        inputs = [each.file for each in self.inputs.values()]
        return list(filter(None, [*self.sources.values(), *inputs, *originals, *self.outputs.values()]))
