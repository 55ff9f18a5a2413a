"""Workers as more taps of one session: which of them holds which cell, and fencing off one that lost its own."""

from collections import deque
from time import monotonic

import msgspec
from msgspec import Struct

from ledger.files.project import Project
from ledger.runner.cluster.channel import SILENCE_S, Up
from ledger.runner.cluster.dask_client import DaskClient, Ended
from ledger.runner.cluster.folder import Folder
from ledger.runner.desk import Ticket
from ledger.runner.session import Recording, Session
from ledger.state import records as r
from ledger.state.entities import Task
from ledger.tap.cluster.mirror import Listing
from ledger.wire.messages import Cluster, Message, Peer, Reply, record_of
from seals.errors import Unusable
from seals.findings import USAGE

NO_WORKERS_S = 300

UNGUARDED = (
    "The study makes a call or begins a task as it is imported, and each worker imports it. Put that code under"
    ' `if __name__ == "__main__":`.'
)


class _Farm(Struct, eq=False):
    """One `ledger.map`, whose process waits for the outcomes."""

    ticket: Ticket
    cells: range
    apart: bool
    function: bytes
    listing: Listing
    variables: dict[str, str]
    unsubmitted: deque[int]
    outcomes: dict[int, tuple[str, r.Tree, str | None]] = {}


class _Slot(Struct, eq=False):
    name: str
    worker: str
    heard: float
    peers: "dict[int, _Peer]" = {}
    cell: Task | None = None
    farm: _Farm | None = None
    """The last whose function it was sent."""
    staged: list[Message] = []
    """Its cell's prints and file changes, which count only once the cell is done."""
    fenced: bool = False


class _Peer(Struct, eq=False):
    dask: DaskClient
    slot: _Slot
    connection: int

    def send(self, reply: Reply) -> None:
        self.dask.send(self.slot.name, self.connection, reply)


