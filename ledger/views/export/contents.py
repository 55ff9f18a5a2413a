"""What a replayable export holds: which revisions are whole, and which of their files go along."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from msgspec import Struct, structs

from ledger.evidence.pipeline import origins, read_pipeline
from ledger.evidence.reading import Reader
from ledger.files import snapshot
from ledger.files.measuring import measure
from ledger.files.project import read_protocol
from ledger.state import records as r
from ledger.state.pipeline import Footprint
from ledger.state.revision import Revision
from ledger.state.workspace import Workspace, outside
from seals.errors import Unusable
from seals.paths import matcher, safe_name

MAX_SCRIPT_BYTES = 256 << 10


class LeftOut(Struct, frozen=True, order=True):
    """A file that a replay needs and the export doesn't hold. `why` is "private", "outside" or "unavailable"."""

    path: str
    sha256: str
    size: int
    why: str

    @classmethod
    def of(cls, file: r.File, why: str) -> "LeftOut":
        return cls(file.path, file.sha256, file.size, why)


def choose_revisions(reader: Reader, named: Sequence[str]) -> list[str]:
    """Those named, or else the newest closed one and those whose outputs it read, however indirectly."""
    verdict = reader.verdict()
    closed = [name for name, status in verdict.statuses.items() if status != "open"]
    chosen = [reader.resolve(name) for name in named] or [name for name in closed if name not in verdict.retired][-1:]
    if not chosen:
        raise Unusable("No revision is closed and not retired, so there is none to export. Finish a `ledger run`.")
    for name in chosen:
        if name not in closed:
            raise Unusable(f"{name} is open, so it can't be replayed to its end. Resume it, or `ledger freeze` it.")
        if any(call.state == "quarantined" for call in reader.revision(name).calls.values()):
            raise Unusable(
                f"{name} holds quarantined replies, which are never published, and a revision is exported whole or"
                f" not at all. Export a later one: `ledger run --reuse {name}` keeps the admitted replies."
            )
        if not named:  # the loop goes on to these too
            chosen += {origin.revision for origin in origins(reader, name)}.difference(chosen)
    return [name for name in reader.names if name in chosen]


class Contents:
    """`files` are the export's project folder. `needed` and `dropped` are `file` events, by seq."""

    def __init__(self, reader: Reader, names: list[str], project: Path) -> None:
        self.revisions = [reader.revision(name) for name in names]
        self.files: dict[str, r.File] = {}
        self.left_out: set[LeftOut] = set()
        self.needed: dict[int, str] = {}
        """With a path that each is the content of."""
        self.dropped: set[int] = set()
        # A glob that the author added since also counts. Each list is matched alone, as `!` undoes only its own.
        protocols = [read_protocol(project), *(revision.protocol for revision in self.revisions)]
        self._private = [matcher(protocol.private) for protocol in protocols]
        footprints = read_pipeline(reader.store).footprints
        self._drafts = {path for name, each in footprints.items() if name not in names for path in each.read}
        outputs: dict[str, r.File | None] = {}
        for revision in self.revisions:
            self._add(revision, footprints[revision.name], reader)
            for file in filter(self._public, _named_files(revision, footprints[revision.name], reader, project)):
                self.files.setdefault(file.path, file)
            outputs |= footprints[revision.name].written
        # An output is shown as its last writer left it, whatever a later revision made of it or read.
        self.files |= {path: file for path, file in outputs.items() if file and self._public(file)}
        self.files = {path: file for path, file in sorted(self.files.items()) if not outside(path)}
        self.dropped -= self.needed.keys()
        left = [(file.stored, name) for name, each in footprints.items() for file in each.written.values() if file]
        drafted = {seq for seq, _ in left} - {seq for seq, name in left if name in names}
        self.inherited = sorted({path for seq, path in self.needed.items() if seq in drafted})
        """The files in which a whole revision read, or added to, what a withheld one had left."""

    def _public(self, file: r.File) -> bool:
        if outside(file.path) and file.stored is None:  # it is stored only if `sources` names it
            return False
        return not any(private(file.path) for private in self._private)

    def _add(self, revision: Revision, footprint: Footprint, reader: Reader) -> None:
        space = Workspace(revision)
        # A script that only withheld revisions ran is a draft, although this one registered it with the rest.
        unused = space.sources.keys() - space.binding_sources().keys() - footprint.read.keys()
        sources = {path: file for path, file in space.sources.items() if path not in unused & self._drafts}
        for entry in revision.entries:
            for file in _files_in(entry.record):
                if isinstance(entry.record, r.Write):
                    wanted = _was_kept(file, footprint, reader)
                elif isinstance(entry.record, r.Input):
                    wanted = file.path in footprint.read or _was_kept(file, footprint, reader)
                else:
                    wanted = not isinstance(entry.record, r.Registration) or file.path in sources
                if file.stored and wanted and self._public(file):
                    self.needed[file.stored] = file.path
                elif file.stored:
                    self.dropped.add(file.stored)
        for file in [*footprint.read.values(), *footprint.listed.values()]:
            if not self._public(file):
                self.left_out.add(LeftOut.of(file, "outside" if outside(file.path) else "private"))
        self.files = {path: file for path, file in sources.items() if self._public(file)} | self.files
        self.files |= {path: file for path, file in footprint.listed.items() if self._public(file)}
        for path, left in footprint.written.items():
            if left is None:
                self.files.pop(path, None)


def _named_files(revision: Revision, footprint: Footprint, reader: Reader, project: Path) -> Iterator[r.File]:
    """With no watch, what other programs read is unknown. These are the files that its scripts or Makefile name.

    One is given only if the project still holds it as the revision's snapshot has it.
    """
    found = snapshot.read(reader.store, Workspace(revision))
    for script in footprint.read.values() if found else ():
        if script.stored and script.size <= MAX_SCRIPT_BYTES:
            text = reader.store.event(script.stored).payload.decode(errors="replace")
            names = {word.removeprefix("./") for word in re.findall(r"[\w./-]+", text)}
            for name in sorted(names & found.keys() - footprint.written.keys()):
                if safe_name(name) and (project / name).is_file():
                    file = measure(project, name)[0]
                    if file.blake3 == found[name].blake3:
                        yield file


def _was_kept(original: r.File, footprint: Footprint, reader: Reader) -> bool:
    """Did the study read what a file held before it wrote there, or add to it? If not, that content is a draft."""
    read, left = footprint.read.get(original.path), footprint.written.get(original.path)
    if read is not None and read.blake3 == original.blake3:
        return True
    if not (original.stored and left and left.stored and left.size > original.size):
        return False
    return reader.store.event(left.stored).payload.startswith(reader.store.event(original.stored).payload)


def _files_in(value: object) -> Iterator[r.File]:
    """Every version of a file that a record names."""
    if isinstance(value, r.File):
        yield value
    elif isinstance(value, r.Part):
        for field in structs.astuple(value):
            yield from _files_in(field)
    elif isinstance(value, list) and value and isinstance(value[0], r.Part):
        for item in value:
            yield from _files_in(item)
