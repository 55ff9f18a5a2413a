"""Answering programs: each request becomes an `Exchange`, exactly as it would in a tap."""

import asyncio
import os
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar
from urllib.parse import SplitResult, urljoin, urlsplit
from weakref import WeakValueDictionary

import h11
import msgspec

from ledger.exceptions import Stopped
from ledger.runner.gateway.callers import Caller, Callers
from ledger.runner.gateway.channel import Channel, Headers, as_bytes, end_to_end
from ledger.runner.gateway.limits import BadRequest, read_body, send_error, turn_away
from ledger.runner.gateway.turns import Turns
from ledger.runner.gateway.upstream import Attempt, Pool, Refused, route_to
from ledger.state import records as r
from ledger.tap.http.exchange import Exchange, Head
from ledger.tap.position import ROOT, Position, Spec, from_spec
from ledger.tap.recorder import Recorder
from ledger.text import storable
from ledger.wire import gateway as addresses
from ledger.wire.ending import FAILED, STOPPING
from ledger.wire.headers import as_text

CRASH_S = 0.25
"""How long a call whose program has ended waits to see whether the whole study ends with it."""
T = TypeVar("T")


class _Reader(asyncio.StreamReader):
    """Says at once when the program hangs up, which is how it cancels a call."""

    on_end: Callable[[], object] | None = None

    def feed_eof(self) -> None:
        super().feed_eof()
        self._tell()

    def set_exception(self, exc: Exception) -> None:
        super().set_exception(exc)
        self._tell()

    def _tell(self) -> None:
        on_end, self.on_end = self.on_end, None
        if on_end is not None:
            on_end()


