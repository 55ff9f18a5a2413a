"""Holding today's project against a revision's sealed files, and choosing those that the replay runs with."""

from pathlib import Path

from ledger.files.project import find_sources, list_project
from ledger.files.tracking import changed
from ledger.state import records as r
from ledger.state.revision import Revision
from ledger.state.workspace import Workspace
from replay.options import Options
from replay.pipeline import Neighbours
from seals.check import only_line_endings
from seals.findings import Finding
from seals.paths import matcher


class Selection:
    """The files in `stored` are taken from the ledger. Those in `today` are taken from the project as they are now,
    although the revision had another version or none. `runs_stored_code` is set if a source in use is in `stored`.
    """

    def __init__(
        self, revision: Revision, project: Path, ledger: Path, options: Options, neighbours: Neighbours
    ) -> None:
        self._revision, self._project, self._options = revision, project, options
        self._neighbours, self.runs_stored_code = neighbours, False
        self._space = space = Workspace(revision)
        self.stored: list[r.File] = []
        self.today: list[str] = []
        self.findings: list[Finding] = []
        self.notes: list[str] = []
        self.as_sealed = True
        sources = space.binding_sources()
        for file in changed(project, [*sources.values(), *space.binding_inputs().values()]):
            self._changed("source" if file.path in sources else "input", file)
        if options.allow_changed_sources:
            self._rewritten_inputs()
        if not options.sealed_sources:
            self._added(ledger)
        if not options.allow_changed_sources:
            self.stored += changed(project, [file for path, file in space.sources.items() if path not in sources])

    def _changed(self, sort: str, file: r.File) -> None:
        path, how = self._project / file.path, "missing"
        if path.is_file():
            how = "changed in its line endings" if only_line_endings(str(path), file.blake3) else "changed"
        accounted = not self._options.allow_changed_sources and self._neighbours.accounted_for(file)
        if (self._options.sealed_sources or accounted) and file.stored is not None:
            self.runs_stored_code |= sort == "source"
            self.notes.append(f"The {sort} {file.path} is {how} here; its sealed copy was used.")
            self.stored.append(file)
            return
        self.as_sealed = False
        if self._options.allow_changed_sources:
            self.notes.append(f"The {sort} {file.path} is {how}, which --allow-changed-sources allows.")
            self.today.append(file.path)
            return
        advice = "Pass --sealed-sources to run what was sealed, or --allow-changed-sources to test today's."
        if file.stored is None:
            advice = "The ledger holds no copy of it. Put it back, or pass --allow-changed-sources to test today's."
        message = f"This {sort} is {how} since {self._revision.name} was recorded. {advice}"
        space = self._space
        seq = (
            space.input_seqs[file.path]
            if sort == "input"
            else space.seqs.get((sort, file.path), self._revision.first_seq)
        )
        self.findings.append(Finding(f"{sort}_changed", message, seq, path=file.path))

    def _rewritten_inputs(self) -> None:
        """A cache that the run read and then wrote is today's input, if it was edited since."""
        space, project = self._space, self._project
        for path, write in space.writes.items():
            before, after = write.original, space.outputs.get(path)
            if before is None or after is None or not (project / path).is_file():
                continue
            read = path in space.inputs and before.blake3 != after.blake3
            if read and len(changed(project, [before, after])) == 2 and self._neighbours.wrote_last(path):
                self._changed("input", before)

    def _added(self, ledger: Path) -> None:
        space, protocol = self._space, self._revision.protocol
        if not (self._options.allow_changed_sources or protocol.sources):
            return
        sources = find_sources(self._project, list_project(self._project, ledger), protocol)
        added = [name for name in sources if name not in space.sources and name not in space.writes]
        added = [
            name for name in added if self._options.allow_changed_sources or not self._neighbours.listed_later(name)
        ]
        if self._options.allow_changed_sources:
            self.today += added
        for name in filter(matcher(protocol.sources), added):
            self.as_sealed = False
            if self._options.allow_changed_sources:
                self.notes.append(f"The source {name} is new, which --allow-changed-sources allows.")
            else:
                message = "This file was added under a sealed glob. Move it, or pass --allow-changed-sources."
                self.findings.append(Finding("source_changed", message, path=name))
