"""Reading a program's request within the gateway's limits, and refusing one."""

import asyncio
import json
from contextlib import suppress

import h11

from ledger.runner.gateway.channel import MAX_HEAD_BYTES, Channel

MAX_REQUEST_BYTES = 128 << 20
_LINGER_S = 1


class BadRequest(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


async def read_body(channel: Channel, request: h11.Request) -> bytes:
    if len(request.target) + sum(len(name) + len(value) for name, value in request.headers) > MAX_HEAD_BYTES:
        raise BadRequest(431, f"A request's URL and headers may have {MAX_HEAD_BYTES >> 10} KiB.")
    too_large = BadRequest(413, f"A request's body may have {MAX_REQUEST_BYTES >> 20} MiB.")
    if any(name == b"content-length" and int(value) > MAX_REQUEST_BYTES for name, value in request.headers):
        raise too_large
    if channel.http.they_are_waiting_for_100_continue:
        channel.send(h11.InformationalResponse(status_code=100, headers=[]))
    pieces, size = [], 0
    while isinstance(event := await channel.receive(), h11.Data):
        pieces.append(event.data)
        if (size := size + len(event.data)) > MAX_REQUEST_BYTES:
            raise too_large
    return b"".join(pieces)


def send_error(channel: Channel, status: int, message: str, *more: tuple[str, str]) -> None:
    """In the shape that OpenAI's and Anthropic's clients both show, and with a status that none of them retries."""
    body = json.dumps({"type": "error", "error": {"type": "sealtrail_refusal", "message": f"sealtrail: {message}"}})
    headers = [("Content-Type", "application/json"), ("Content-Length", str(len(body))), ("X-Should-Retry", "false")]
    channel.send(h11.Response(status_code=status, headers=[*headers, *more]))
    channel.send(h11.Data(body.encode()), h11.EndOfMessage())


async def turn_away(channel: Channel, status: int, message: str) -> None:
    """Reads on for a moment, since closing with bytes unread would reset the connection and lose the message."""
    with suppress(OSError, h11.LocalProtocolError):
        send_error(channel, status, message, ("Connection", "close"))
        channel.flush()
        channel.writer.write_eof()
        async with asyncio.timeout(_LINGER_S):
            while await channel.reader.read(1 << 16):
                pass
