"""The answers that a saved page carries, within a size that a browser opens with ease."""

from collections.abc import Iterable, Iterator
from itertools import pairwise, permutations
from operator import attrgetter
from typing import Any

from ledger.state.entities import Call, Task
from ledger.views.report import sampling, tables
from ledger.views.report.site import Parts, Site
from ledger.views.report.transcripts import Source, kind_of, searched_texts
from ledger.views.report.wording import Turn, encode

MAX_TEXT_BYTES = 10_000_000
"""For the transcripts and files of the chosen revision. The other revisions share as much again."""
MAX_ROWS = 10_000
"""Of a table of the chosen revision. The other revisions share as many again."""
MAX_COMPARED_EVENTS = 200_000
MAX_PAIRS = 2000
_FEW = 4  # with up to this many revisions or arms, every two can be compared
_MOST_BASELINES = 12
_seq = attrgetter("seq")


class Saved:
    """A turn is stored once, and answers refer to it as {"$": its place}."""

    def __init__(self, site: Site) -> None:
        self._site = site
        self._answers: dict[str, bytes] = {}
        self._places: dict[Turn, int] = {}
        self._turns: list[bytes] = []
        self._bytes = 0
        self._texts: dict[int, list[Turn]] = {}
        """What can be searched of the revision that is being added, by the search's numbers."""

    def to_json(self) -> Iterator[bytes]:
        """In pieces."""
        yield b'{"answers":{'
        yield from _separated(b"%b:%b" % (encode(name), answer) for name, answer in self._answers.items())
        yield b'},\n"turns":['
        yield from _separated(self._turns)
        yield b"]}"

    def add_ledger(self, chosen: str | None) -> None:
        self._put("ledger", {**self._site.get("ledger"), "opens": chosen})
        if chosen is None:
            return
        names = self._site.reader.names
        others = [name for name in names if name != chosen]
        self._revision(chosen, MAX_TEXT_BYTES, MAX_ROWS, every_grouping=True)
        for name in others:
            self._revision(name, MAX_TEXT_BYTES // len(others), MAX_ROWS // len(others), every_grouping=False)
        pairs = [*pairwise(names), *((name, chosen) for name in others[-_FEW:])]
        for left, right in permutations(names, 2) if len(names) <= _FEW else dict.fromkeys(pairs):
            if self._events(left) + self._events(right) <= MAX_COMPARED_EVENTS:
                self._copy(f"{left}/compare/{right}")

    def _events(self, name: str) -> int:
        reader = self._site.reader
        first = reader.begins[name]
        return min((seq for seq in reader.begins.values() if seq > first), default=reader.store.size) - first

    def _revision(self, name: str, room: int, rows: int, *, every_grouping: bool) -> None:
        parts = self._site.parts(name)
        small = self._events(name) <= MAX_COMPARED_EVENTS // 2
        groupings = parts.groupings if every_grouping and small else parts.groupings[:1]
        self._put(name, {**self._site.get(name), "groupings": groupings})
        for part in ("timeline", "files", *([] if parts.cells else ["usage"])):
            self._copy(f"{name}/{part}")
        for grouping in range(len(groupings)):
            self._results(f"{name}/results/{grouping}", with_pairs=small and grouping == 0)
        limit = self._bytes + room
        self._files(parts, self._bytes + room // 3)
        arms = sampling.cells_by_arm(parts)
        read = self._transcripts(parts, arms, limit)
        self._tables(parts, arms, read, rows)
        texts, total = [], 0
        for number, _ in parts.documents():
            total += 1
            if number in self._texts:
                texts.append([number, self._texts[number]])
        self._put(f"{name}/documents", {"documents": texts, "total": total})
        self._texts.clear()

    def _results(self, name: str, *, with_pairs: bool) -> None:
        results = self._site.get(name)
        arms = results["baselines"]
        baselines = arms if len(arms) <= _MOST_BASELINES and with_pairs else arms[:1]
        self._put(name, {**results, "baselines": baselines})
        for baseline in baselines:
            self._copy(f"{name}/{baseline}")
        pairs = permutations(arms, 2) if len(arms) <= _FEW else ((arms[0], arm) for arm in arms[1:])
        for left, right in pairs if with_pairs else ():
            self._copy(f"{name}/{left}/{right}")

    def _files(self, parts: Parts, limit: int) -> None:
        for index, (_, _, file) in enumerate(parts.files.listed):
            if self._bytes + (2 * file.size if file and file.stored else 0) < limit:
                self._copy(f"{parts.view.name}/file/{index}")
                self._texts[-1 - index] = parts.texts(-1 - index)

    def _transcripts(self, parts: Parts, arms: list[list[Task]], limit: int) -> dict[Task, list[int]]:
        """By cell, the seqs of the requests that fitted. Each arm gets an equal share of the room, or what it needs."""
        read: dict[Task, list[int]] = {}
        groups = sorted(
            [[parts.view.state.root], *arms], key=lambda cells: sum(len(cell.work.calls) + 1 for cell in cells)
        )
        for place, cells in enumerate(groups):
            share = self._bytes + (limit - self._bytes) // (len(groups) - place)
            for cell in cells:
                if self._bytes >= share:
                    break
                self._copy(f"{parts.view.name}/cell/{cell.id or 0}")
                read[cell] = [step.seq for step in self._steps(parts, cell, share) if kind_of(step) == "request"]
        return read

    def _steps(self, parts: Parts, cell: Task, limit: int) -> Iterator[Source]:
        steps: Iterable[Source] = parts.transcripts.steps(cell)
        if cell.id is None:  # a whole study, whose last model should be in the page as well as its first
            seqs = (call.seq for task in tables.own_tasks(cell) for call in task.calls)
            calls = sampling.calls_in_turn(parts.view.state.calls.some(seqs))
            steps = sampling.in_turn([calls, (step for step in steps if not isinstance(step, Call))])
        for step in steps:
            if self._bytes >= limit:
                return
            names = ["step", "prompt"] if kind_of(step) == "request" else ["step"]
            answers = {name: self._site.get(name) for name in (f"{parts.view.name}/{n}/{step.seq}" for n in names)}
            turns = {turn for answer in answers.values() for turn in _turns_in(answer)}
            if sum(len(turn.text) for turn in turns if turn not in self._places) <= MAX_TEXT_BYTES // 2:
                for name, answer in answers.items():
                    self._put(name, answer)
                self._texts[step.seq] = searched_texts(next(iter(answers.values())))
                yield step

    def _tables(self, parts: Parts, arms: list[list[Task]], read: dict[Task, list[int]], rows: int) -> None:
        """Rows whose transcripts are in the page come first."""
        view = parts.view
        ranked = list(sampling.in_turn(arms))
        cells = _first(rows, [cell for cell in ranked if cell in read], ranked)
        self._put(f"{view.name}/cells", tables.cells_table(view, sorted(cells, key=_seq), len(parts.cells)))
        kept = sampling.in_turn(read[cell] for cell in (view.state.root, *ranked) if cell in read)
        by_arm = (call.seq for cell in ranked for call in cell.calls if call.action is None)
        seqs = _first(rows, kept, by_arm, map(_seq, sampling.calls_in_turn(parts.requests)))
        table = tables.calls_table(parts.transcripts, view.state.calls.some(seqs), len(parts.requests))
        self._put(f"{view.name}/calls", table)

    def _copy(self, name: str) -> None:
        self._put(name, self._site.get(name))

    def _put(self, name: str, answer: Any) -> None:
        self._answers[name] = encode(self._shared(answer))
        self._bytes += len(self._answers[name]) + len(name)

    def _shared(self, value: Any) -> Any:
        if type(value) is Turn:
            if value not in self._places:
                self._places[value] = len(self._turns)
                self._turns.append(encode(value))
                self._bytes += len(self._turns[-1])
            return {"$": self._places[value]}
        if type(value) is dict:
            return {key: self._shared(each) for key, each in value.items()}
        return list(map(self._shared, value)) if type(value) is list else value


def _separated(items: Iterable[bytes]) -> Iterator[bytes]:
    return (b",\n" + item if place else item for place, item in enumerate(items))


def _turns_in(answer: dict[str, Any]) -> Iterator[Turn]:
    for value in answer.values():
        yield from (each for each in (value if type(value) is list else [value]) if type(each) is Turn)


def _first(most: int, *sources: Iterable[Any]) -> list[Any]:
    """The first `most` different items."""
    found: dict[Any, None] = {}
    for source in sources:
        items = iter(source)
        while len(found) < most and (item := next(items, None)) is not None:
            found[item] = None
    return list(found)
