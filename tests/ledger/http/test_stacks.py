"""One study of every kind of request on each stack: under plain Python, recorded, and replayed."""

import gzip
import json
import socket
import struct
import threading
import zlib
from collections import Counter
from types import SimpleNamespace

import pytest

from tests.ledger.http.rig import SOME_HEAVY, STACKS, Proxy, certify, project_for
from tests.support.provider import Provider, refusing_socket

LARGE = bytes(range(256)) * 4096
UNSENT = {"refused", "untrusted", "handshake-stalled", "proxy-down", "proxy-down-plain", "proxy-denies"}
AMBIGUOUS = {"hung-up", "reset", "garbage", "cut", "cut-stream", "tunnelled-hung-up", "stalled", "stalled-body"}


def name_of(path):
    return path.rpartition("/")[2]


class Server:
    def __init__(self):
        self.acknowledged, self.ports = threading.Semaphore(0), {}

    def __call__(self, request, reply):
        name = name_of(request.path)
        self.ports[name] = reply.client_address[1]
        getattr(self, name.removeprefix("tunnelled-").replace("-", "_"), self.plain)(request, reply)

    def plain(self, request, reply):
        reply.send({"to": request.method, "é": name_of(request.path)})

    def empty(self, request, reply):
        reply.send(b"", 204)

    def head(self, request, reply):
        reply._head(200, {"content-type": "text/plain", "content-length": 50})
        reply.close_connection = False

    def limited(self, request, reply):
        reply.send({"error": "slow down"}, 429)

    def gzip(self, request, reply):
        reply.send(gzip.compress(b"squeezed"), headers={"content-encoding": "gzip"})

    def large(self, request, reply):
        reply.send(LARGE)

    def until_close(self, request, reply):
        reply._head(200, {"content-type": "text/plain", "connection": "close"})
        reply.wfile.write(b"to the end")

    def see_other(self, request, reply):
        reply.send(b"moved", 303, {"location": "/seen"})

    def temporary(self, request, reply):
        reply.send(b"", 307, {"location": "/resent"})

    def acknowledge(self, request, reply):
        self.acknowledged.release()
        reply.send({})

    def streamed(self, request, reply):
        reply.begin()
        reply.chunk(b"data: first\n\n")
        reply.chunk(b"data: second\n\n" if self.acknowledged.acquire(timeout=10) else b"data: held back\n\n")
        reply.end()

    def streamed_gzip(self, request, reply):
        reply.begin(headers={"content-type": "text/plain", "content-encoding": "gzip"})
        squeezed = gzip.compress(LARGE)
        for piece in (squeezed[:5], squeezed[5:900], squeezed[900:]):
            reply.chunk(piece)
        reply.end()

    def stalled(self, request, reply):
        reply.rfile.read(1)  # until the client hangs up

    def stopped(self, request, reply):
        reply.begin()
        reply.chunk(b"data: first\n\n")
        self.stalled(request, reply)

    dropped = stalled_body = stopped

    def hung_up(self, request, reply):
        pass

    def reset(self, request, reply):
        reply.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        reply.rfile.close()
        reply.connection.close()

    def garbage(self, request, reply):
        reply.wfile.write(b"no status line\r\n\r\n")

    def cut(self, request, reply):
        reply._head(200, {"content-type": "application/json", "content-length": 50})
        reply.wfile.write(b'{"half":')

    def cut_stream(self, request, reply):
        reply.begin()
        reply.chunk(b"data: first\n\n")


def lines_of(done):
    return dict(line.split(" ", 1) for line in done.stdout.splitlines())


@pytest.fixture(scope="module", params=STACKS)
def study(request, tmp_path_factory):
    folder, server = tmp_path_factory.mktemp("stack"), Server()
    tls, certificate = certify(folder)
    project = project_for(folder, "matrix.py", certificate)
    project.write("upload.txt", "a file's\ncontent")
    with (
        Provider(server) as plain,
        Provider(server, tls) as secure,
        Proxy(plain, secure) as proxy,
        Proxy() as denying,
        refusing_socket() as closed,
        socket.create_server(("127.0.0.1", 0)) as silent,
    ):
        addresses = {"plain": plain.origin, "tls": secure.origin, "proxy": proxy.url, "denying": denying.url}
        addresses["closed"] = f"http://127.0.0.1:{closed.getsockname()[1]}"
        addresses["silent"] = f"https://127.0.0.1:{silent.getsockname()[1]}"
        project.write("addresses.json", json.dumps(addresses))

        def observe(*command):
            plain.requests, secure.requests, proxy.lines, server.ports = [], [], [], {}
            done = project.command(*command, code=None)
            arrived = plain.requests + secure.requests
            return SimpleNamespace(done=done, arrived=arrived, proxied=proxy.lines, ports=server.ports)

        bare = observe("python", "study.py", request.param)
        live = observe("ledger", "run", "study.py", request.param)
        replayed = observe("replay", "--json")
    assert (bare.done.returncode, live.done.returncode) == (0, 0), bare.done.stderr + live.done.stderr
    intents = {event.seq: event for event in project.events("intent")}
    endings = project.events("return") + project.events("failure")
    calls = {name_of(intents[each.ref].body["url"]): (intents[each.ref], each) for each in endings}
    assert len(calls) == len(intents)
    return SimpleNamespace(stack=request.param, project=project, bare=bare, live=live, replayed=replayed, calls=calls)


