"""The page that `ledger report` saves and `ledger view` serves.

The page is a small application in `static/`. It asks for what it shows by name, such as `r1/cell/12`, and
`site.Site` answers with JSON. A saved page carries its answers inside it, and a served one fetches them.
"""
