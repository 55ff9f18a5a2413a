"""From the names after `--reuse` to the revisions and ledgers whose replies a run may have."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from msgspec import Struct

from ledger.chain.store import Store
from ledger.evidence.lineage import Lineage
from ledger.evidence.offers import read_offers, read_timeline
from ledger.evidence.seal_checks import seal_files
from ledger.evidence.verify import Verdict, check, refusing_damage, require_intact, unknown_revision
from ledger.runner.start import Options
from ledger.state import records as r
from ledger.state.protocol import Protocol
from ledger.state.reuse import Reusable, Savings, Shelf
from ledger.state.revision import Revision
from seals.errors import Unusable
from seals.keys import trusted

ALL = "all"
_REVISION = re.compile(r"r\d+")


def wanted(options: Options, protocol: Protocol, own: Path) -> list[r.Offered]:
    """What the run is to reuse: what its options name, or else the project's habit."""
    habit = [protocol.reuse] if isinstance(protocol.reuse, str) else protocol.reuse
    named = _parse([] if options.new else options.reuse or habit or [ALL] * options.reuse_only, own)
    if not own.exists() and (
        name := next((each.revisions[0] for each in named if each.revisions and not each.path), None)
    ):
        raise Unusable(f"There is no ledger at {own}, so no {name} to reuse. Leave --reuse out.")
    return named


def _parse(names: Sequence[str], own: Path) -> list[r.Offered]:
    """`all`, `r3`, `other.ledger` or `other.ledger:r2`. Another ledger has only its `path` until it is opened."""
    found: list[r.Offered] = []
    for name in names:
        path, _, revision = name.rpartition(":")
        if not (_REVISION.fullmatch(revision) or revision == ALL):
            path, revision = name, ALL
        if path and not os.path.exists(path) and Path(path).resolve() != own.resolve():
            raise Unusable(f"Can't reuse {name!r}: there is no such ledger. Name `all`, a revision or a ledger's file.")
        is_own = not path or Path(path).resolve() == own.resolve()
        offered = r.Offered(revisions=[] if revision == ALL else [revision], path=None if is_own else path)
        if offered not in found:
            found.append(offered)
    return found


def spelled(offered: Sequence[r.Offered]) -> list[str]:
    """The names by which a user asks for these."""
    return [each.spelled for each in offered]


