"""Programs with no tap, through the real commands: curl and Node's own fetch."""

import base64
import hashlib
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import threading
import time
from contextlib import suppress

import psutil
import pytest

from ledger.wire import gateway
from tests.ledger.gateway.rig import NODE, SHELL, kill_at, needs_curl, needs_node
from tests.ledger.http.rig import Proxy, certify
from tests.ledger.http.test_traffic import FILE
from tests.support.project import KEY, finish
from tests.support.provider import DONE, Provider, refusing_socket, sse

pytestmark = needs_curl
BASH, NODEJS = ("bash", "run.sh"), ("node", "study.mjs")


def test_a_shell_script_is_recorded_killed_resumed_reused_and_replayed(project, provider):
    project.write("run.sh", SHELL + "for word in one two three; do ask $word; done > answers.txt")
    kill_at(project, provider, BASH, arrived=2)
    assert "ambiguous" in project.ledger("run", *BASH, code=3).stderr
    project.ledger("resolve", "--resend")
    assert "r1 completed" in project.ledger("run", *BASH).stderr
    assert provider.prompts == ["one", "two", "two", "three"]
    assert all(f"re: {word}" in (project / "answers.txt").read_text() for word in ("one", "two", "three"))
    assert {event.body["url"] for event in project.events("intent")} == {f"{provider.url}/chat/completions"}
    assert provider.requests[0].headers["authorization"] == f"Bearer {KEY}"
    assert provider.requests[0].headers["host"] == provider.origin.removeprefix("http://")
    assert KEY.encode() not in project.stored_bytes()
    assert project.replay()["findings"] == []

    project.ledger("run", "--reuse", "r1", *BASH)
    project.edit("three", "four", "run.sh")
    (finding, *_) = project.replay("--allow-changed-sources", code=1)["findings"]
    assert finding["code"] == "request_differs" and "three" in finding["message"] and "four" in finding["message"]
    assert len(provider.requests) == 4


@needs_node
def test_a_study_with_no_python_is_read_like_any_other(project, provider):
    study = 'console.log(await Promise.all(["a", "b", "c", "WORD"].map(ask)), process.env.OPENAI_BASE_URL);'
    for word in ("apples", "pears"):
        project.write("study.mjs", NODE + study.replace("WORD", word))
        assert f"re: {word}" in project.ledger("run", *NODEJS).stdout
    assert "4 intents, 4 returns" in project.ledger("show").stdout
    assert "pears" in project.ledger("diff", "r1", "r2", code=1).stdout
    project.ledger("report", "-o", "page.html")
    assert [event.body["usage"]["input_tokens"] for event in project.events("return")] == [10] * 8
    assert project.replay()["findings"] == []


def test_python_keeps_its_real_url_and_each_call_is_counted_once(project, provider):
    project.write("child.sh", SHELL + f'ask shell; {sys.executable} child.py "$OPENAI_BASE_URL"')
    project.write(
        "child.py",
        """
        import os, sys, urllib.request
        assert sys.argv[1] == os.environ["OPENAI_BASE_URL"] and "sealtrail" not in sys.argv[1]
        urllib.request.urlopen(sys.argv[1], b'{"model": "m", "messages": [{"content": "child"}]}').read()
        """,
    )
    project.study("""
        import subprocess
        assert "sealtrail" not in URL
        ask("python")
        with ledger.task(arm="programs"):
            subprocess.run(["bash", "child.sh"], check=True)
    """)
    assert "ncaptured" not in project.run().stderr
    assert provider.prompts == ["python", "shell", "child"]
    assert [event.task for event in project.events("intent") if "url" in event.body] == [None, 1, 1]
    assert project.replay()["findings"] == []


def test_a_budget_holds_and_its_refusal_is_not_retried(project, provider):
    project.write("ledger.toml", "[budget]\ncalls = 2\n")
    project.write("run.sh", SHELL + "for n in 1 2 3 4; do ask $n --retry 3 -i >&2; done")
    said = project.ledger("run", *BASH, code=3).stderr
    assert provider.prompts == ["1", "2"]
    assert "HTTP/1.1 400" in said and "X-Should-Retry: false" in said and "sealtrail_refusal" in said


@pytest.mark.parametrize("how", ["--retry-all-errors", pytest.param("--max-time 1", marks=pytest.mark.heavy)])
def test_a_retry_loop_does_not_send_an_ambiguous_call_again(how, project, provider):
    provider.handler = lambda request, reply: "max-time" in how and provider.release.wait()
    project.write("run.sh", SHELL + f"ask once --retry 2 --retry-delay 1 {how}")
    assert "ambiguous" in project.ledger("run", *BASH, code=3).stderr
    assert provider.prompts == ["once"]


