"""The loop around the engine: it passes on what the taps say, and carries out the engine's effects."""

from collections.abc import Callable
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Protocol, assert_never

from msgspec import Struct

from ledger.activity import Activity
from ledger.chain.event import now, payload_of
from ledger.chain.store import Store
from ledger.credentials import Secrets
from ledger.engine import effects, inputs
from ledger.engine.machine import Engine, Live
from ledger.evidence.journal import Journal
from ledger.files.downloads import Downloads
from ledger.files.tracking import Files
from ledger.runner.differences import in_words
from ledger.runner.lookup import Function
from ledger.runner.lookups import Lookups
from ledger.state import records as r
from ledger.state.entities import Call
from ledger.state.metering import Meter
from ledger.state.reuse import Reusable
from ledger.state.revision import Revision
from ledger.state.tables import Illegal
from ledger.watch.access import Access
from ledger.wire import messages as m
from ledger.wire import replies
from ledger.wire.frames import Peer
from seals.errors import Unusable
from seals.findings import INCONCLUSIVE, Finding

if TYPE_CHECKING:
    from ledger.runner.programs.launches import Programs
    from ledger.runner.programs.live import LivePrograms

MAX_SLEEP_S = 0.5


class Host(Protocol):
    """What runs the study's processes."""

    @property
    def pid(self) -> int: ...

    @property
    def watched(self) -> bool: ...

    @property
    def folder(self) -> str: ...

    def shims(self, revision: Revision, store: Store) -> str:
        """The folder of the shims that the study's shells find on PATH."""

    def wake(self) -> None:
        """Ends the loop's wait, from any thread."""


class Cluster(Protocol):
    """A further source of input."""

    def intercept(self, peer: Peer, message: m.AnyMessage) -> bool:
        """True if it has dealt with a message from the study's own process."""

    def advance(self) -> None: ...


class Recording(Struct):
    """What the runner needs to go live."""

    journal: Journal
    files: Files
    secrets: Secrets
    functions: dict[str, Function]
    reusable: Reusable | None
    cluster: "Callable[[Session], Cluster] | None" = None


