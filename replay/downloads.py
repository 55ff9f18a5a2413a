"""The recorded GET requests that a replay never made. The study then had their data from elsewhere, or did without."""

from ledger.chain.store import Store
from ledger.state.entities import Call
from ledger.state.revision import Revision
from replay.receipt import excuse, unchecked
from seals.findings import Finding


def unrepeated(store: Store, revision: Revision, skipped: list[Call]) -> dict[str, int]:
    """Their URLs without the query, each with its first intent.

    It is enough that a request was made once. How many workers find a cache cold, and each fill it, is a race.
    """
    if not skipped:
        return {}
    left = set(skipped)
    offered = (call for call in revision.calls.values() if call.safe and not call.within and not call.superseded)
    repeated = {call.key for call in offered if call not in left}
    urls: dict[str, int] = {}
    for call in skipped:
        if call.key not in repeated and call.end is not None and not (call.lost or call.unseen):
            urls.setdefault(store.event(call.seq).body["url"].partition("?")[0], call.seq)
    return urls


def not_fetched(url: str, seq: int) -> Finding:
    why = "The run fetched this, and the replay didn't ask for it. If a cache now holds it, empty that cache."
    return unchecked(url, f"{why} {excuse(url)}", seq)