class Remote:
    def __init__(
        self, session: Session, dask: DaskClient, project: Project, recording: Recording, echoed: set[int]
    ) -> None:
        self._session, self._desk, self._dask = session, session.desk, dask
        self._revision, self._journal = session.desk.revision, recording.journal
        self._folder = Folder(project.root, recording.journal.writer.path, recording.files)
        self._slots: dict[str, _Slot] = {}
        self._holders: dict[int | None, _Slot] = {}
        self._farms: dict[int, _Farm] = {}
        """By cell, until it is done."""
        self._workers = [each.record for each in self._revision.entries if isinstance(each.record, r.Worker)]
        self._held: list[tuple[Peer, Message]] = []
        self._waiting: list[_Farm] = []
        self._postponed: list[tuple[_Slot, Ticket]] = []
        self._echoed, self._packages = echoed, self._folder.packages_named()
        self._lacking: dict[str, list[str]] = {}
        """By worker, those of the packages that it can't import."""
        self._let_go: dict[int, float] = {}
        """When Dask took a cell for finished that wasn't done yet."""
        self._left_behind: set[str] = set()
        self._deserted: float | None = None
        dask.wake = lambda: self._desk.wake()
        self._importing = dask.warm_up()

    def intercept(self, peer: Peer, message: Message) -> bool:
        """For the study's own process, which gets no answer until every worker has imported the study."""
        if self._importing and self._desk.stopping is None:
            self._held.append((peer, message))
        elif message.kind == "cluster":
            self._farm(self._ticket(peer, message))
        else:
            return False
        return True

    def _ticket(self, peer: Peer, message: Message) -> Ticket:
        task = self._revision.tasks[message.task]
        return Ticket(peer, message.id, task, record_of(message), message.payload, message.ref, message.extra)

    def _farm(self, ticket: Ticket) -> None:
        size, concurrency, apart, function, packages, variables = ticket.extra
        for worker, lacking in self._lacking.items():
            if missing := ", ".join(name for name in packages if name in lacking):
                message = f"The cells import {missing}, which the worker {worker} lacks. Install it there."
                self._desk.stop("error", f"{message} No cell of this map was begun.", USAGE)
        cells = range(ticket.ref or 0, (ticket.ref or 0) + size)
        listing, variables = self._folder.listing(), self._dask.for_workers(variables)
        farm = _Farm(ticket, cells, apart, function, listing, variables, deque(cells))
        self._farms |= dict.fromkeys(cells, farm)
        self._waiting.append(farm)
        self._submit(farm, concurrency)

    def _submit(self, farm: _Farm, count: int) -> None:
        if self._desk.stopping is None:
            self._dask.submit([farm.unsubmitted.popleft() for _ in range(min(count, len(farm.unsubmitted)))])

    def advance(self) -> None:
        desk, inbox = self._desk, self._dask.inbox
        while inbox:
            item = inbox.popleft()
            self._ended(item) if isinstance(item, Ended) else self._arrived(item)
        claims, self._postponed = self._postponed, []
        for claim in claims:
            self._claim(*claim)
        if self._held and (not self._importing or desk.stopping):
            held, self._held = self._held, []
            for peer, message in held:
                self._session.receive(peer, message)
        if desk.stopping is None:
            self._watch_for_workers()
            self._submit_again()
        if desk.stopping or self._revision.freezing:  # Dask won't be running these again, so nobody else fences them
            for slot in self._slots.values():
                if monotonic() - slot.heard > SILENCE_S:
                    self._fence(slot)
        for farm in list(self._waiting):
            if desk.stopping is not None:
                desk.halt(farm.ticket, desk.stopping.message, "run")
            elif len(farm.outcomes) == len(farm.cells):
                desk.reply(farm.ticket, value=([farm.outcomes[cell] for cell in farm.cells], self._restarts_in(farm)))
            else:
                continue
            self._waiting.remove(farm)

    def _restarts_in(self, farm: _Farm) -> int:
        """The study's own process is silent until it has passed them all, and these it passes with the map."""
        entries = self._revision.entries if self._revision.restarts else ()
        tasks = [self._revision.tasks[entry.task] for entry in entries if isinstance(entry.record, r.Restart)]
        return sum(each.id is not None and each.id in farm.cells for task in tasks for each in task.lineage())

    def _watch_for_workers(self) -> None:
        if self._dask.workers or not self._waiting:
            self._deserted = None
        elif self._deserted is None:
            self._deserted = monotonic()
            self._desk.warn(f"The cluster has no workers left. Waiting up to {NO_WORKERS_S} s for one to join.")
        elif monotonic() - self._deserted > NO_WORKERS_S:
            self._desk.stop("cluster", "The cluster has no workers left. Start some.")

    def _submit_again(self) -> None:
        """A worker that Dask has given up can still take a cell from its successor, and then die with it."""
        for cell, since in list(self._let_go.items()):
            holder = self._holders.get(cell)
            if cell not in self._farms:
                del self._let_go[cell]
            elif monotonic() - max(since, holder.heard if holder else 0) > SILENCE_S:
                del self._let_go[cell]
                self._dask.submit([cell])

    def _ended(self, ended: Ended) -> None:
        if ended.problem is None and ended.cell is None:
            self._importing -= 1
        elif ended.problem is None:
            self._let_go[ended.cell or 0] = monotonic()
        elif ended.cell is None or ended.cell in self._farms:
            where = f" That was in the cell {self._revision.tasks[ended.cell].name}." if ended.cell else ""
            self._desk.stop("cluster", f"{ended.problem}{where}")
            for slot in self._slots.values():
                if ended.lost or (ended.cell and slot is self._holders.get(ended.cell)):
                    self._fence(slot)

    def _arrived(self, up: Up) -> None:
        if up.slot not in self._slots:
            self._slots[up.slot] = _Slot(up.slot, up.worker, 0)
            self._dask.open(up.slot)
        slot = self._slots[up.slot]
        slot.heard = monotonic()
        for connection, message in up.messages:
            peer = slot.peers.setdefault(connection, _Peer(self._dask, slot, connection))
            if message is None:
                self._session.disconnect(slot.peers.pop(connection))
                continue
            try:
                self._receive(slot, peer, message)
            except (Unusable, OSError, msgspec.MsgspecError, KeyError) as error:
                self._desk.stop("error", str(error), USAGE)
                self._refuse(peer, message, str(error))

    def _refuse(self, peer: _Peer, message: Message, why: str) -> None:
        if message.id:
            self._desk.replies.append((peer, Reply(message.id, "stop", value=(why, "run"))))

    def _receive(self, slot: _Slot, peer: _Peer, message: Message) -> None:
        record, task = record_of(message), self._revision.tasks[message.task]
        claiming = isinstance(record, Cluster) and record.verb == "claim"
        if slot.fenced and not claiming:
            if isinstance(record, r.Return):  # paid for, so it is recorded: as late
                self._session.handle(peer, message)
            else:
                self._refuse(peer, message, "Another worker has taken over this cell.")
        elif claiming:
            self._claim(slot, self._ticket(peer, message))
        elif task.id is not None and not any(each is slot.cell for each in task.lineage()):
            self._refuse(peer, message, "This worker doesn't hold that cell.")
        elif isinstance(record, r.Worker):
            if record not in self._workers:
                self._workers.append(record)
                self._journal.record(record)
            self._desk.reply(self._ticket(peer, message), value=(self._folder.listing(), self._packages))
        elif isinstance(record, r.Printed) or (isinstance(record, Cluster) and record.verb == "upload"):
            slot.staged.append(message)
        elif isinstance(record, Cluster) and record.verb == "fetch":
            self._desk.reply(self._ticket(peer, message), value=self._folder.fetch(record.path, message.ref or 0))
        elif isinstance(record, Cluster) and task.id is None:  # done with the import
            worker, self._lacking[worker] = message.extra
            self._desk.reply(self._ticket(peer, message))
        elif isinstance(record, Cluster):
            self._done(slot, peer, message)
        elif task.id is None and isinstance(record, r.Step) and getattr(record, "method", "") not in r.SAFE_METHODS:
            raise Unusable(UNGUARDED)
        else:
            self._session.handle(peer, message)

    def _claim(self, slot: _Slot, ticket: Ticket) -> None:
        cell, farm = ticket.task, self._farms.get(ticket.task.id or 0)
        # It was done before its worker could tell Dask, or Dask has given this worker up and the cell to another.
        if farm is None or slot.worker in self._dask.departed:
            self._desk.reply(ticket)
            return
        if cell.id in self._holders:
            self._fence(self._holders[cell.id])
        if self._attesting(cell):
            self._postponed.append((slot, ticket))
            return
        self._session.tasks.ended.difference_update(task.id for task in self._session.history.rewind(cell))
        self._holders[cell.id], slot.cell, slot.fenced, slot.staged = slot, cell, False, []
        new = None if slot.farm is farm else (farm.function, farm.listing, farm.variables)
        slot.farm = farm
        self._desk.reply(ticket, value=(cell.own_labels, cell.label_trees(), farm.apart, new))

    def _attesting(self, cell: Task) -> bool:
        """A lost worker's return is still being looked up. Its successor begins when that is settled."""
        polls = self._session.attestor.polls.values()
        return any(each is cell for poll in polls for each in poll.ticket.task.lineage())

    def _fence(self, slot: _Slot) -> None:
        if not slot.fenced:
            slot.fenced, slot.staged = True, []
            self._holders.pop(slot.cell.id if slot.cell else None, None)
            for peer in slot.peers.values():
                self._session.disconnect(peer)

    def _done(self, slot: _Slot, peer: _Peer, message: Message) -> None:
        cell, slot.cell = self._revision.tasks[message.task], None
        farm = self._farms.pop(cell.id or 0)
        del self._holders[cell.id]
        for staged in slot.staged:
            record = record_of(staged)
            if isinstance(record, r.Printed):
                if cell.id not in self._echoed:
                    self._desk.echo(record.text)
                self._session.handle(peer, staged)
            elif isinstance(record, Cluster) and self._folder.shares(record.path):
                self._folder.change(record.path, *staged.extra)
            elif isinstance(record, Cluster) and record.path not in self._left_behind:
                self._left_behind.add(record.path)
                self._desk.warn(f"A cell wrote {record.path}, which stays on its worker: such files aren't sealed.")
        slot.staged = []
        self._echoed.add(cell.id or 0)
        value = None
        if cell.status == "completed" and cell.result is not None:
            value = r.read(r.Result, self._desk.store.data(cell.result)).value
        farm.outcomes[cell.id or 0] = cell.status or "not_admitted", value, message.extra
        self._submit(farm, 1)
