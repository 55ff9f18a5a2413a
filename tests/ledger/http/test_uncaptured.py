"""Traffic that no adapter records is never passed over in silence. A connection that carries nothing is fine."""

import base64
import hashlib
import importlib.util

import pytest

from tests.support.project import codes
from tests.support.provider import refusing_socket


def port_of(provider):
    return int(provider.origin.rpartition(":")[2])


def messages(receipt):
    return " ".join(finding["message"] for finding in receipt["findings"])


def upgrade(request, reply):
    if "sec-websocket-key" not in request.headers:
        return reply.send({})
    key = request.headers["sec-websocket-key"] + "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"
    accept = base64.b64encode(hashlib.sha1(key.encode()).digest()).decode()
    reply._head(101, {"upgrade": "websocket", "connection": "upgrade", "sec-websocket-accept": accept})
    reply.wfile.write(b"\x81\x02hi")


CONNECTIONS = {
    "socket": """
        import socket
        with socket.create_connection(("127.0.0.1", PORT)) as sock:
            sock.sendall(b"GET / HTTP/1.0\\r\\nUpgrade: other\\r\\n\\r\\n")
            assert sock.recv(4) == b"HTTP"
        """,
    "descriptor": """
        import os, socket
        with socket.create_connection(("127.0.0.1", PORT)) as sock:
            os.write(sock.fileno(), b"GET / HTTP/1.0\\r\\n\\r\\n")
            assert os.read(sock.fileno(), 4) == b"HTTP"
        """,
    "asyncio": """
        import asyncio
        async def main():
            reader, writer = await asyncio.open_connection("127.0.0.1", PORT)
            writer.write(b"get / HTTP/1.0\\r\\n\\r\\n")
            assert await reader.readexactly(4) == b"HTTP"
        asyncio.run(main())
        """,
    "websocket on a pooled connection": """
        import asyncio, aiohttp
        async def main():
            async with aiohttp.ClientSession(f"http://127.0.0.1:{PORT}") as session:
                await (await session.get("/")).read()
                assert await (await session.ws_connect("/")).receive_str() == "hi"
        asyncio.run(main())
        """,
}


@pytest.mark.parametrize("kind", CONNECTIONS)
def test_a_connection_that_carries_something_is_uncaptured_and_a_replay_names_it(kind, project, provider):
    provider.handler, address = upgrade, f"127.0.0.1:{port_of(provider)}"
    project.study(CONNECTIONS[kind], start=f"import ledger\nledger.fact('a', 1)\nPORT = {port_of(provider)}")
    assert address in project.run(code=None).stderr
    assert [event.body["address"] for event in project.events("uncaptured")] == [address]
    assert project.events("close")[0].body["exit_code"] == 0
    arrived = len(provider.requests)
    receipt = project.replay(code=1)
    assert "outgoing_connection" in codes(receipt)
    assert address in messages(receipt)
    assert len(provider.requests) == arrived


WAITS = """
    import asyncio, socket, time

    def by_error(port):
        try:
            socket.create_connection(("localhost", port), timeout=5).close()
            return "up"
        except OSError as error:
            return repr(error)

    def by_code(port):
        with socket.socket() as sock:
            return sock.connect_ex(("127.0.0.1", port))

    async def on_a_loop(port):
        try:
            _, writer = await asyncio.open_connection("127.0.0.1", port)
        except OSError as error:
            return repr(error)
        writer.close()
        await writer.wait_closed()
        return "up"

    for moment in ("before", "after"):
        print(by_error(PORT), by_code(PORT), asyncio.run(on_a_loop(PORT)))
        ask("start the server")
"""


def test_a_wait_for_a_port_is_replayed_with_its_outcomes_and_is_no_finding(project, provider):
    with refusing_socket() as server:
        provider.handler = lambda request, reply: (server.listen(), reply.chat("started"))
        project.study(WAITS.replace("PORT", str(server.getsockname()[1])))
        before, after = project.run().stdout.splitlines()
    assert (before.count("ConnectionRefusedError"), after) == (2, "up 0 up")
    assert not project.events("uncaptured")
    assert project.replay()["findings"] == []


