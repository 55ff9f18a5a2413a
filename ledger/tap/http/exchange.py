"""One HTTP attempt, live or recorded. An adapter only translates between this and its library's objects."""

import re
from collections import deque
from collections.abc import Awaitable, Callable, Iterable
from typing import Protocol, TypeVar

import msgspec
from msgspec import Struct

from ledger.chain.event import MAX_BODY_BYTES
from ledger.credentials import PLACEHOLDER, prompts, signing_in
from ledger.credentials.fresh import fresh_fields
from ledger.credentials.http import may_ask_a_model
from ledger.exceptions import Stopped
from ledger.providers.encoding import ends_stream, finishes_choice, promises_usage
from ledger.state import records as r
from ledger.tap import errors, sockets
from ledger.tap.ambient import variables
from ledger.tap.http.bodies import rewritten
from ledger.tap.http.receiving import Changed, Received, Rereading
from ledger.tap.http.sign_in import SignIn
from ledger.tap.http.unread import Readers
from ledger.tap.position import MUTED, Position, RunningTask, at
from ledger.tap.recorder import Recorder
from ledger.tap.round_trip import Answer, RoundTrip, is_cancellation
from ledger.tap.stopwatch import PROVIDER
from ledger.text import storable
from ledger.wire import messages as m
from ledger.wire.replies import Chunk, Refused
from ledger.wire.trust import TRUST_KEY, Trust

T = TypeVar("T")
_STREAM_TYPES = re.compile("event-stream|ndjson|jsonl")
_TAIL_BYTES = 256
_PLACEHOLDER_SENT = (
    "A request was sent with a placeholder for its credential, which came from a recorded reply or result, where"
    " none is stored. If it is refused, get that credential outside the study and pass it in a variable."
)
_WHICH_SECRET = (
    "A recorded reply repeats one of several credentials in its prompt, and the ledger doesn't say which. If they are"
    " data, give their variables names that aren't a secret's, and run again with --new."
)
_DOWNLOAD_CHANGED = "The server no longer gives the large download that was recorded."

unfinished: set["Exchange"] = set()
"""Live replies that the study has neither read to their end nor closed."""


class Head(Struct):
    status: int
    reason: str
    version: str
    headers: list[tuple[str, str]]

    def header(self, name: str) -> str:
        """The value of a header, or "". `name` must be in lower case."""
        return next((value for each, value in self.headers if each.lower() == name), "")


class Transport(Protocol):
    """The real client, for one attempt. A blocking one's coroutines never suspend."""

    blocking: bool
    resumable: bool
    """Whether a body can still be read after a read of it was cancelled."""

    async def send(self) -> Head: ...

    async def read(self) -> bytes:
        """The next bytes of the body as soon as there are any, with its content coding; b"" at its end."""

    async def close(self) -> None: ...

    def trust(self) -> Trust:
        """The certificates that the client accepts for this request."""

    def unsent(self, error: BaseException) -> bool:
        """Does this error from `send` prove that no byte of the request left?"""

    def connection_error(self, message: str) -> Exception:
        """What the client raises for a connection that was dropped."""


