"""Targets for what crosses a socket: HTTP to and from a bare connection or the gateway, and a tap's messages."""

import asyncio
from contextlib import suppress
from types import SimpleNamespace
from urllib.parse import urlsplit

import h11
import msgspec

from ledger.runner.gateway.channel import Channel, as_bytes, end_to_end
from ledger.runner.gateway.limits import BadRequest, read_body
from ledger.runner.gateway.upstream import route_to
from ledger.tap.http import conversation
from ledger.tap.round_trip import drive
from ledger.wire import frames, gateway, messages, replies
from ledger.wire.headers import as_text

_PREFIX = "http://127.0.0.1:1/sealtrail"
_REQUESTS = [
    b"GET /sealtrail/https/a.test/v1/models?x=1 HTTP/1.1\r\nHost: a.test\r\nConnection: close\r\n\r\n",
    b"POST /v1/chat HTTP/1.1\r\nHost: a\r\nContent-Length: 2\r\nExpect: 100-continue\r\n\r\n{}GET / HTTP/1.0\r\n\r\n",
    b"PUT http://a/b HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\n\r\n2;x\r\nab\r\n0\r\nEnd: 1\r\n\r\n",
    b"GET /sealtrail/http/%5B::1%5D:80/ HTTP/1.1\r\nHost: a\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n\r\n",
]
_REPLIES = [
    b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\nConnection: close\r\n\r\n{}",
    b"HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 429 Slow\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nab\r\n0\r\n\r\n",
    b"HTTP/1.0 200\r\nLink: a\r\n b\r\n\r\nuntil the end",
    b"HTTP/1.1 101 Switching\r\nUpgrade: websocket\r\n\r\n",
]


def in_pieces(data):
    """Where the network might cut it."""
    size = sum(data) % 13 + 1
    return [data[at : at + size] for at in range(0, len(data), size)]


def bare_request(data):
    """No byte that a client writes is lost or changed, however it is cut."""
    for pieces in ([data], in_pieces(data)):
        requests, given = conversation.Requests(), b""
        for piece in pieces:
            given += piece
            if not requests.feed(piece):
                break
        assert b"".join(each.raw for each in requests.whole) + requests.held == given


def bare_reply(data):
    """A reply is read to its end, or stops short. How it is cut makes no difference to one that is whole."""
    requests = conversation.Requests()
    requests.feed(_REQUESTS[0])

    async def nothing(*_):
        pass

    async def exchange(pieces):
        async def read():
            return next(pieces, b"")

        upstream = SimpleNamespace(blocking=True, spent=False, prepare=nothing, write=nothing, read=read)
        transport, body = conversation._Transport(None, upstream, requests.whole[0]), b""
        with suppress(EOFError):
            head = await transport.send()
            while chunk := await transport.read():
                body += chunk
            return head, body

    whole, cut = drive(exchange(iter([data]))), drive(exchange(iter(in_pieces(data))))
    assert None in (whole, cut) or whole == cut


def gateway_request(data):
    """A request is refused, or can be passed on. As a base URL, the data comes back from the gateway's address."""

    async def serve():
        reader = asyncio.StreamReader()
        reader.feed_data(data)
        reader.feed_eof()
        channel = Channel(h11.SERVER, reader, SimpleNamespace(is_closing=lambda: True))
        with suppress(h11.RemoteProtocolError, BadRequest):
            if isinstance(request := await channel.receive(), h11.Request):
                assert len(await read_body(channel, request)) <= len(data)
                headers = as_bytes([("Host", "a"), *end_to_end(as_text(request.headers), "host")])
                h11.Request(method=request.method, target=request.target, headers=headers)
                with suppress(ValueError):
                    url = urlsplit(gateway.real(_PREFIX, f"http://127.0.0.1:1{request.target.decode('latin-1')}"))
                    assert 0 < route_to(url, {"https_proxy": "proxy.test", "no_proxy": "a.test"}).port < 1 << 16

    asyncio.run(serve())
    if "%5" not in (url := data.decode("latin-1")) and "sealtrail" not in url:
        assert gateway.real(_PREFIX, gateway.through(_PREFIX, url)) == url


def message(data):
    """A frame comes through whole however it is cut, and is refused or else means the same when it is sent on."""
    framed, splitter = (len(data).to_bytes(4) + data) * 2, frames.Frames()
    assert [bytes(each) for piece in in_pieces(framed) for each in splitter.feed(piece)] == [data, data]
    for decode in (frames.message_decoder(), frames.reply_decoder()):
        try:
            decoded = decode(data)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
            continue
        assert frames.frame(decode(frames.frame(decoded)[4:])) == frames.frame(decoded)


def _message_seeds():
    items = [
        messages.Intent(line=b"{}", payload=b"body", credentials={"authorization": "a"}, id=1, task=2),
        messages.Schedule(line=b"{}", cells=[{"n": 1.5}, [None, "a"]]),
        messages.Ending(call=3, kind="return", line=b"{}", payload=b"reply"),
        messages.Touch(path="a/b", use="read", action=0),
        messages.Learnt(value="a", placeholder="b"),
        replies.Refused(1, "no", "call"),
        replies.Chunk(2, b"data", 0o644),
    ]
    return [frames.frame(item)[4:] for item in items]


TARGETS = {
    "bare_request": (bare_request, lambda: _REQUESTS),
    "bare_reply": (bare_reply, lambda: _REPLIES),
    "gateway_request": (gateway_request, lambda: [*_REQUESTS, b"https://me:word@[::1]:8/v1?a=b#c"]),
    "message": (message, _message_seeds),
}
