"""Which kinds of event a public copy keeps. A kind is wholly public or wholly withheld."""

from collections.abc import Collection

from ledger.chain.store import Store
from ledger.state.records import PUBLIC_KINDS
from seals.errors import Unusable

OPTIONAL = {"labels": "task", "facts": "fact"}
_RECORDERS_OWN = {"seal", "unblind", "_retirement"}


def split_kinds(store: Store, include: Collection[str]) -> tuple[set[str], set[str]]:
    """The ledger's kinds, as (public, withheld). `include` names labels, facts and kinds outside revisions."""
    query = "SELECT DISTINCT kind, revision IS NULL FROM events WHERE seq <= ?"
    found = store.connection.execute(query, (store.size,)).fetchall()
    recorded = {kind for kind, outside in found if not outside}
    added = {kind for kind, outside in found if outside} - _RECORDERS_OWN
    public = set(PUBLIC_KINDS) | {OPTIONAL[name] for name in include if name in OPTIONAL}
    # Naming an application's `return` must not publish the replies, which share that kind.
    nameable = added - (recorded - public)
    for name in include:
        if name not in OPTIONAL and name not in nameable:
            choices = ", ".join([*OPTIONAL, *sorted(nameable)])
            raise Unusable(f"--include can't publish `{name}`. For this ledger it takes: {choices}.")
    if unasked := sorted((added & public).difference(include)):
        raise Unusable(
            f"An application added events of the kind `{unasked[0]}`, which this copy can't withhold."
            f" If they may be public, pass --include {unasked[0]}."
        )
    public |= nameable.intersection(include)
    return (recorded | added) & public, (recorded | added) - public
