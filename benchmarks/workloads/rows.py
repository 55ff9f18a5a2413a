"""Reads each table of the newest revision."""

from ledger import Ledger

with Ledger("study.ledger") as ledger:
    revision = ledger.revision()
    print([len(list(revision.rows(table))) for table in ("cells", "calls", "facts", "scores")])
