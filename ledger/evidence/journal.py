"""A journal whose events go straight into the ledger's file, with the time of day."""

from functools import cached_property

from ledger.chain.event import Event, now
from ledger.chain.writer import Writer
from ledger.evidence.pipeline import read_pipeline
from ledger.state.journal import BaseJournal
from ledger.state.pipeline import Footprint, Pipeline, recorded_origins
from ledger.state.revision import Revision


class Journal(BaseJournal):
    def __init__(self, writer: Writer, revision: Revision) -> None:
        super().__init__(revision)
        self.writer = writer

    @cached_property
    def earlier(self) -> Pipeline:
        """The revisions before this one."""
        return Pipeline([]) if self.revision.name == "r1" else read_pipeline(self.writer, self.revision.first_seq)

    def pipeline(self) -> Pipeline:
        """Every revision, with this one as it stands."""
        return Pipeline([*self.earlier.footprints.values(), Footprint.of(self.revision)], self.earlier.retired)

    def orphans(self) -> dict[str, list[str]]:
        """For each revision that this one has replaced, its outputs that no current revision vouches for now."""
        held = self.earlier.held_outputs()
        if not held:
            return {}
        after = self.pipeline()
        current = [after.footprints[name] for name in after.current]
        known = {path for each in current for path in (*each.listed, *each.written)}
        return {name: [path for path in paths if path not in known] for name, paths in held.items()}

    def record_origins(self) -> None:
        """Records which revision wrote each file that this one has read, so that it shows if that one is withheld."""
        if self.revision.phase == "running" and self.earlier.footprints:
            known = recorded_origins(self.revision)
            for origin in self.earlier.origins(Footprint.of(self.revision)):
                if origin.path not in known:
                    self.record(origin)

    def _stamp(self) -> tuple[int, int]:
        return self.writer.size + 1, now()

    def append(self, event: Event) -> None:
        self.writer.append(event, growing=event.kind == "intent")
