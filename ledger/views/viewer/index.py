"""The search index. It is a temporary SQLite database, which has no name on disk and ends with the process."""

import sqlite3
from collections.abc import Iterable, Sequence

from sqlite_utils import Database

from ledger.text import storable
from ledger.views.report.wording import Turn

_TRIGRAM = 3


class Index:
    """One revision's texts. A search finds words anywhere, also inside longer words, whatever their case.

    It takes no lock: its callers take turns.
    """

    def __init__(self) -> None:
        self._database = Database(sqlite3.connect("", check_same_thread=False), execute_plugins=False)
        self._database.execute("PRAGMA journal_mode=OFF")
        self._table = self._database.table("texts")
        self._table.create({"id": int, "text": str}, pk="id")
        self._table.enable_fts(["text"], tokenize="trigram case_sensitive 1", create_triggers=True)
        self.states: dict[int, str] = {}
        """The state that each document had when it was added."""

    def add(self, documents: Iterable[tuple[int, str, list[Turn]]]) -> None:
        """Each is a number, a state and its texts. One that is already there is replaced."""
        rows = []
        for number, state, turns in documents:
            rows.append({"id": number, "text": _folded("\n".join(turn.text for turn in turns))})
            self.states[number] = state
        self._table.insert_all(rows, replace=True, batch_size=400)

    def search(self, words: Sequence[str]) -> list[int]:
        """The numbers of the documents that hold every word."""
        folded = [_folded(word) for word in words]
        phrases = " ".join('"' + word.replace('"', '""') + '"' for word in folded if len(word) >= _TRIGRAM)
        short = [word for word in folded if len(word) < _TRIGRAM]  # the index can't find these, so they are scanned for
        tests = ["texts_fts MATCH ?"] * bool(phrases) + ["instr(text, ?)"] * len(short)
        query = f"SELECT rowid FROM {'texts_fts' if phrases else 'texts'} WHERE {' AND '.join(tests) or 0}"
        return [number for (number,) in self._database.execute(query, [*filter(None, [phrases]), *short])]

    def close(self) -> None:
        self._database.close()


def _folded(text: str) -> str:
    return storable(text).lower().replace("\0", " ")
