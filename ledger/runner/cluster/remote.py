"""Workers as more taps of one session: which of them holds which cell, and fencing off one that lost its own."""

from collections import deque
from collections.abc import Callable
from time import monotonic

import msgspec
from msgspec import Struct

from ledger.engine.inputs import Rewind
from ledger.files.project import Project
from ledger.runner.cluster.channel import SILENCE_S, Up
from ledger.runner.cluster.dask_client import DaskClient, Ended
from ledger.runner.cluster.folder import Folder
from ledger.runner.session import Recording, Session
from ledger.state import records as r
from ledger.state.entities import Task
from ledger.wire import messages as m
from ledger.wire import replies
from ledger.wire.frames import Peer
from seals.errors import Unusable
from seals.findings import USAGE

NO_WORKERS_S = 300

UNGUARDED = (
    "The study makes a call or begins a task as it is imported, and each worker imports it. Put that code under"
    ' `if __name__ == "__main__":`.'
)


class _Farm(Struct, eq=False):
    """One `ledger.map`, whose process waits for the outcomes."""

    peer: Peer
    asked: m.FarmOut
    cells: range
    job: replies.Job
    unsubmitted: deque[int]
    outcomes: dict[int, replies.CellOutcome] = {}


class _WorkerProcess(Struct, eq=False):
    name: str
    worker: str
    heard: float
    peers: "dict[int, _Peer]" = {}
    cell: Task | None = None
    farm: _Farm | None = None
    """The last whose function it was sent."""
    staged: list[m.Note | m.Upload] = []
    """Its cell's prints and file changes, which count only once the cell is done."""
    fenced: bool = False


class _Peer(Struct, eq=False):
    dask: DaskClient
    process: _WorkerProcess
    connection: int

    def send(self, reply: replies.AnyReply) -> None:
        self.dask.send(self.process.name, self.connection, reply)


