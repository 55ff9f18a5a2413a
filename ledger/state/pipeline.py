"""How a ledger's revisions build on each other through files, and which of them are current.

A paper is often several revisions: one generates, one judges, and one makes the table. A revision is *current*
while the project's results rest on it. Nothing here reads a disk.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping

from msgspec import Struct

from ledger.state import records as r
from ledger.state.lazy import merged
from ledger.state.revision import Revision
from ledger.state.workspace import Workspace, outside
from seals.paths import matcher


class Footprint(Struct, kw_only=True):
    """What one revision did to files. Each mapping is by path."""

    name: str
    status: str
    command: list[str]
    read: Mapping[str, r.File]
    written: dict[str, r.File | None]
    """None for a file that it removed."""
    unsealed: set[str]
    """What it began to write and never sealed, because it died first."""
    listed: Mapping[str, r.File]
    """The files that it vouches for: sources, inputs and outputs."""
    saw_every_read: bool

    @classmethod
    def of(cls, revision: Revision) -> "Footprint":
        space, command = Workspace.of(revision), revision.registration.command
        # Neither adding to a log, nor overwriting a file after a look at its time, is a use of what it held.
        unused = {
            path
            for path in space.writes
            if path.endswith(".log") or (path in space.inputs and space.inputs[path].unread)
        }
        loaded = {path: space.sources[path] for path in space.loaded if path in space.sources}
        read = merged(loaded, space.input_files(), without=unused)
        left = space.results()
        # A database is opened for writing even to read it. If it is left as it was found, it was only read.
        written = {path: file for path, file in left.items() if not _same(file, read.get(path))}
        status = revision.close.status if revision.close else "open"
        in_python = command[0] == "-m" or command[0].endswith(".py") if command else False
        return cls(
            name=revision.name,
            status=status,
            command=command,
            read=read,
            written=written,
            unsealed=set() if status == "completed" else space.writes.keys() - left.keys(),
            listed=space.sealed_files() if revision.last_start else space.sources,
            saw_every_read=space.watched or in_python,
        )

    @property
    def outputs(self) -> set[str]:
        return {path for path, file in self.written.items() if file is not None}

    def builds_on(self, earlier: "Footprint") -> bool:
        """Did it use an output of an earlier run of its command, or skip a step because its output was there?"""
        if not self.saw_every_read or not earlier.outputs.isdisjoint(self.read):
            return bool(earlier.outputs)
        unchanged = all(_same(file, earlier.read.get(path)) for path, file in self.read.items())
        return unchanged and self.outputs < earlier.outputs


def recorded_origins(revision: Revision) -> dict[str, r.Origin]:
    """By path. A revision records them when it stops or closes."""
    return {origin.path: origin for origin in revision.entries.records(r.Origin)}


def made_by_hand(revision: Revision, path: str) -> bool:
    """Does `sources` name the file? That is how an author owns up to an edit, such as corrected labels."""
    registered = any(file.path == path for file in revision.registration.sources)
    return registered and (outside(path) or matcher(revision.protocol.sources)(path))


def _same(one: r.File | None, other: r.File | None) -> bool:
    return one is not None and other is not None and one.blake3 == other.blake3


class Pipeline:
    """`footprints` come oldest first. `retired` names the revisions that the user has withdrawn."""

    def __init__(self, footprints: Iterable[Footprint], retired: Collection[str] = ()) -> None:
        self.footprints = {each.name: each for each in footprints}
        self.retired = retired
        self._last_writers = {path: each for each in self.footprints.values() for path in each.written}
        standing = [each for each in self.footprints.values() if each.name not in retired]
        self._holders = {path: each for each in standing for path in each.written}
        candidates = {each.name for path, each in self._holders.items() if each.written[path] is not None}
        candidates.update([each.name for each in standing if each.status != "open"][-1:])
        self.current = [each.name for each in standing if each.name in candidates and not self.replacement(each.name)]
        """Oldest first: the newest closed revision and the last writer of each output, unless retired or replaced."""

    def after(self, name: str) -> Iterator[Footprint]:
        names = list(self.footprints)
        return (self.footprints[later] for later in names[names.index(name) + 1 :])

    def replacement(self, name: str) -> str | None:
        """The first later run of the same command that completed and did without this one's outputs."""
        earlier = self.footprints[name]
        reruns = (each for each in self.after(name) if each.command == earlier.command and each.status == "completed")
        return next((each.name for each in reruns if not each.builds_on(earlier)), None)

    def holder(self, path: str) -> Footprint:
        """The revision that an output is held to: the last to write it, and a retired one only if all are."""
        return self._holders.get(path) or self._last_writers[path]

    def output(self, path: str) -> r.File | None:
        """The file as its holder left it. None if that removed it, or if no revision wrote it."""
        return self.holder(path).written[path] if path in self._last_writers else None

    def held_outputs(self) -> dict[str, list[str]]:
        """The paths that current revisions wrote, under the name of each one's holder."""
        held: dict[str, list[str]] = {}
        for path in sorted({path for name in self.current for path in self.footprints[name].outputs}):
            held.setdefault(self.holder(path).name, []).append(path)
        return held

    def origins(self, reader: Footprint) -> list[r.Origin]:
        """Which of these revisions wrote each file that a later one read."""
        found = []
        for path in sorted(filter(reader.read.__contains__, self._last_writers)):
            file, last = reader.read[path], self._last_writers[path]
            if last.written[path] is None:
                continue
            # After a bad revision is retired, the output of the one before it may well be put back.
            writer = next((each for each in (last, self.holder(path)) if _same(each.written[path], file)), None)
            found.append(r.Origin(path=path, revision=(writer or last).name, edited=writer is None))
        return found
