"""The order of a table's constraints is no part of a database's content."""

import sqlite3
from contextlib import closing

from ledger.views.formats.databases import first_change
from ledger.views.formats.making import Making


def table(*clauses):
    with closing(sqlite3.connect(":memory:")) as database:
        database.execute("CREATE TABLE runs (\n\t" + ", \n\t".join(clauses) + "\n)")
        return database.serialize()


def test_constraints_may_change_places_but_not_their_words_and_columns_may_not():
    was = table("a", "b", "CHECK (a > 0)", "UNIQUE (b)")
    assert first_change(was, table("a", "b", "UNIQUE (b)", "CHECK (a > 0)"), Making()) is None
    assert "definition of runs" in first_change(was, table("a", "b", "UNIQUE (b)", "CHECK (a > 1)"), Making())
    assert "definition of runs" in first_change(was, table("b", "a", "CHECK (a > 0)", "UNIQUE (b)"), Making())
