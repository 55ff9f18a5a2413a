"""Clients on bare sockets. Each prints the replies that it read, and how they ended."""

import asyncio
import contextlib
import json
import select
import socket
import ssl
import sys
from concurrent.futures import ThreadPoolExecutor

import h11

PLAIN, SECURE, PROXY = map(int, sys.argv[1:])
HOST = "127.0.0.1"
TLS = ssl.create_default_context(cafile="certificate.crt")


def request(text, *headers):
    body = json.dumps({"model": "m", "messages": [{"role": "user", "content": text}]}).encode()
    lines = ["POST /v1/chat/completions HTTP/1.1", "Host: test", f"Content-Length: {len(body)}", *headers]
    return "\r\n".join([*lines, "Authorization: Bearer sk-bare-7d1e9c44b0a2f635", "", ""]).encode(), body


class Reply:
    def __init__(self):
        self.parser, self.parts = h11.Connection(h11.CLIENT), []
        self.parser.send(h11.Request(method="POST", target="/", headers=[("host", "test")]))

    def ends_with(self, data):
        self.parser.receive_data(data)
        while (event := self.parser.next_event()) is not h11.NEED_DATA:
            if isinstance(event, h11.EndOfMessage):
                return True
            self.parts.append(bytes(event.data).decode() if isinstance(event, h11.Data) else f"{event.status_code} ")
        return False

    def __str__(self):
        return "".join(self.parts)


def ask(sock, text, until=None):
    assert not select.select([sock], [], [], 0)[0] or isinstance(sock, ssl.SSLSocket), "an idle connection is readable"
    for part in request(text):
        sock.sendall(part)
    reply = Reply()
    try:
        while not reply.ends_with(sock.recv(4096)) and not (until and until in str(reply)):
            pass
    except (OSError, h11.RemoteProtocolError) as error:
        return f"{reply} then {type(error).__name__}"
    return str(reply)


def plain():
    return socket.create_connection((HOST, PLAIN))


def wrapped_after():
    return TLS.wrap_socket(socket.create_connection((HOST, SECURE)), server_hostname=HOST)


def wrapped_before():
    sock = TLS.wrap_socket(socket.socket(), server_hostname=HOST)
    sock.connect((HOST, SECURE))
    return sock


def tunnelled():
    sock = socket.create_connection((HOST, PROXY))
    sock.sendall(f"CONNECT {HOST}:{SECURE} HTTP/1.1\r\nHost: {HOST}\r\n\r\n".encode())
    assert b" 200 " in sock.recv(4096)
    return TLS.wrap_socket(sock, server_hostname=HOST)


for connect in (plain, wrapped_after, wrapped_before, tunnelled):
    with connect() as sock:
        print(connect.__name__, [ask(sock, text) for text in ("one", "stream", "two")])
    with connect() as sock:
        print(ask(sock, "endless", until="first"))
    with connect() as sock, sock.makefile("rb") as file:
        sock.sendall(b"".join(request("to the end", "Connection: close")))
        print(file.read().rpartition(b"\r\n\r\n")[2])

with plain() as sock:
    sock.sendall(b"".join(request("selected")))
    print(bool(select.select([sock], [], [], 30)[0]), sock.recv(12))
with plain() as sock:
    print(ask(sock, "cut"))
with plain() as sock:
    sock.settimeout(0.3)
    print(ask(sock, "silent"))
try:
    ssl.create_default_context().wrap_socket(socket.create_connection((HOST, SECURE)), server_hostname=HOST)
except ssl.SSLError as error:
    print(type(error).__name__)

idle = []


def pooled(number):
    try:
        sock = idle.pop()
    except IndexError:
        sock = plain()
    reply = ask(sock, f"item {number}")
    idle.append(sock)
    return reply


with ThreadPoolExecutor(3) as pool:
    print(list(pool.map(pooled, range(6))))


async def converse(port, tls, texts, until=None, seconds=30):
    reader, writer = await asyncio.open_connection(HOST, port, ssl=tls)
    replies = []
    for text in texts:
        writer.writelines(request(text))
        await writer.drain()
        replies.append(reply := Reply())
        try:
            while not reply.ends_with(await asyncio.wait_for(reader.read(4096), seconds)):
                if until and until in str(reply):
                    break
        except (OSError, h11.RemoteProtocolError) as error:
            replies.append(type(error).__name__)
    writer.transport.abort() if until or tls else writer.close()
    with contextlib.suppress(OSError):
        await writer.wait_closed()
    return list(map(str, replies))


async def main():
    for port, tls in ((PLAIN, None), (SECURE, TLS)):
        print(await asyncio.gather(*(converse(port, tls, [f"a{n}", "stream", f"b{n}"]) for n in range(3))))
        print(await converse(port, tls, ["endless"], until="first"))
    print(await converse(PLAIN, None, ["cut again"]))
    print(await converse(PLAIN, None, ["silent again"], seconds=0.3))
    try:
        await converse(SECURE, True, ["never"])
    except ssl.SSLError as error:
        print(type(error).__name__)


asyncio.run(main())
