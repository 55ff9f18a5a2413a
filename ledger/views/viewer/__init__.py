"""`ledger view`: the report's page, served from the ledger itself while a run adds to it."""