class Remote:
    def __init__(
        self,
        session: Session,
        dask: DaskClient,
        project: Project,
        recording: Recording,
        echo: Callable[[str], None],
        echoed: set[int],
    ) -> None:
        self._session, self._engine, self._dask, self._echo = session, session.engine, dask, echo
        self._revision, self._journal = session.revision, recording.journal
        self._folder = Folder(project.root, recording.journal.writer.path, recording.files)
        self._processes: dict[str, _WorkerProcess] = {}
        self._holders: dict[int | None, _WorkerProcess] = {}
        self._farms: dict[int, _Farm] = {}
        """By cell, until it is done."""
        self._workers = list(self._revision.entries.records(r.Worker))
        self._held: list[tuple[Peer, m.AnyMessage]] = []
        self._waiting: list[_Farm] = []
        self._postponed: list[tuple[_WorkerProcess, _Peer, m.Claim]] = []
        self._echoed, self._packages = echoed, self._folder.packages_named()
        self._lacking: dict[str, list[str]] = {}
        """By worker, those of the packages that it can't import."""
        self._let_go: dict[int, float] = {}
        """When Dask took a cell for finished that wasn't done yet."""
        self._left_behind: set[str] = set()
        self._deserted: float | None = None
        self._importing = dask.warm_up()

    def intercept(self, peer: Peer, message: m.AnyMessage) -> bool:
        """For the study's own process, which gets no answer until every worker has imported the study."""
        if self._importing and self._engine.stopping is None:
            self._held.append((peer, message))
        elif isinstance(message, m.FarmOut):
            self._farm(peer, message)
        else:
            return False
        return True

    def _farm(self, peer: Peer, asked: m.FarmOut) -> None:
        for worker, lacking in self._lacking.items():
            if missing := ", ".join(name for name in asked.packages if name in lacking):
                message = f"The cells import {missing}, which the worker {worker} lacks. Install it there."
                self._session.stop("error", f"{message} No cell of this map was begun.", USAGE)
        cells = range(asked.first, asked.first + asked.size)
        job = replies.Job(asked.function, self._folder.listing(), self._dask.for_workers(asked.variables))
        farm = _Farm(peer, asked, cells, job, deque(cells))
        self._farms |= dict.fromkeys(cells, farm)
        self._waiting.append(farm)
        self._submit(farm, asked.concurrency)

    def _submit(self, farm: _Farm, count: int) -> None:
        if self._engine.stopping is None:
            self._dask.submit([farm.unsubmitted.popleft() for _ in range(min(count, len(farm.unsubmitted)))])

    def advance(self) -> None:
        engine, inbox = self._engine, self._dask.inbox
        while inbox:
            item = inbox.popleft()
            self._ended(item) if isinstance(item, Ended) else self._arrived(item)
        claims, self._postponed = self._postponed, []
        for claim in claims:
            self._claim(*claim)
        if self._held and (not self._importing or engine.stopping):
            held, self._held = self._held, []
            for peer, message in held:
                self._session.receive(peer, message)
        if engine.stopping is None:
            self._watch_for_workers()
            self._submit_again()
        if engine.stopping or self._revision.freezing:  # Dask won't be running these again, so nobody else fences them
            for process in self._processes.values():
                if monotonic() - process.heard > SILENCE_S:
                    self._fence(process)
        for farm in list(self._waiting):
            if engine.stopping is not None:
                asked = farm.asked
                self._session.handle(farm.peer, m.AwaitStop(task=asked.task, id=asked.id, waiting=asked.waiting))
            elif len(farm.outcomes) == len(farm.cells):
                outcomes = [farm.outcomes[cell] for cell in farm.cells]
                farm.peer.send(replies.CellOutcomes(farm.asked.id, outcomes, self._restarts_in(farm)))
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
            self._session.warn(f"The cluster has no workers left. Waiting up to {NO_WORKERS_S} s for one to join.")
        elif monotonic() - self._deserted > NO_WORKERS_S:
            self._session.stop("cluster", "The cluster has no workers left. Start some.")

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
            self._session.stop("cluster", f"{ended.problem}{where}")
            for process in self._processes.values():
                if ended.lost or (ended.cell and process is self._holders.get(ended.cell)):
                    self._fence(process)

    def _arrived(self, up: Up) -> None:
        if up.process not in self._processes:
            self._processes[up.process] = _WorkerProcess(up.process, up.worker, 0)
            self._dask.open(up.process)
        process = self._processes[up.process]
        process.heard = monotonic()
        for connection, message in up.messages:
            peer = process.peers.setdefault(connection, _Peer(self._dask, process, connection))
            if message is None:
                self._session.disconnect(process.peers.pop(connection))
                continue
            try:
                self._receive(process, peer, message)
            except (Unusable, OSError, msgspec.MsgspecError, KeyError) as error:
                self._session.stop("error", str(error), USAGE)
                self._refuse(peer, message, str(error))

    def _refuse(self, peer: _Peer, message: m.AnyMessage, why: str) -> None:
        if message.id:
            peer.send(replies.Refused(message.id, why, "run"))

    def _receive(self, process: _WorkerProcess, peer: _Peer, message: m.AnyMessage) -> None:
        task = self._revision.tasks[message.task]
        if isinstance(message, m.Claim):
            self._claim(process, peer, message)
        elif process.fenced:
            if isinstance(message, m.Ending) and message.kind == "return":  # paid for, so it is recorded: as late
                self._session.handle(peer, message)
            else:
                self._refuse(peer, message, "Another worker has taken over this cell.")
        elif task.id is not None and not any(each is process.cell for each in task.lineage()):
            self._refuse(peer, message, "This worker doesn't hold that cell.")
        elif isinstance(message, m.Hello):
            if message.worker not in self._workers:
                self._workers.append(message.worker)
                self._journal.record(message.worker)
            peer.send(replies.Welcome(message.id, self._folder.listing(), self._packages))
        elif isinstance(message, m.Upload) or (isinstance(message, m.Note) and message.kind == "print"):
            process.staged.append(message)
        elif isinstance(message, m.Fetch):
            chunk = self._folder.fetch(message.path, message.offset)
            peer.send(replies.Chunk(message.id, *chunk) if chunk else replies.Ok(message.id))
        elif isinstance(message, m.Imported):
            self._lacking[message.worker] = message.lacking
            peer.send(replies.Ok(message.id))
        elif isinstance(message, m.CellDone):
            self._done(process, peer, message)
        elif task.id is None and _is_work(message):
            raise Unusable(UNGUARDED)
        else:
            self._session.handle(peer, message)

    def _claim(self, process: _WorkerProcess, peer: _Peer, claim: m.Claim) -> None:
        cell, farm = self._revision.tasks[claim.task], self._farms.get(claim.task or 0)
        # It was done before its worker could tell Dask, or Dask has given this worker up and the cell to another.
        if farm is None or process.worker in self._dask.departed:
            peer.send(replies.Ok(claim.id))
            return
        if cell.id in self._holders:
            self._fence(self._holders[cell.id])
        if self._engine.is_attesting(cell):  # a lost worker's return has to be settled first
            self._postponed.append((process, peer, claim))
            return
        self._session.feed(Rewind(claim.task or 0))
        self._holders[cell.id], process.cell, process.fenced, process.staged = process, cell, False, []
        job, process.farm = None if process.farm is farm else farm.job, farm
        peer.send(replies.Claimed(claim.id, cell.own_labels, cell.label_trees(), farm.asked.apart, job))

    def _fence(self, process: _WorkerProcess) -> None:
        if not process.fenced:
            process.fenced, process.staged = True, []
            self._holders.pop(process.cell.id if process.cell else None, None)
            for peer in process.peers.values():
                self._session.disconnect(peer)

    def _done(self, process: _WorkerProcess, peer: _Peer, message: m.CellDone) -> None:
        cell, process.cell = self._revision.tasks[message.task], None
        farm = self._farms.pop(cell.id or 0)
        del self._holders[cell.id]
        for staged in process.staged:
            if isinstance(staged, m.Note):
                if cell.id not in self._echoed:
                    self._echo(r.read(r.Printed, staged.line).text)
                self._session.handle(peer, staged)
            elif self._folder.shares(staged.path):
                self._folder.change(staged.path, staged.change, staged.data)
            elif staged.path not in self._left_behind:
                self._left_behind.add(staged.path)
                self._session.warn(f"A cell wrote {staged.path}, which stays on its worker: such files aren't sealed.")
        process.staged = []
        self._echoed.add(cell.id or 0)
        value = None
        if cell.status == "completed" and cell.result is not None:
            value = r.read(r.Result, self._session.store.data(cell.result)).value
        farm.outcomes[cell.id or 0] = replies.CellOutcome(cell.status or "not_admitted", value, message.error)
        self._submit(farm, 1)


def _is_work(message: m.AnyMessage) -> bool:
    """Is it a step, other than a request that costs nothing?"""
    if isinstance(message, m.Intent):
        return r.read(r.Intent, message.line).method not in r.SAFE_METHODS
    return isinstance(message, m.Statement | m.Begin | m.Schedule | m.Recall)
