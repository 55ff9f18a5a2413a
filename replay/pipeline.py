"""Holding a replay to the rest of its pipeline: the outputs in the project, and where its inputs came from."""

import os
from pathlib import Path

from msgspec import structs

from ledger.chain.event import payload_of
from ledger.evidence.pipeline import origins
from ledger.evidence.reading import Reader
from ledger.evidence.sealing import in_export
from ledger.files.tracking import changed
from ledger.state import records as r
from ledger.state.pipeline import Footprint, Pipeline, made_by_hand
from ledger.state.revision import Revision
from ledger.state.workspace import Workspace, outside
from replay.options import Options
from replay.receipt import Receipt, unchecked
from seals.check import only_line_endings
from seals.findings import Finding
from seals.paths import matcher


class Neighbours:
    """What a ledger's other revisions mean for the replay of one."""

    def __init__(self, reader: Reader, revision: Revision, pipeline: Pipeline, project: Path, options: Options) -> None:
        self._reader, self._revision, self._project, self._options = reader, revision, project, options
        self._pipeline = pipeline
        self._own = self._pipeline.footprints[revision.name]
        self.in_export = reader.verdict().manifest is not None
        self._others: list[Footprint] = []
        """The revisions whose version of a file may stand in the project in place of this one's."""
        if self.in_export:
            self._others = list(self._pipeline.after(revision.name))
        elif options.together:
            later = self._pipeline.after(revision.name)
            self._others = [each for each in later if each.name in self._pipeline.current or each.status == "open"]

    def accounted_for(self, file: r.File) -> bool:
        """The project's file isn't the sealed one. Is that because another revision, or an export, put it so?"""
        if self.in_export and file.stored is not None and (outside(file.path) or self._intact(file)):
            return True
        output = self._pipeline.output(file.path) if self.in_export else None
        if output is not None and self._intact(output):  # an export shows that, whichever version was read
            return True
        path, missing = file.path, not os.path.lexists(self._project / file.path)
        return any(
            self._intact(other.listed[path]) if path in other.listed else missing and path in other.written
            for other in self._others
        )

    def wrote_last(self, path: str) -> bool:
        return self._pipeline.holder(path) is self._own

    def listed_later(self, path: str) -> bool:
        return any(path in other.listed for other in self._others)

    def _here(self, file: r.File) -> r.File:
        return structs.replace(file, path=in_export(file.path)) if self.in_export else file

    def _intact(self, file: r.File) -> bool:
        """Is the file here as it was sealed? An export may rename it, and gives it without its credentials."""
        here = self._here(file)
        if not changed(self._project, [here]):
            return True
        if not self.in_export or file.stored is None:
            return False
        stored, path = self._reader.store.event(file.stored).data, self._project / here.path
        return stored is not None and path.is_file() and path.read_bytes() == payload_of(stored)

    def left_out(self) -> list[Finding]:
        """In an export, the files that the study needs and that neither the ledger nor the folder holds."""
        if not self.in_export:
            return []
        space = Workspace(self._revision)
        inputs = (each.file for path, each in space.inputs.items() if each.file and path in self._own.read)
        needed = [*space.binding_sources().values(), *inputs]
        absent = [file for file in needed if file.stored is None and not os.path.lexists(self._project / file.path)]
        why = "The export leaves this file out, and the replay needs it. Get it from the author: its SHA-256 is {}."
        return [unchecked(file.path, why.format(file.sha256)) for file in absent]

    def check(self, receipt: Receipt, *, whole_project: bool) -> None:
        """With `whole_project`, the outputs of every current revision are checked, and not only this one's."""
        self._check_outputs(receipt, whole_project)
        for origin in origins(self._reader, self._revision.name):
            if origin.edited and not made_by_hand(self._revision, origin.path):
                why = (
                    f"This input was edited after {origin.revision} wrote it, so no replay shows where its content"
                    " came from. If that was meant, name it under `sources` in ledger.toml and run the study again."
                )
                receipt.findings.append(unchecked(origin.path, why))

    def _check_outputs(self, receipt: Receipt, whole_project: bool) -> None:
        pipeline, options = self._pipeline, self._options
        paths = self._own.outputs
        if whole_project:  # what this revision only read is checked as its input
            paths |= {path for held in pipeline.held_outputs().values() for path in held} - self._own.read.keys()
        excused = matcher(options.volatile)
        sealed = (pipeline.output(path) for path in sorted(paths) if not excused(path))
        for file in filter(None, sealed):
            if not os.path.isfile(self._project / self._here(file).path) or self._intact(file):
                continue
            holder = pipeline.holder(file.path).name
            writer = self._revision if holder == self._revision.name else self._reader.revision(holder)
            if matcher(writer.protocol.volatile)(file.path):  # no other revision's protocol can excuse it
                continue
            if options.allow_changed_sources or options.sealed_sources:
                receipt.notes.append(f"The project's {file.path} isn't the output that {holder} sealed.")
            else:
                receipt.findings.append(self._edited(file, holder))

    def _edited(self, file: r.File, holder: str) -> Finding:
        restore = f"`ledger restore --outputs {holder} DIR` has the sealed one" if file.stored else "Put it back"
        for later in self._pipeline.after(holder):
            if file.path in later.unsealed:
                return unchecked(
                    file.path, f"{later.name} began to rewrite this output, and never sealed it. {restore}."
                )
        how = "no longer"
        if only_line_endings(str(self._project / self._here(file).path), file.blake3):
            how = "different in its line endings from"
        message = f"This output is {how} what {holder} sealed. {restore}, or run the study again under `ledger run`."
        return Finding("output_edited", message, path=file.path)