def test_a_wait_for_a_named_host_needs_no_resolver_in_a_replay(project, provider):
    project.study(
        f"""
        import _socket, socket
        real, answers = _socket.getaddrinfo, [("127.0.0.1", {port_of(provider)})]
        _socket.getaddrinfo = lambda host, port, *more: real(*answers.pop(), *more)  # stands in for the resolver
        socket.create_connection(("gpu-node.test", 8000)).close()
        ledger.fact("up", True)
        """,
        start="import ledger",
    )
    project.run()
    project.edit("answers.pop()", "[].pop()")
    assert project.replay("--allow-changed-sources")["findings"] == []


def test_the_studys_own_listener_is_no_finding_even_if_it_starts_late(project):
    with refusing_socket() as free:
        port = free.getsockname()[1]
    project.study(
        f"""
        import socket, threading, time
        refused = threading.Event()
        def serve():
            refused.wait()
            with socket.create_server(("127.0.0.1", {port})) as server, server.accept()[0] as peer:
                peer.sendall(peer.recv(5).upper())
        threading.Thread(target=serve).start()
        while True:
            try:
                sock = socket.create_connection(("127.0.0.1", {port}))
                break
            except OSError:
                refused.set()
                time.sleep(0.05)
        sock.sendall(b"hello")
        ledger.fact("echo", sock.recv(5))
        """,
        start="import ledger",
    )
    project.run()
    assert not project.events("uncaptured")
    assert project.replay()["findings"] == []


def test_curl_and_wget_are_actions_and_never_start_in_a_replay(project, tmp_path):
    for name in ("curl", "wget"):
        (tmp_path / name).write_text("#!/bin/sh\ndate +%N\n")
        (tmp_path / name).chmod(0o755)
    project.study(
        f"""
        import contextlib, os, subprocess

        @ledger.action
        def fetch():
            return subprocess.check_output(["{tmp_path}/curl", "http://127.0.0.1:1/in-an-action"])

        fetch()
        subprocess.run(["echo", "curl", "is only a word here"])
        for launch in (
            lambda: subprocess.run(["{tmp_path}/curl", "-s", "http://127.0.0.1:1/"]),
            lambda: os.system("cd . && {tmp_path}/wget -i urls.txt"),
        ):
            with contextlib.suppress(OSError):
                launch()
                print("started")
        """,
        start="import ledger",
    )
    project.env["SEALTRAIL_WATCH"] = "off"  # so they are known by their names
    project.run()
    receipt = project.replay()
    assert receipt["accepted_replays_inert"] == 3 and len(receipt["programs"]["recorded"]) == 3


def test_grpc_gets_a_warning_and_its_channels_are_uncaptured(project, provider):
    if importlib.util.find_spec("grpc") is None:
        project.write("grpc.py", "def insecure_channel(target): pass")
    project.study(
        f"ledger.fact('a', 1)\ngrpc.insecure_channel('127.0.0.1:{port_of(provider)}')", "import grpc, ledger\n"
    )
    assert "imports grpc" in project.run(code=None).stderr
    assert f"{port_of(provider)} (with gRPC)" in messages(project.replay(code=1))


def test_a_download_that_only_a_cold_cache_makes_is_not_sent_and_is_named(project, provider, tmp_path):
    (cache := tmp_path / "vocabulary.bin").write_text("warm")
    project.study(
        f"""
        import requests
        if not os.path.exists({str(cache)!r}):
            requests.get("{provider.origin}/encodings/vocabulary.bin")
        ask("hello")
        """
    )
    project.run()
    cache.unlink()
    receipt = project.replay(code=1)
    assert codes(receipt) == ["request_extra"]
    assert f"GET {provider.origin}/encodings/vocabulary.bin was never recorded" in messages(receipt)
    assert len(provider.requests) == 1