def test_a_provider_that_is_down_looks_down(project):
    project.write("run.sh", 'curl -s "$OPENAI_BASE_URL/models" || echo down')
    with refusing_socket() as closed:
        project.env["OPENAI_BASE_URL"] = f"http://127.0.0.1:{closed.getsockname()[1]}/v1"
        assert project.ledger("run", *BASH).stdout == "down\n"
    assert project.events("failure")[0].body["unsent"]
    assert project.replay()["findings"] == []


@needs_node
def test_a_stream_is_passed_on_as_it_comes_and_may_be_left(project, provider):
    heard = threading.Event()

    def handler(request, reply):
        if request.prompt == "heard":
            heard.set()
            return reply.chat("good")
        reply.begin()
        reply.chunk(sse("first"))
        if (heard if request.prompt == "whole" else provider.release).wait(60):
            reply.chunk(DONE)
            reply.end()

    provider.handler = handler
    study = """
        const whole = (await post("whole", {stream: true})).body.getReader();
        await whole.read();
        await ask("heard");
        while (!(await whole.read()).done);
        const left = (await post("left", {stream: true})).body.getReader();
        console.log(new TextDecoder().decode((await left.read()).value));
        await left.cancel();
    """
    project.write("study.mjs", NODE + study)
    assert "first" in project.ledger("run", *NODEJS).stdout
    endings = [(each.body.get("whole", False), each.body.get("closed", False)) for each in project.events("return")]
    assert endings == [(True, False), (True, False), (False, True)]
    assert project.replay()["findings"] == []


def test_a_call_in_flight_survives_an_interrupt(project, provider):
    provider.handler = lambda request, reply: provider.release.wait(60) and reply.chat("kept")
    project.write("run.sh", SHELL + "ask one; ask two")
    run = project.start("ledger", "run", *BASH)
    provider.wait_for(1)
    run.send_signal(signal.SIGINT)
    assert "Interrupted" in run.stderr.readline()
    provider.release.set()
    finish(run, code=None)
    project.ledger("run", *BASH)
    assert provider.prompts == ["one", "two"]


def test_tls_is_verified_and_the_users_proxy_is_used(project, tmp_path):
    context, certificate = certify(tmp_path)
    (tmp_path / "root.crt").write_text(certificate)
    project.write("run.sh", SHELL + "ask secure")
    with Provider(tls=context) as secure, Proxy(secure) as proxy:
        project.env |= {"OPENAI_BASE_URL": secure.url, "HTTPS_PROXY": proxy.url, "http_proxy": proxy.url}
        said = " ".join(project.ledger("run", *BASH, code=None).stderr.split())
        assert "certificate verify failed" in said and "CURL_CA_BUNDLE" in said and secure.requests == []
        project.env["CURL_CA_BUNDLE"] = str(tmp_path / "root.crt")
        assert "re: secure" in project.ledger("run", *BASH).stdout
    assert proxy.lines == [f"CONNECT {secure.origin.removeprefix('https://')} HTTP/1.1"] * 2
    assert project.events("intent")[-1].body["url"] == f"{secure.url}/chat/completions"


def test_a_redirect_is_recorded_too(project, provider):
    provider.handler = lambda request, reply: (
        reply.chat("moved") if request.path == "/elsewhere" else reply.send(b"", 307, {"location": "/elsewhere"})
    )
    project.write("run.sh", SHELL + "ask one -L")
    assert "moved" in project.ledger("run", *BASH).stdout
    assert project.events("intent")[1].body["url"] == f"{provider.origin}/elsewhere"
    assert project.replay()["findings"] == []


def test_a_stranger_is_turned_away_and_the_gateway_ends_with_the_run(project, provider):
    provider.handler = lambda request, reply: provider.release.wait(60) and reply.chat("fine")
    project.write("run.sh", SHELL + 'echo "$OPENAI_BASE_URL" >&2; ask ours')
    run = project.start("ledger", "run", *BASH)
    url = next(line.strip() for line in run.stderr if line.startswith("http://127.0.0.1:"))
    provider.wait_for(1)
    stranger = ["curl", "-s", "--noproxy", "*", "-w", "%{http_code}", "-d", "{}", f"{url}/chat/completions"]
    assert subprocess.run(stranger, capture_output=True, text=True).stdout.endswith("403")
    if os.geteuid() == 0:
        assert subprocess.run(stranger, capture_output=True, text=True, user=65534, cwd="/").stdout.endswith("403")
    provider.release.set()
    finish(run)
    assert len(provider.requests) == 1
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", int(url.split("/")[2].partition(":")[2])))