class Sources:
    """The run's own ledger, and the others that it opens. `keys` are trusted besides the user's own."""

    own: Lineage

    def __init__(self, keys: Sequence[Path], stack: ExitStack, warn: Callable[[str], None]) -> None:
        self._keys, self._stack, self._warn = keys, stack, warn
        self._others: dict[str, tuple[Lineage, Verdict]] = {}

    def open_others(self, named: Sequence[r.Offered]) -> None:
        for offered in named:
            if offered.path is not None:
                self._open(offered.path)

    def pin(self, named: Sequence[r.Offered]) -> list[r.Offered]:
        """Checks what is named, and gives it as a registration states it."""
        pinned = []
        for offered in named:
            lineage = self.own
            if offered.path is not None:
                lineage, size = self._trusted(offered.path)
                identity, head = (lineage.store.hash_at(seq).hex() for seq in (1, size))
                offered = r.Offered(
                    revisions=offered.revisions, path=offered.path, ledger=identity, size=size, head=head
                )
            for name in offered.revisions:
                if name not in lineage.begins:
                    raise unknown_revision(name, list(lineage.begins), lineage.store.path)
            if offered.path is not None and not any(map(lineage.registration, offered.revisions or lineage.begins)):
                raise Unusable(f"{offered.path} withholds its replies, or has none. Ask for the original.")
            pinned.append(offered)
        return pinned

    def _open(self, path: str) -> tuple[Lineage, Verdict]:
        if path not in self._others:
            files = seal_files(Path(path))
            with refusing_damage(Path(path)):
                store = self._stack.enter_context(Store(Path(path)))
            verdict = check(store, files, trusted(self._keys))
            require_intact(verdict, Path(path))
            self._others[path] = Lineage(store), verdict
        return self._others[path]

    def _trusted(self, path: str) -> tuple[Lineage, int]:
        """With the number of its events that are sealed. A job that still runs has more, which aren't offered."""
        lineage, verdict = self._open(path)
        for doubt in verdict.findings:
            if doubt.code != "unsealed" or doubt.seq is None:
                raise Unusable(f"{path} can't be reused, since it isn't proven. {doubt.message}")
        return lineage, verdict.sealed_events

    def _reopen(self, offered: r.Offered) -> Lineage:
        """A registration has pinned it by its head, so its key needs no trust again."""
        path = offered.path or ""
        lineage, _ = self._open(path)
        if lineage.store.size < offered.size or lineage.store.hash_at(offered.size).hex() != offered.head:
            raise Unusable(f"{path} is no longer the ledger that was named for reuse. Put that one back.")
        return lineage

    def original(self, pinned: Sequence[r.Offered], command: list[str]) -> r.Registration | None:
        """The revision whose seeds a new one takes: the newest that is named, and best one of the same command."""
        first = None
        for registration in self._named(pinned):
            if registration.command == command:
                return registration
            first = first or registration
        return first

    def _named(self, pinned: Sequence[r.Offered]) -> Iterator[r.Registration]:
        for path in dict.fromkeys(sorted((each.path for each in pinned), key=bool)):
            lineage = self.own if path is None else self._others[path][0]
            lists = [each.revisions for each in pinned if each.path == path]
            names = (name for name in reversed(lineage.begins) if any(not each or name in each for each in lists))
            yield from filter(None, map(lineage.registration, names))

    def reusable(self, revision: Revision, savings: Savings, *, only: bool) -> Reusable | None:
        """None for a first revision that names no other ledger, which has nothing to reuse or to draw again."""
        if revision.name == "r1" and not revision.reuses and not only:
            return None
        own = self.own.reach(revision.reuses, revision.first_seq)
        others: dict[Lineage, list[r.Offered]] = {}
        for offered in own.others:
            try:
                others.setdefault(self._reopen(offered), []).append(offered)
            except Unusable as error:
                if offered in revision.reuses:
                    raise
                self._warn(f"An earlier revision reused {offered.path}, whose other replies are left out. {error}")

        def load() -> list[Shelf]:
            found = list(_shelves(self.own, revision.first_seq - 1, own.revisions, None))
            for lineage, named in others.items():
                size = max(each.size for each in named)
                reach = lineage.reach([r.Offered(revisions=each.revisions) for each in named], size + 1)
                found += _shelves(lineage, size, reach.revisions, named[0].ledger)
            found.sort(key=lambda each: each.time, reverse=True)
            if offered := [each for each in found if each.shelf.offered]:
                original = max(offered, key=lambda each: _likeness(each.registration, revision.registration))
                original.shelf.timeline = partial(
                    read_timeline, original.lineage, original.name, original.size, original.shelf.offers
                )
            return [each.shelf for each in found]

        return Reusable(revision, load, savings, only=only)


class _Earlier(Struct):
    """A revision among the first `size` events of a ledger."""

    lineage: Lineage
    name: str
    size: int
    time: int
    shelf: Shelf

    @property
    def registration(self) -> r.Registration | None:
        return self.lineage.registration(self.name)


def _likeness(earlier: r.Registration | None, new: r.Registration) -> tuple[bool, ...]:
    """The more of these hold, from the first on, the likelier the new revision is to repeat the earlier one."""
    if earlier is None:
        return ()
    sources = [{(file.path, file.blake3) for file in each.sources} for each in (earlier, new)]
    return earlier.command == new.command, earlier.seed == new.seed, sources[0] == sources[1]


def _shelves(lineage: Lineage, size: int, offered: set[str], ledger: str | None) -> Iterator[_Earlier]:
    """Of another ledger, only what is offered counts for anything."""
    store = lineage.store
    for name, offers in read_offers(lineage, size):
        if (offers.keys or offers.abandoned or offers.failed_jobs) and (ledger is None or name in offered):
            first = next(store.select("seq = ?", lineage.begins[name], bodies=False))
            yield _Earlier(lineage, name, size, first.time, Shelf(offers, store.data, ledger, name in offered))