class Exchange:
    """One HTTP request and its reply. After `open`, `live` says whether the request was really sent.

    The gateway sets `reads_ahead`: it asks for more of a reply before it knows whether its program wants any.
    """

    def __init__(
        self, recorder: Recorder, position: Position, transport: Transport, *, reads_ahead: bool = False
    ) -> None:
        self._reads_ahead = reads_ahead
        self._call = RoundTrip(recorder, position, PROVIDER, blocking=transport.blocking)
        self._transport = transport
        self.readers = Readers(blocking=transport.blocking)
        self.live = False
        self._head: Head | None = None
        self._received = Received()
        self._tail = b""
        """The end of a stream's last chunk."""
        self._rereading: Rereading | None = None
        self._ready: deque[bytes] = deque()
        self._error: BaseException | None = None
        self._ended = False
        self._left: int | None = None
        self._is_stream = self._usage_follows = self._hold = self._asks_model = self._is_download = False
        self._recorded: r.Ending | None = None
        self._parked = self._interrupted = self._waiting = False

    @property
    def ended(self) -> bool:
        """Whether the reply's ending is in the ledger, though some of its chunks may be unread."""
        return self._ended

    async def open(self, method: str, url: str, headers: Iterable[tuple[str, str]], body: bytes) -> Head:
        """Sends the request, or takes its reply from the record, and returns the reply's head.

        If no response came, this raises the client library's own error, in a replay too.
        """
        recorder, position = self._call.recorder, self._call.position
        if recorder.config.gateway and url.startswith(f"{recorder.config.gateway}/"):  # which records it
            return await self._unrecorded()
        secrets, sent_to = recorder.secrets, url
        url, kept, credentials = secrets.request(sockets.stable_url(url), headers)
        credential = secrets.name_of(credentials) if credentials else None
        self._asks_model = may_ask_a_model(url, body)
        subject = signing_in.subject(sent_to, kept, body) if recorder.config.rules >= 2 else None
        if subject is not None:
            signing_in.learn_request(secrets, sent_to, body)
            variables.before_request(url, b"", credential)
            return await self._sign_in(SignIn(recorder, method, url, subject))
        if not self._asks_model:
            body = secrets.request_body(kept.get("content-type", ""), body)
        variables.before_request(url, body, credential)
        intent = r.Intent(
            lane=position.lane,
            born=position.born,
            within=position.within,
            method=method,
            url=storable(url),
            headers=kept,
            credential=credential,
            fresh=fresh_fields(url, body, asks_model=self._asks_model) if recorder.config.rules >= 2 else [],
        )
        for_lookups = self._for_lookups(credentials) if recorder.config.attested else None
        reply = await self._call.begin(intent, body, for_lookups, unfinished)
        if isinstance(reply, Refused):
            raise self._transport.connection_error(reply.message)
        if isinstance(reply, Answer):
            if reply.ending.download is not None:
                await self._reread(intent.url, reply.ending.status, reply.ending.download)
            return await self._open_recorded(reply.ending, reply.payload, parked=reply.cancelled)
        self.live = True
        if any(PLACEHOLDER in text for text in (sent_to, *credentials.values())):
            recorder.remark("warning", _PLACEHOLDER_SENT)
        try:
            head = self._head = await self._live(self._transport.send)
        except BaseException as error:
            await self._fail(error, unsent=self._transport.unsent(error))
            raise
        if head.status == 101:  # the connection goes on in another protocol
            sockets.uncaptured(url.split("/")[2])
        self._expect(method, head)
        self._usage_follows = self._is_stream and promises_usage(url, body)
        unfinished.add(self)
        self._hold = reply.hold
        if self._hold or self._left == 0:
            await self._receive_as_owner(to_the_end=True)
        return head

    def _for_lookups(self, credentials: dict[str, str]) -> dict[str, str]:
        """What the runner needs to ask the same server about this call."""
        return {**credentials, TRUST_KEY: msgspec.json.encode(self._transport.trust()).decode()}

    async def _sign_in(self, sign_in: SignIn) -> Head:
        """A token exchange is no call of the study's. Only its outline is kept."""
        if self._call.recorder.config.replay:
            if (recorded := sign_in.stand_in()) is None:
                raise self._transport.connection_error("This sign-in got no reply when it was recorded.")
            return await self._open_recorded(*recorded, parked=False)
        try:
            head = await self._unrecorded()
        except Exception:
            sign_in.note(None)
            raise
        sign_in.note(head.status, head.header("content-type"), head.header("content-encoding"), b"".join(self._ready))
        return head

    async def _unrecorded(self) -> Head:
        """Sends the request with no intent, and reads its reply whole."""
        self.live = self._ended = True
        head = await self._live(self._transport.send)
        while chunk := await self._live(self._transport.read):
            self._ready.append(chunk)
        return head

    def _expect(self, method: str, head: Head) -> None:
        for name, value in head.headers:
            name = name.lower()
            if name == "content-length" and value.isdecimal():
                self._left = int(value)
            elif name == "content-type":
                self._is_stream = _STREAM_TYPES.search(value) is not None
        if method == "HEAD" or head.status in (204, 304):
            self._left = 0
        self._is_download = method == "GET"

    async def _live(self, operation: Callable[[], Awaitable[T]]) -> T:
        self._call.timing(1)
        self._waiting = True
        try:
            with at(MUTED):
                return await operation()
        finally:
            self._waiting = False
            self._call.timing(-1)

    async def read(self) -> bytes:
        """The next chunk, or b"" at the end. The study never sees a reply's end before that is on disk."""
        if self.live:
            await self._receive_as_owner(to_the_end=False)
        if self._ready:
            return self._ready.popleft()
        try:
            if self._rereading is not None and (block := await self._rereading.read()):
                return block
        except Changed:
            self._call.leave_record(_DOWNLOAD_CHANGED)
        if self._error is not None:
            raise self._error
        if self._recorded is not None:
            closed = isinstance(self._recorded, r.Return) and self._recorded.closed
            if self._parked or (closed and self._reads_ahead):
                await self._call.await_cancellation(self._recorded)
            if closed:
                self._call.leave_record("The study reads more of this reply than it did when recorded.")
        return b""

    async def _receive_as_owner(self, *, to_the_end: bool) -> None:
        await self.readers.own_begins()
        try:
            if not self._ready and not self._ended:
                await self._receive(to_the_end=to_the_end)
        finally:
            self.readers.own_ends()

    async def receive_the_rest(self) -> None:
        if not self._ended:
            await self._receive(to_the_end=True)

    async def _receive(self, *, to_the_end: bool) -> None:
        received, complete, self._interrupted = self._received, False, False
        try:
            while chunk := await self._live(self._transport.read):
                tail, self._tail = self._tail, chunk[-_TAIL_BYTES:] if self._is_stream else b""
                received.add(chunk)
                self._ready.append(chunk)
                if self._left is not None:
                    self._left -= len(chunk)
                if self._is_download:
                    received.expect_download(received.size + (self._left or 0))
                elif received.size + (self._left or 0) > MAX_BODY_BYTES:
                    self._refuse_size()
                complete = complete or self._left == 0 or (self._is_stream and ends_stream(tail + chunk))
                # Many studies stop reading at the finish reason, and the usage comes just after it.
                to_the_end = to_the_end or (self._usage_follows and finishes_choice(tail + chunk))
                if not (to_the_end or complete):
                    return
        except BaseException as error:
            if self._transport.resumable and is_cancellation(error) and not (complete or to_the_end):
                self._interrupted = True
            elif not complete:
                if not self._ended:
                    await self._fail(error)
            elif isinstance(error, Exception):  # the reply is whole, and only its connection ended badly
                await self._end(r.Return(error=errors.capture(error)))
            else:
                self._end_at_once(r.Return())
                self._call.unseen()
            if not isinstance(error, Exception):
                raise
            self._error = error
        else:
            await self._end(r.Return())

    def _refuse_size(self) -> None:
        self._received = Received()
        self._ready.clear()
        self._end_at_once(r.Failure(withheld=True))
        text = f"A reply is larger than {MAX_BODY_BYTES >> 20} MB, the most that an event holds. Ask for it in parts."
        self._call.recorder.give_up("error", text, self._call.position)

    async def _fail(self, error: BaseException, *, unsent: bool = False) -> None:
        if self._ended:
            return
        failure = self._call.failure(error, unsent=unsent)
        if self._hold:  # part of a reply is no more attested than all of it
            failure.withheld = True
            self._ready.clear()
        if failure.cancelled:
            self._end_at_once(failure)
        else:
            await self._end(failure)

    async def _end(self, ending: r.Ending) -> None:
        try:
            await self._call.end(ending, self._finish(ending))
        except Stopped as stop:
            self._ready.clear()
            self._error = stop
            if self._head is not None:
                await self._live(self._transport.close)
            raise

    def _end_at_once(self, ending: r.Ending) -> None:
        self._call.end_at_once(ending, self._finish(ending))

    def _finish(self, ending: r.Ending) -> bytes:
        """Fills in the reply as it may be stored, and returns its body."""
        self._ended = True
        unfinished.discard(self)
        head, secrets = self._head, self._call.recorder.secrets
        if head is None:
            return b""
        received, self._received = self._received, Received()
        ending.status, ending.reason, ending.version = head.status, storable(head.reason), head.version
        ending.headers = [(name, storable(value)) for name, value in secrets.response_headers(head.headers)]
        body, ending.download = received.body(), received.download()
        stored = rewritten(ending, body, lambda content: secrets.reply(content, by_model=self._asks_model), self._left)
        ending.chunks = received.chunks if len(received.chunks) > 1 and len(stored) == len(body) else []
        return stored

    async def close(self) -> None:
        """Closes the reply. If the study stopped reading early, the part received so far is recorded as the return."""
        if self.live:
            await self.readers.own_begins()
            try:
                await self._live(self._transport.close)
                if not self._ended:
                    await self._end(r.Return(closed=True))
            finally:
                self.readers.own_ends()

    def drop(self) -> None:
        """Like `close`, but doesn't wait for the runner. For finalizers, exit, and libraries that close a connection
        themselves.
        """
        if self.live and not self._ended:
            self._end_at_once(r.Failure(cancelled=True) if self._interrupted else r.Return(closed=True))
            self._error = self._transport.connection_error("This reply was closed, or its task has ended.")

    def lose(self) -> None:
        """The program that made this call has crashed, so nobody knows how much of the reply it had."""
        if self.live and not self._ended:
            self._end_at_once(r.Failure(lost=True))

    def idle_in(self, task: RunningTask) -> bool:
        return self._call.position.task is task and not self._waiting

    async def _reread(self, url: str, status: int | None, download: r.Download) -> None:
        """Takes a download that the ledger doesn't hold from a file that does. Failing that, a resume fetches it."""

        async def from_a_file(offset: int) -> bytes:
            reply = await self._call.ask(m.FetchDownload(url=url, download=download, offset=offset))
            return reply.data if isinstance(reply, Chunk) else b""

        if await from_a_file(0):
            self._rereading = Rereading(download, from_a_file)
        elif self._call.recorder.config.replay:
            self._call.recorder.give_up("error", f"No file holds the download {url}.", self._call.position)
        else:
            self.live = self._ended = True
            if (await self._live(self._transport.send)).status != status:
                self._call.leave_record(_DOWNLOAD_CHANGED)
            self._rereading = Rereading(download, lambda _: self._live(self._transport.read))

    async def _open_recorded(self, ending: r.Ending, body: bytes, *, parked: bool) -> Head:
        self._ended, self._recorded, self._parked = True, ending, parked
        if ending.error is not None and not parked:
            self._error = errors.rebuild(ending.error)
        elif isinstance(ending, r.Failure) and not parked:
            self._error = self._transport.connection_error("The call was cut off, and then abandoned.")
        if ending.status is None:
            raise self._error or await self._call.await_cancellation(ending)
        if self._call.recorder.secrets.known.can_restore or self._call.prompt_secrets:
            size, body = len(body), rewritten(ending, body, self._restore)
            ending.chunks = ending.chunks if len(body) == size else []
        at_byte = 0
        for size in ending.chunks or ([len(body)] if body else []):
            self._ready.append(body[at_byte : at_byte + size])
            at_byte += size
        if isinstance(ending, r.Failure) and ending.withheld:
            self._ready.clear()
        elif parked and isinstance(ending, r.Return) and self._ready:
            self._ready.pop()
        return Head(ending.status, ending.reason, ending.version, ending.headers)

    def _restore(self, content: bytes) -> bytes:
        """A recorded reply with the credentials that the study has put back."""
        recorder, prompted = self._call.recorder, self._call.prompt_secrets
        content = recorder.secrets.known.restore(content)
        if len(prompted) == 1:
            return prompts.restore(prompted[0], content)
        if prompted and prompts.restore(b"", content) != content:
            recorder.give_up("error", _WHICH_SECRET, self._call.position)
        return content


def drop_unfinished(task: RunningTask | None = None) -> None:
    """Ends the replies that the study left unread, at exit or as a task ends.

    A reply that another thread is still waiting for is left alone. It outlives its task, and is recorded as late.
    """
    for exchange in list(unfinished):
        if task is None or exchange.idle_in(task):
            exchange.drop()