def test_the_gateway_ends_when_the_run_is_killed(project, provider):
    provider.handler = lambda request, reply: provider.release.wait()
    project.write("run.sh", SHELL + "ask one")
    with project.start("ledger", "run", *BASH) as run:
        provider.wait_for(1)
        (process,) = (each for each in psutil.Process(run.pid).children() if "ledger.runner.gateway" in each.cmdline())
        assert {each.laddr.ip for each in process.net_connections() if each.status == "LISTEN"} == {"127.0.0.1"}
        run.kill()
    with suppress(psutil.NoSuchProcess):
        deadline = time.monotonic() + 30
        while process.status() != psutil.STATUS_ZOMBIE:
            assert time.monotonic() < deadline
            time.sleep(0.01)


@pytest.mark.parametrize("served", ["m-2026", "another"])
def test_a_reply_is_held_until_it_is_attested(served, project, provider):
    def handler(request, reply):
        if request.method == "GET":
            return reply.send({"data": {"id": "gen-1", "model": served, "provider_name": "p", "total_cost": 0.25}})
        reply.chat("the answer")

    provider.handler = handler
    project.write("ledger.toml", '[[attest]]\nvia = "openrouter"\npoll = [0]\nmodels = {m = "m-2026"}\n')
    project.write("run.sh", SHELL + "ask one >&2")
    done = project.ledger("run", *BASH, code=0 if served == "m-2026" else 3)
    assert ("the answer" in done.stderr) == (served == "m-2026")
    assert provider.requests[1].headers["authorization"] == f"Bearer {KEY}"


@pytest.mark.heavy
@pytest.mark.parametrize("switch", [{"SEALTRAIL_WATCH": "off"}, {"SEALTRAIL_GUARD": "audit"}])
def test_it_needs_neither_the_watch_nor_a_namespace(switch, project, provider):
    project.env |= switch
    project.bare_env |= switch
    project.write("run.sh", SHELL + "ask one; echo $OPENAI_BASE_URL")
    project.ledger("run", *BASH)
    assert project.replay()["findings"] == []
    assert len(provider.requests) == 1


def test_bad_requests_get_a_refusal_and_nothing_is_sent(project, provider):
    status = "curl -s -o /dev/null -w '%{http_code} '"
    project.write(
        "run.sh",
        f"""
        {status} -H 'content-length: 999999999999' -d x "$OPENAI_BASE_URL"
        {status} -H "x-long: $(head -c 70000 /dev/zero | tr '\\0' x)" "$OPENAI_BASE_URL"
        {status} -X 'NOT A METHOD' "$OPENAI_BASE_URL"
        {status} -H 'content-length: many' "$OPENAI_BASE_URL"
        {status} "${{OPENAI_BASE_URL%%/sealtrail*}}/v1/models"
        {status} "${{OPENAI_BASE_URL%%/http/*}}/http/127.0.0.1:port/v1"
        """,
    )
    assert project.ledger("run", *BASH).stdout.split() == ["413", "431", "400", "400", "404", "400"]
    assert provider.requests == project.events("intent") == []


@pytest.mark.parametrize("protocol", ["", "[budget]\ncalls = 5\n"])
def test_a_websocket_is_uncaptured_and_a_budget_refuses_it(protocol, project, provider):
    def switch(request, reply):
        reply.wfile.write(b"HTTP/1.1 101 Switching Protocols\r\nupgrade: websocket\r\nconnection: upgrade\r\n\r\nframe")

    provider.handler = switch
    project.write("ledger.toml", protocol)
    project.write("run.sh", "curl -si -H 'Connection: Upgrade' -H 'Upgrade: websocket' $OPENAI_BASE_URL/realtime; true")
    done = project.ledger("run", *BASH, code=None)
    (uncaptured,) = project.events("uncaptured")
    assert (uncaptured.body["address"], uncaptured.body["program"]) == (provider.origin[7:], "curl")
    assert ("400" in done.stdout, "frame" in done.stdout) == (bool(protocol), not protocol)
    assert len(provider.requests) == (not protocol)
    assert not project.replay(code=None)["ok"]
    assert len(provider.requests) == (not protocol)


@pytest.mark.parametrize("protocol", ["", "[budget]\ncalls = 5\n"])
def test_a_call_past_the_gateway_is_uncaptured_and_a_budget_refuses_it(protocol, project, provider):
    project.write("ledger.toml", protocol)
    by_path = SHELL.replace(
        "curl ", f"{shutil.which('curl')} "
    )  # a curl that the shell looks up is routed all the same
    project.write("run.sh", f"OPENAI_BASE_URL={provider.url}\n{by_path}ask direct || echo refused")
    done = project.ledger("run", *BASH, code=None)
    if not project.events("registration")[0].body.get("watch"):
        pytest.skip("needs the watch")
    assert "Uncaptured" in done.stderr and "OPENAI_BASE_URL" in done.stderr
    assert (provider.prompts, "refused" in done.stdout) == (([], True) if protocol else (["direct"], False))


