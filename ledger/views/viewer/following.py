"""The latest checked state of a ledger that may be growing, and its search indexes."""

import gc
import os
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

from ledger.chain.event import Damaged
from ledger.evidence.sealing import seals_folder
from ledger.views.report.site import BlindReader, Options, Parts, Site
from ledger.views.report.wording import Data, Turn
from ledger.views.viewer.index import Index
from seals.errors import Unusable

_LOOK_EVERY_S = 0.5
_INDEXING_TURN_S = 0.03
_INDEXING_BATCH = 20


class Follower:
    """Nothing is shown that wasn't checked: when the ledger's files change, it is opened and checked again.

    Two threads run until `close`. One looks for changes, and one indexes the revisions that were asked about.
    """

    def __init__(self, ledger: Path, options: Options) -> None:
        self._ledger, self._options = ledger, options
        self._lock, self._closing, self._work = threading.Lock(), threading.Event(), threading.Event()
        self._waiting: list[None] = []  # one item for each request that waits for the lock, or holds it
        self._seen = self._fingerprint()
        self._site = self._open()
        self.verdict = self._site.verdict
        for newest in self._site.reader.names[-1:]:
            self._site.require_labels(newest)
        self.version = 1
        self.problem: str | None = None
        """Why the ledger's latest state couldn't be read."""
        self._indexes: dict[str, Index] = {}
        self._progress: dict[str, tuple[int, int, int]] = {}  # the version, and how many of how many are indexed
        self._wanted: str | None = None
        self._threads = [threading.Thread(target=work, daemon=True) for work in (self._follow, self._index)]
        for thread in self._threads:
            thread.start()

    def close(self) -> None:
        self._closing.set()
        self._work.set()
        with self._lock:
            self._site.reader.close()

    def get(self, name: str, words: Sequence[str] = ()) -> Any:
        """What `Site.get` answers, and also `REV/search`, which looks for `words`."""
        self._waiting.append(None)
        try:
            with self._lock:
                revision, _, rest = name.partition("/")
                if rest == "search":
                    return self._search(revision, words)
                return self._site.get(name)
        finally:
            self._waiting.pop()

    def _search(self, revision: str, words: Sequence[str]) -> Data:
        """It answers from as much as is indexed. The page asks with no words to have the indexing begin."""
        self._site.parts(revision)
        self._wanted = revision
        self._work.set()
        version, done, total = self._progress.get(revision, (0, 0, 0))
        index = self._indexes.get(revision)
        whole = version == self.version and done == total
        return {"hits": index.search(words) if index else [], "searched": done, "total": total, "whole": whole}

    def _fingerprint(self) -> list[tuple[str, int, int, int]]:
        real, found = self._ledger.resolve(), []
        for path in (real, Path(f"{real}-wal"), *sorted(seals_folder(self._ledger).glob("*"))):
            with suppress(OSError):
                status = os.stat(path)
                found.append((path.name, status.st_ino, status.st_size, status.st_mtime_ns))
        return found

    def _open(self) -> Site:
        reader = BlindReader(self._ledger, trust=self._options.trust)
        try:
            return Site(reader, reader.names[-1] if reader.names else None, self._options)
        except BaseException:
            reader.close()
            raise

    def _follow(self) -> None:
        pause = _LOOK_EVERY_S
        while not self._closing.wait(pause):
            pause, began = _LOOK_EVERY_S, time.monotonic()
            if (fingerprint := self._fingerprint()) == self._seen:
                continue
            try:
                site = self._open()
            except (Unusable, Damaged, OSError) as error:
                self.problem = str(error)
            else:
                if site.verdict.broken and self._fingerprint() != fingerprint:
                    site.reader.close()  # it changed while it was read, so look again before raising an alarm
                else:
                    self._seen = fingerprint
                    self._replace(site)
            pause = max(pause, 2 * (time.monotonic() - began))  # checking leaves most of a core to the study

    def _replace(self, site: Site) -> None:
        with self._lock:
            old, new = self._site.reader, site.reader
            continued = new.store.size >= old.store.size > 0 and new.store.hash_at(old.store.size) == old.store.head
            if not continued or new.store.masks != old.store.masks:  # the indexes may hold a credential
                while self._indexes:
                    self._indexes.popitem()[1].close()
            old.close()
            self._site, self.verdict, self.problem = site, site.verdict, None
            self.version += 1
        del old
        gc.collect()  # a revision's tasks refer to each other
        self._work.set()

    def _index(self) -> None:
        while self._work.wait() and not self._closing.is_set():
            self._work.clear()
            revision = self._wanted
            if revision is None:
                continue
            version, done, total = self._progress.get(revision, (0, 0, 0))
            if version != self.version or done < total:
                with suppress(Unusable, Damaged):  # the page is told so when it asks for anything else
                    self._index_revision(revision)

    def _index_revision(self, revision: str) -> None:
        """It works in short turns, and gives way to every request."""
        with self._lock:
            version, parts = self.version, self._site.parts(revision)
            index = self._indexes.get(revision) or self._indexes.setdefault(revision, Index())
            documents = list(parts.documents())
        missing = [(number, state) for number, state in documents if index.states.get(number) != state]
        done, total, rest = len(documents) - len(missing), len(documents), iter(missing)
        del documents
        self._progress[revision] = version, done, total
        while done < total:
            while self._waiting:
                time.sleep(0.005)
            with self._lock:
                if self._closing.is_set() or (version, revision) != (self.version, self._wanted):
                    return
                batch, until = [], time.monotonic() + _INDEXING_TURN_S
                while time.monotonic() < until and (some := list(islice(rest, _INDEXING_BATCH))):
                    batch += [(number, state, _texts(parts, number)) for number, state in some]
                index.add(batch)
                done += len(batch)
                self._progress[revision] = version, done, total


def _texts(parts: Parts, number: int) -> list[Turn]:
    """A value that can't be read mustn't keep the others from being indexed."""
    try:
        return parts.texts(number)
    except Unusable:
        return []