class Server:
    def __init__(self, recorder: Recorder, folder: str, study_pid: int) -> None:
        self._recorder, self._prefix = recorder, recorder.config.gateway or ""
        self._folder = folder
        self._callers = Callers(folder, study_pid, replay=recorder.config.replay)
        self._pool = Pool(replay=recorder.config.replay)
        self._parents: dict[str | None, Position] = {None: Position(ROOT)}
        self._unrecorded = {name: value for name, value in os.environ.items() if addresses.is_base_url(name)}
        self._turns: WeakValueDictionary[int, Turns] = WeakValueDictionary()
        self._calls: set[asyncio.Task[None]] = set()
        self._orphans: set[asyncio.Task[None]] = set()

    def protocol(self) -> asyncio.Protocol:
        reader = _Reader()
        return asyncio.StreamReaderProtocol(reader, lambda _, writer: self._serve(reader, writer))

    async def finish(self) -> None:
        """The study has ended, so it has given up whatever it was still waiting for."""
        for call in self._calls:
            call.cancel()
        await asyncio.gather(*self._calls, return_exceptions=True)

    async def _serve(self, reader: _Reader, writer: asyncio.StreamWriter) -> None:
        channel, theirs = Channel(h11.SERVER, reader, writer), writer.get_extra_info("peername")
        caller = self._callers.identify(theirs, writer.get_extra_info("sockname")) if theirs else None
        try:
            if caller is None:
                raise BadRequest(403, "Only the processes of the study that is being recorded may use this address.")
            self._meet(caller)
            while isinstance(request := await channel.receive(), h11.Request):
                await self._request(channel, reader, caller, request)
                if not channel.next_cycle():
                    break
        except h11.RemoteProtocolError as error:
            await turn_away(channel, error.error_status_hint, "This is no HTTP/1.1 request that can be recorded.")
        except BadRequest as error:
            await turn_away(channel, error.status, str(error))
        except (OSError, h11.LocalProtocolError):
            pass  # the connection ends as the provider's did, or the program is gone
        finally:
            channel.close()

    def _meet(self, caller: Caller) -> None:
        """Learns the credentials that the study gave this program, since its prompts may hold them."""
        secrets = self._recorder.secrets
        addresses.unroute(self._prefix, caller.environment)
        for name, value in caller.environment.items():
            if os.environ.get(name) != value and not name.startswith("SEALTRAIL_"):
                secrets.variable(name, value)

    async def _request(self, channel: Channel, reader: _Reader, caller: Caller, request: h11.Request) -> None:
        headers, method = as_text(request.headers), request.method.decode()
        url = self._real_url(request.target.decode("latin-1"))
        try:
            route = route_to(url, caller.environment)
        except ValueError as error:
            raise BadRequest(400, f"The base URL is no valid address: {error}.") from None
        body = await read_body(channel, request)
        passed_on = end_to_end(headers, "host", "content-length", "expect", "proxy-authorization")
        if upgrade := next((value for name, value in request.headers if name == b"upgrade" and value != b"h2c"), None):
            passed_on += [("Connection", "Upgrade"), ("Upgrade", upgrade.decode("latin-1"))]
            await self._tunnel(channel, caller, url, Attempt(self._pool, route, method, url, passed_on, body))
            return
        self._record_base_url(url.geturl())
        if self._orphans:  # the study goes on without them, and this may be a retry of one
            for orphan in self._orphans:
                orphan.cancel()
            await asyncio.gather(*self._orphans, return_exceptions=True)
        attempt = Attempt(self._pool, route, method, url, passed_on, body)
        exchange = Exchange(self._recorder, self._position(caller), attempt, reads_ahead=True)
        turns = self._turns.setdefault(caller.pid, Turns(caller, replay=self._recorder.config.replay))
        call = asyncio.create_task(
            self._call(channel, exchange, attempt, turns, (method, url.geturl(), passed_on, body))
        )
        self._calls.add(call)
        reader.on_end = lambda: self._hung_up(caller, call, exchange)
        try:
            await call
        except asyncio.CancelledError:
            raise ConnectionResetError from None
        finally:
            reader.on_end = None
            self._calls.discard(call)
            self._orphans.discard(call)

    def _real_url(self, target: str) -> SplitResult:
        asked = f"http://{urlsplit(self._prefix).netloc}{target}"
        if not asked.startswith((f"{self._prefix}/http/", f"{self._prefix}/https/")):
            raise BadRequest(404, "This program dropped the path of its base URL, which the gateway needs.")
        try:
            return urlsplit(addresses.real(self._prefix, asked))
        except ValueError as error:
            raise BadRequest(400, f"The base URL is no valid address: {error}.") from None

    def _record_base_url(self, url: str) -> None:
        """A replay has to set the variable again, and no tap has seen the program read it."""
        for name, value in list(self._unrecorded.items()):
            if value.rpartition("@")[2].partition("?")[0].rstrip("/").lower() in f"{url.lower()}/":
                del self._unrecorded[name]
                stored = storable(self._recorder.secrets.variable(name, value))
                self._recorder.note(r.Variable(name=storable(name), value=stored))

    def _position(self, caller: Caller) -> Position:
        """Each call is like a thread of the program's: nothing says in which order the program makes them."""
        if caller.position not in self._parents:
            try:
                spec, _ = msgspec.json.decode(caller.position or "", type=tuple[Spec, object])
            except ValueError:
                return self._position(Caller(0, "", {}))
            self._parents[caller.position] = from_spec(spec)
        parent = self._parents[caller.position]
        return parent.child("t", "gateway", parent.born)

    def _hung_up(self, caller: Caller, call: "asyncio.Task[None]", exchange: Exchange) -> None:
        """Hanging up cancels a call, unless the program was ended with the whole study. That shows a moment later."""

        def decide() -> None:
            if os.path.exists(f"{self._folder}/{STOPPING}"):  # the run waits for the reply, and a resume gets it
                self._orphans.discard(call)
                return
            if os.path.exists(f"{self._folder}/{FAILED}"):
                exchange.lose()
            call.cancel()

        self._orphans.add(call)
        if not caller.has_ended():
            call.cancel()
        elif caller.position is None:
            asyncio.get_running_loop().call_later(CRASH_S, decide)
        else:  # the Python process that started it may be about to end the call's task
            decide()

    async def _call(
        self,
        channel: Channel,
        exchange: Exchange,
        attempt: Attempt,
        turns: Turns,
        request: tuple[str, str, Headers, bytes],
    ) -> None:
        began, has_turn = turns.handed_over, False

        async def in_turn(part: T) -> T:
            """What comes once the reply has ended waits for its turn."""
            nonlocal has_turn
            if exchange.ended and not has_turn:
                has_turn = True
                await turns.take(began)
            return part

        try:
            head = await in_turn(await exchange.open(*request))
            channel.send(self._response(head, request[1]))
            while chunk := await in_turn(await exchange.read()):
                channel.send(h11.Data(chunk))
                with suppress(OSError):  # a hang-up has its own way of ending the call
                    await channel.writer.drain()
            channel.send(h11.EndOfMessage())
            channel.flush()
        except (Stopped, Refused) as refusal:
            if channel.http.our_state is not h11.SEND_RESPONSE:
                raise ConnectionResetError from None
            send_error(channel, 400, str(refusal))
        except (asyncio.CancelledError, h11.LocalProtocolError):
            with suppress(Stopped):
                await exchange.close()
            raise
        finally:
            attempt.abort()
            if attempt.setup_error:
                self._recorder.remark("warning", _cannot_connect(request[1], attempt.setup_error))

    def _response(self, head: Head, url: str) -> h11.Response:
        """A redirect comes back to the gateway, so that the request which follows it is recorded too."""
        headers = end_to_end(head.headers, *("content-length",) * bool(head.header("transfer-encoding")))
        if 300 <= head.status < 400:
            headers = [
                (name, addresses.through(self._prefix, urljoin(url, value)) if name.lower() == "location" else value)
                for name, value in headers
            ]
        reason = head.reason.encode("latin-1", "replace")
        return h11.Response(status_code=head.status, reason=reason, headers=as_bytes(headers))

    async def _tunnel(self, channel: Channel, caller: Caller, url: SplitResult, attempt: Attempt) -> None:
        """A WebSocket or the like is passed on unrecorded, unless that would get round a rule of the run."""
        recorder = self._recorder
        address = storable(f"{url.hostname}:{url.port or (443 if url.scheme == 'https' else 80)}")
        recorder.note(r.Uncaptured(address=address, program=storable(caller.program)), self._position(caller).task.id)
        if recorder.config.replay or recorder.config.restricted:
            raise BadRequest(400, "A WebSocket can't be recorded, so no replay, [budget] or [[attest]] allows one.")
        try:
            head = await attempt.send()
            if head.status == 101 and (other := attempt.channel) is not None:
                channel.send(h11.InformationalResponse(status_code=101, headers=as_bytes(head.headers)))
                await asyncio.gather(channel.copy_to(other), other.copy_to(channel), return_exceptions=True)
                return
            channel.send(self._response(head, url.geturl()))
            while chunk := await attempt.read():
                channel.send(h11.Data(chunk))
            channel.send(h11.EndOfMessage())
        finally:
            attempt.abort()


def _cannot_connect(url: str, error: str) -> str:
    return (
        f"The gateway can't connect to {urlsplit(url).netloc}: {error}. It trusts the system's certificates and those"
        " that SSL_CERT_FILE, CURL_CA_BUNDLE or NODE_EXTRA_CA_CERTS name, and it follows HTTPS_PROXY."
    )