@needs_node
@pytest.mark.heavy
def test_five_hundred_streams_are_held_at_once(project, provider):
    def handler(request, reply):
        reply.begin()
        reply.chunk(sse(request.prompt))
        provider.wait_for(500)
        reply.chunk(DONE)
        reply.end()

    provider.handler = handler
    study = """
        const one = async (_, n) => (await (await post(`n${n}`, {stream: true})).text()).includes(`"n${n}"`);
        console.log((await Promise.all(Array.from({length: 500}, one))).filter(Boolean).length);
    """
    project.write("study.mjs", NODE + study)
    assert project.ledger("run", *NODEJS).stdout == "500\n"
    assert project.replay()["findings"] == []


@needs_node
@pytest.mark.skipif(not FILE.is_file(), reason="the recorded traffic (../shared/traffic) is absent")
def test_real_traffic_has_the_same_bytes_and_token_counts_as_through_the_tap(project, provider):
    exchanges = [json.loads(line) for line in FILE.read_text(encoding="utf-8").splitlines()]
    bodies = [base64.b64decode(each["response_body_b64"]) for each in exchanges]

    def serve(request, reply):
        exchange, body = exchanges[int(request.headers["x-number"])], bodies[int(request.headers["x-number"])]
        if not exchange["stream"]:
            return reply.send(body, exchange["status"], exchange["response_headers"])
        reply.begin(exchange["status"], exchange["response_headers"])
        for at in range(0, len(body), 1500):
            reply.chunk(body[at : at + 1500])
        reply.end()

    provider.handler, project.env["OPENAI_BASE_URL"] = serve, provider.origin
    requests = [
        (each["method"], each["url"].split("/", 3)[3], {**each["request_headers"], "x-number": str(number)}, body)
        for number, each in enumerate(exchanges)
        for body in [each["request_body_b64"]]
    ]
    project.write("requests.json", json.dumps(requests))
    project.study("""
        import base64, json
        for method, path, headers, body in json.load(open("requests.json")):
            url = os.environ["OPENAI_BASE_URL"] + "/" + path
            client.request(method, url, headers=headers, content=base64.b64decode(body))
    """)
    project.write(
        "study.mjs",
        """
        import {createHash} from "crypto"; import fs from "fs"; import http from "http";
        for (const [method, path, headers, body] of JSON.parse(fs.readFileSync("requests.json"))) {
          const url = `${process.env.OPENAI_BASE_URL}/${path}`, digest = createHash("sha256");
          const reply = await new Promise((got) => http.request(url, {method, headers}, got).end(body, "base64"));
          for await (const chunk of reply) digest.update(chunk);
          console.log(reply.statusCode, digest.digest("hex"));
        }
        """,
    )
    project.run(code=None)
    printed = project.ledger("run", "--new", *NODEJS, code=None).stdout.splitlines()
    assert printed == [f"{e['status']} {hashlib.sha256(b).hexdigest()}" for e, b in zip(exchanges, bodies, strict=True)]
    for kind, fields in (("intent", ("method", "url", "format", "model")), ("return", ("status", "usage", "whole"))):
        events = [(event.payload, *map(event.body.get, fields)) for event in project.events(kind)]
        assert len(events) == 2 * 152 and events[:152] == events[152:]
    assert project.replay(code=None)["findings"] == []


@pytest.mark.parametrize(
    "url",
    ["https://api.host.test", "http://[::1]:8000/v1/", "https://me:word@host.test:444/a/b?version=1", "host:80", ""],
)
@pytest.mark.parametrize("proxies", [{}, {"http_proxy": "p"}, {"HTTPS_PROXY": "p", "NO_PROXY": "lab.test"}])
def test_an_environment_is_routed_and_turned_back(url, proxies):
    prefix, given = (
        "http://127.0.0.1:21870/sealtrail",
        {"JUDGE_BASE_URL": url, "ANTHROPIC_BEDROCK_BASE_URL": url, **proxies},
    )
    gateway.route(prefix, routed := dict(given))
    assert ("21870" in routed["JUDGE_BASE_URL"]) == url.startswith("http") and routed[
        "ANTHROPIC_BEDROCK_BASE_URL"
    ] == url
    assert routed.keys() - given.keys() <= {"no_proxy", "NO_PROXY"}
    gateway.unroute(prefix, routed)
    assert routed == given
