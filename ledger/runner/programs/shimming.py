"""Which shims a revision's shells get."""

from ledger.chain.event import payload_of
from ledger.chain.store import Store
from ledger.state import records as r
from ledger.state.revision import Revision
from ledger.values import loads
from ledger.wire import shims
from ledger.wire.programs import ACTION, Outcome


def make_shims(revision: Revision, store: Store, folder: str, path: str) -> str:
    """Returns their folder. A recorded program gets one even where it isn't installed."""
    names = set()
    for entry in revision.entries.of(r.Program):
        if isinstance(entry.record, r.Program) and entry.record.role != "rerun":  # noqa: SIM102
            if Outcome.decode(payload_of(store.data(entry.seq)) or b"{}").error is None:  # it was installed then
                names.add(entry.record.command.partition(" ")[0])
    for call in revision.calls.unusual():
        if call.action == ACTION and isinstance(arguments := loads(payload_of(store.data(call.seq))), dict):
            names.update(map(str, arguments.get("command", [])[:1]))
    return shims.make(folder, path, revision.protocol.programs.record, names)
