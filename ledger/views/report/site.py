"""The names that the page asks for, and their answers."""

from collections.abc import Iterator, Sequence
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

from msgspec import Struct

from ledger.chain.event import Event
from ledger.evidence.reading import Reader
from ledger.evidence.stamping import add_stamps
from ledger.state.entities import Call, Task
from ledger.views.diff.sides import Side
from ledger.views.group import Figures
from ledger.views.report import activity, overview, tables
from ledger.views.report.comparison import comparison
from ledger.views.report.files import Files
from ledger.views.report.results import Arms, groupings
from ledger.views.report.transcripts import Transcripts, searched_texts
from ledger.views.report.wording import Turn
from ledger.views.revision import RevisionView
from ledger.views.summary import require_labels, summary
from seals.errors import Unusable

_REVISIONS_IN_MEMORY = 2


class NoSuchName(Unusable):
    pass


class BlindReader(Reader):
    """A reply that isn't attested stays out of the page even after `--unblind`, since pages get passed on."""

    honours_unblinding = False

    def __init__(self, path: Path, trust: frozenset[str]) -> None:
        super().__init__(path, trust=trust)
        self._recent = lru_cache(2)(super().event)  # showing one call reads each of its two events several times

    def event(self, seq: int) -> Event:
        return self._recent(seq)


class Options(Struct, frozen=True):
    """What the reader gave on the command line: the keys and time-stamp roots that they trust, and `--by`."""

    trust: frozenset[str]
    tsa_certs: Sequence[Path] = ()
    by: Sequence[str] = ()


class Parts:
    """The readers of one revision."""

    def __init__(self, view: RevisionView, by: Sequence[str]) -> None:
        self.view, self._by = view, by
        self.transcripts = Transcripts(view)
        self._arms: dict[int, Arms] = {}

    @cached_property
    def files(self) -> Files:
        return Files(self.view)

    @cached_property
    def groupings(self) -> list[list[str]]:
        return groupings(self.view, self._by)

    @cached_property
    def cells(self) -> list[Task]:
        return [task for task in self.view.state.tasks.values() if task.is_cell]

    @cached_property
    def requests(self) -> Sequence[Call]:
        return self.view.state.calls.requests()

    @cached_property
    def summary(self) -> Figures:
        return summary(self.view.reader, self.view.name)

    def arms(self, grouping: int) -> Arms:
        if grouping not in self._arms:
            self._arms[grouping] = Arms(self.view, self.groupings[grouping], self.summary)
        return self._arms[grouping]

    def documents(self) -> Iterator[tuple[int, str]]:
        """What can be searched, each with a state that changes when its text does.

        A step's number is its seq. Files count down from -1.
        """
        for source in self.transcripts.searchable():
            yield source.seq, source.state if isinstance(source, Call) else ""
        for index, (_, path, file) in enumerate(self.files.listed):
            yield -1 - index, f"{path} {file and file.stored}"

    def texts(self, document: int) -> list[Turn]:
        if document < 0:
            return self.files.texts(-1 - document)
        source = self.transcripts.source(document)
        return searched_texts(self.transcripts.step(source)) if source else []


class Site:
    """One state of a ledger, which is checked at once. The revision `first` is folded in the same pass.

    `most_pairs` limits the rows of a comparison.
    """

    def __init__(self, reader: BlindReader, first: str | None, options: Options, most_pairs: int | None = None) -> None:
        self.reader, self._options, self._most_pairs = reader, options, most_pairs
        self._parts: dict[str, Parts] = {}
        self.verdict = reader.check([first] if first else [])
        add_stamps(self.verdict, reader.path, options.tsa_certs)

    def require_labels(self, revision: str) -> None:
        """Refuses a `--by` that the revision lacks."""
        if not self.verdict.broken:
            require_labels(self.reader.revision(revision), self._options.by)

    def parts(self, revision: str) -> Parts:
        """Only the revisions that were used last stay folded in memory."""
        parts = self._parts.pop(self.reader.resolve(revision), None)
        while len(self._parts) >= _REVISIONS_IN_MEMORY:
            self.reader.release(self._parts.pop(next(iter(self._parts))).view.name)
        self._parts[revision] = parts or Parts(RevisionView(self.reader, revision), self._options.by)
        return self._parts[revision]

    def get(self, name: str) -> Any:
        """Raises NoSuchName, or Unusable if the ledger is broken."""
        if name == "ledger":
            return overview.ledger_overview(self.reader, self._options.trust)
        revision, *path = name.split("/")
        parts = self.parts(revision)
        words: list[Any] = [
            int(word) if word.isascii() and word.isdigit() and len(word) < 19 else word for word in path
        ]
        found = self._answer(parts, words)
        if found is None:
            raise NoSuchName(f"{revision} has no {' '.join(path)}.")
        return found

    def _answer(self, parts: Parts, path: list[Any]) -> Any:
        view, transcripts = parts.view, parts.transcripts
        state = view.state
        match path:
            case []:
                return overview.revision_overview(view, parts.summary, parts.groupings)
            case ["timeline"]:
                return activity.timeline(view)
            case ["usage"]:
                return activity.by_model_and_step(transcripts)
            case ["cells"]:
                return tables.cells_table(view, parts.cells, len(parts.cells))
            case ["calls"]:
                return tables.calls_table(transcripts, parts.requests, len(parts.requests))
            case ["cell", int(task)] if (task or None) in state.tasks:
                return tables.cell_page(transcripts, state.tasks[task or None])
            case ["step", int(seq)] if source := transcripts.source(seq):
                return transcripts.step(source)
            case ["prompt" | "bodies" as what, int(seq)] if seq in state.calls and not state.calls[seq].action:
                return (transcripts.prompt if what == "prompt" else transcripts.bodies)(state.calls[seq])
            case ["files"]:
                return parts.files.listing()
            case ["file", int(index)] if index < len(parts.files.listed):
                return parts.files.content(index)
            case ["results", int(grouping), *rest] if grouping < len(parts.groupings):
                return self._of_arms(parts, parts.arms(grouping), rest)
            case ["compare", str(other)]:
                views = [view, self.parts(other).view]
                left, right = (Side(self.reader, each.name, each.name, {}) for each in views)
                return comparison(views, left, right, self._most_pairs)
        return None

    def _of_arms(self, parts: Parts, arms: Arms, path: list[Any]) -> Any:
        if not set(path) <= set(arms.comparable):
            return None
        match path:
            case []:
                return arms.figures()
            case [baseline]:
                return arms.differences(baseline)
            case [left, right]:
                return comparison([parts.view] * 2, arms.side(left), arms.side(right), self._most_pairs)
        return None