def test_the_script_sees_what_it_sees_under_plain_python(study):
    seen = lines_of(study.live.done)
    assert seen == lines_of(study.bare.done)
    assert seen["gzip"] == "(200, b'squeezed')"
    assert seen["large"] == seen["streamed-gzip"] == f"(200, {zlib.crc32(LARGE)})"


def test_a_replay_sees_the_same_and_sends_nothing(study):
    receipt = json.loads(study.replayed.done.stdout)
    assert (receipt["ok"], receipt["findings"]) == (True, [])
    assert "".join(event.body["text"] for event in study.project.events("print")) == study.live.done.stdout
    assert (study.replayed.arrived, study.replayed.proxied) == ([], [])


def test_a_chunk_arrives_while_the_stream_is_open(study):
    assert "data: second" in lines_of(study.live.done)["streamed"]


def test_each_attempt_and_redirect_is_one_call_and_arrives_once(study):
    arrived = Counter(name_of(request.path) for request in study.live.arrived)
    assert arrived == Counter(name_of(request.path) for request in study.bare.arrived)
    assert arrived == Counter(study.calls.keys() - UNSENT)
    assert ("seen" in arrived) == (study.stack != "http.client")
    assert not study.project.events("uncaptured")


def test_only_a_request_of_which_no_byte_left_is_unsent(study):
    failures = {name: ending.body for name, (_, ending) in study.calls.items() if ending.kind == "failure"}
    assert {name for name, body in failures.items() if body.get("unsent")} == UNSENT
    assert failures.keys() - UNSENT == AMBIGUOUS


def test_uploads_are_stored_and_framed_as_they_were_sent(study):
    def framing(run):
        names = ("content-length", "transfer-encoding")
        return [(each.path, *map(each.headers.get, names)) for each in run.arrived]

    assert framing(study.live) == framing(study.bare)
    sent = {name_of(request.path): request.body for request in study.live.arrived}
    assert {name: study.calls[name][0].payload for name in sent} == sent
    assert (sent["file"], sent["generator"]) == (b"a file's\ncontent", b"one two")
    assert b"a form's file" in sent["form"]


def test_connections_and_tunnels_are_reused(study):
    assert study.live.proxied == study.bare.proxied
    assert any(line.startswith("CONNECT") for line in study.live.proxied)
    for first, second in (("plain", "again"), ("gzip", "large"), ("tunnelled", "tunnelled-again")):
        assert (study.live.ports[first] == study.live.ports[second]) == (study.stack != "urllib")


def test_a_reply_that_is_closed_early_or_dropped_is_recorded(study):
    stopped, dropped = study.calls["stopped"][1], study.calls["dropped"][1]
    assert (stopped.body["closed"], stopped.payload) == (True, b"data: first\n\n")
    assert (dropped.body["closed"], dropped.body["status"]) == (True, 200)
    # aiohttp's connection keeps an unfinished response alive until its session closes.
    assert dropped.seq < study.calls["form"][0].seq or study.stack == "aiohttp"


RETRY = """
import sys
from stacks import call, run

async def main():
    for attempt in range(3):
        try:
            await call(sys.argv[2])
        except Exception:
            pass

run(main)
"""


@pytest.mark.parametrize("stack", SOME_HEAVY)
def test_an_ambiguous_post_never_arrives_twice(stack, tmp_path, provider):
    provider.handler = lambda request, reply: None
    project = project_for(tmp_path, "matrix.py", certify(tmp_path)[1])
    project.write("study.py", RETRY)
    project.ledger("run", "study.py", stack, f"{provider.url}/chat/completions", code=3)
    assert len(provider.requests) == 1
    assert [event.body["reason"] for event in project.events("refusal")] == ["ambiguous"]
