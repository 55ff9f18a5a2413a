"""What a test's ledger says about files."""

from ledger.chain.store import Store
from ledger.state.revision import Revision
from ledger.state.workspace import Workspace


def workspace(project, name="r1"):
    revision = Revision(name)
    with Store(project / "study.ledger") as store:
        for event in store.select("revision = ?", name):
            revision.apply(event)
    return Workspace(revision)
