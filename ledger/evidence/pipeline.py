"""Reading from a ledger how its revisions build on each other. `ledger.state.pipeline` has the rules."""

from ledger.chain.store import Store
from ledger.evidence.reading import Reader
from ledger.state import records as r
from ledger.state.entities import Entry
from ledger.state.pipeline import Footprint, Pipeline, recorded_origins
from ledger.state.revision import Revision

_KINDS = "('registration', 'start', 'snapshot', 'source', 'input', 'write', 'output', 'close', '_retirement')"


def read_pipeline(store: Store, before: int | None = None) -> Pipeline:
    """Of the revisions that were registered before the event `before`, or of all. It leaves out withheld ones.

    Only the events about files are read, so a revision's calls cost next to nothing.
    """
    revisions: dict[str, Revision] = {}
    retired = set()
    for event in store.select(f"kind IN {_KINDS}"):
        if event.data is None or (event.revision is None) != (event.kind == "_retirement"):
            continue
        if event.kind == "registration" and (before is None or event.seq < before):
            revision = revisions[event.revision or ""] = Revision(event.revision or "")
            revision.apply(event)
        elif event.revision is None:
            retired.add(r.read(r.Retirement, event.data).revision)
        elif event.revision in revisions:
            revision, record = revisions[event.revision], r.decode(event.kind, event.data)
            revision.entries.append(Entry(event.seq, None, event.ref, event.time, record))
            if isinstance(record, r.Start):
                revision.last_start = event.seq
            elif isinstance(record, r.Close):
                revision.close = record
    return Pipeline(map(Footprint.of, revisions.values()), retired)


def current_revisions(reader: Reader) -> list[str]:
    """Oldest first. The newest seal that states them is enough, and it is all that a public copy has."""
    stated = (each.predicate.current for each in reversed(reader.verdict().seals))
    current = next((each for each in stated if each is not None), None)
    if current is not None:
        return current
    if reader.verdict().withheld:  # of format 1, whose seals state nothing
        return [name for name, status in reader.verdict().statuses.items() if status != "open"][-1:]
    return read_pipeline(reader.store).current


def origins(reader: Reader, name: str | None = None) -> list[r.Origin]:
    """The files that a revision read and an earlier one wrote. None are known of a withheld revision."""
    revision = reader.revision(name)
    if revision.public or revision.name == "r1":
        return []
    if revision.rules >= 2 and (revision.stop or revision.close):
        return list(recorded_origins(revision).values())
    return read_pipeline(reader.store, revision.first_seq).origins(Footprint.of(revision))