class Session:
    """One attempt at a revision. A replay has no `recording`."""

    def __init__(
        self,
        revision: Revision,
        store: Store,
        host: Host,
        warn: Callable[[str], None],
        recording: Recording | None = None,
    ) -> None:
        self.revision, self.store, self.host, self.warn, self._recording = revision, store, host, warn, recording
        live = None
        if recording is not None:
            live = Live(Meter(revision, store.data), recording.reusable, recording.cluster is not None)
        self.engine = Engine(revision, live)
        self.findings: list[Finding] = []
        self.seen: list[tuple[int | None, r.Record | m.Remark]] = []
        """What the study printed and tried in a replay, and all of its taps' remarks."""
        self.downloads = Downloads(Path.cwd(), store, revision)
        self.should_end = False
        self.programs: Programs | None = None
        """Set once the study starts a program."""
        self.last_replayed = 0
        """The seq of the latest ending that the study was sent from the record."""
        self.uncaptured: Callable[[Access], None] = lambda access: None
        self._remarked: set[tuple[str, str]] = set()
        self._numbers: dict[Peer, int] = {}
        self._peers: dict[int, Peer] = {}
        self._next_number = count(1).__next__
        self._sleep_s = MAX_SLEEP_S
        self._activity: Activity | None = None
        self._lookups = recording and Lookups(revision, store, recording.secrets, recording.functions, host.wake)
        self._cluster = recording.cluster(self) if recording and recording.cluster else None

    def receive(self, peer: Peer, message: m.AnyMessage) -> None:
        if self._cluster is None or not self._cluster.intercept(peer, message):
            self.handle(peer, message)

    def handle(self, peer: Peer, message: m.AnyMessage) -> None:
        if isinstance(message, m.Touch):
            self._touch(peer, message)
        elif isinstance(message, m.Learnt):
            if self._recording is not None:
                self._recording.secrets.learn(message.value, message.placeholder)
        elif isinstance(message, m.FetchDownload):
            block = self.downloads.block(message.url, message.download, message.offset)
            peer.send(replies.Ok(message.id) if block is None else replies.Chunk(message.id, block))
        elif isinstance(message, m.Remark):
            self._remark(message)
        elif isinstance(message, m.ForPrograms):
            self.follow_programs().handle(peer, message)
        elif not isinstance(message, m.ForCluster):
            if isinstance(message, m.Intent) and self.live_programs is not None:
                self.live_programs.requesting(message)
            if (number := self._numbers.get(peer)) is None:
                number = self._numbers[peer] = self._next_number()
                self._peers[number] = peer
            self.feed(inputs.Heard(number, message))

    @property
    def watched(self) -> bool:
        return self.host.watched

    @property
    def folder(self) -> str:
        return self.host.folder

    def follow_programs(self) -> "Programs":
        if self.programs is None:
            from ledger.runner.programs.launches import Programs

            given = self._recording
            live = None if given is None else (given.journal, given.files, given.secrets)
            self.programs = Programs(self, self.revision, self.store, live)
        return self.programs

    def shims(self) -> str:
        return self.host.shims(self.revision, self.store)

    @property
    def live_programs(self) -> "LivePrograms | None":
        return None if self.programs is None else self.programs.live

    def note(self, access: Access) -> None:
        """Records what the watch or a tap says about a file."""
        seen = self.live_programs.touching(access) if self.live_programs else access
        if seen is not None and self._recording is not None:
            self._recording.files.note(seen)

    def disconnect(self, peer: Peer) -> None:
        if self.live_programs is not None:
            self.live_programs.disconnect(peer)
        if (number := self._numbers.pop(peer, None)) is not None:
            del self._peers[number]
            self.feed(inputs.Disconnected(number))

    def stop(self, reason: str, message: str, exit_code: int = INCONCLUSIVE) -> None:
        """Admits no more requests. The calls in flight may end, and the revision stays open."""
        self.feed(inputs.StopRun(reason, message, exit_code))

    def exited(self, code: int | None) -> None:
        """`code` is None if the study had to be ended."""
        self.feed(inputs.Exited(code))

    def advance(self) -> float:
        """Does what is due. Returns how long the caller may wait for more input."""
        self._sleep_s = MAX_SLEEP_S
        if self._cluster is not None:
            self._cluster.advance()
        while self._lookups and self._lookups.answers:
            self.feed(self._lookups.answers.popleft())
        self.feed(_DRAINED)
        return self._sleep_s

    def feed(self, given: inputs.Input) -> None:
        answers = [answer for effect in self.engine.receive(given, now()) if (answer := self._carry_out(effect))]
        for answer in answers:  # only now, since the events that follow from them come after the others
            self._sleep_s = 0
            self.feed(answer)

    def _carry_out(self, effect: effects.Effect) -> inputs.Input | None:
        """Returns the answer, if the effect has one at once."""
        store, recording = self.store, self._recording
        match effect:
            case effects.Send():
                self._send(effect.peer, effect.reply)
            case effects.Append():
                if recording is not None:
                    recording.journal.append(effect.event)
            case effects.Commit():
                if recording is not None:
                    recording.journal.writer.commit()
            case effects.SendRecorded(reply=reply):
                self.last_replayed = max(self.last_replayed, effect.ending)
                reply.line, _, reply.payload = store.data(effect.ending).partition(b"\n")
                self._send(effect.peer, reply)
            case effects.WakeAt():
                self._sleep_s = min(self._sleep_s, max(0, effect.time - now()) / 1e6)
            case effects.Observed():
                self.seen.append((effect.task, effect.record))
            case effects.SendRecalled():
                self._send(effect.peer, replies.Recalled(effect.id, [self._recalled(each) for each in effect.actions]))
            case effects.LookUp():
                return self._lookups.start(effect) if self._lookups else None
            case effects.Sample():
                self._activity = self._activity or Activity(self.host.pid, descendants=True)
                self._activity.sample()
                return inputs.Sampled(self._activity.idle_s, self._activity.cpu_s)
            case effects.Found():
                self.findings.append(in_words(store, effect.difference))
            case effects.Warn():
                self.warn(effect.text)
            case effects.EndStudy():
                self.should_end = True
            case _:
                assert_never(effect)
        return None

    def _send(self, number: int, reply: replies.AnyReply) -> None:
        if (peer := self._peers.get(number)) is not None:
            peer.send(reply)

    def _recalled(self, action: Call) -> replies.RecalledAction:
        arguments, result = (payload_of(self.store.data(seq)) for seq in (action.seq, action.end or 0))
        return replies.RecalledAction(action.seq, self.revision.tasks[action.task].label_trees(), arguments, result)

    def _touch(self, peer: Peer, touch: m.Touch) -> None:
        if self._recording is None:
            return
        try:
            source = self._recording.files.load(touch.path) if touch.use == "load" else None
            if touch.use != "load" or touch.action:
                self.note(Access("read" if touch.use == "load" else touch.use, touch.path, owner=touch.action))
        except (Illegal, Unusable) as error:
            if self._recording.journal.writer.failed:
                raise
            self.handle(
                peer, m.GiveUp(task=touch.task, id=touch.id, waiting=touch.waiting, why="error", text=str(error))
            )
            return
        peer.send(replies.Ok(touch.id) if source is None else replies.Source(touch.id, source))

    def _remark(self, remark: m.Remark) -> None:
        if (remark.topic, remark.text) not in self._remarked:
            self._remarked.add((remark.topic, remark.text))
            self.seen.append((remark.task, remark))
            if remark.topic == "warning":
                self.warn(remark.text)


_DRAINED = inputs.Drained()
