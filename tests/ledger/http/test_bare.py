"""A client that speaks HTTP/1.1 on a bare socket is recorded, and sees what it would under plain Python."""

import subprocess
import sys

from tests.ledger.http.rig import STUDIES, Proxy, certify
from tests.support.provider import DONE, Provider, sse

ASK = """
import json, os, socket, ledger
PORT = int(os.environ["OPENAI_BASE_URL"].split(":")[2].split("/")[0])
sock = socket.create_connection(("127.0.0.1", PORT))
file = sock.makefile("rb")
def ask(text):
    body = json.dumps({"model": "m", "messages": [{"role": "user", "content": text}]}).encode()
    sock.sendall(b"POST /v1/chat/completions HTTP/1.1\\r\\nHost: a\\r\\n")
    sock.sendall(b"Content-Length: %d\\r\\n\\r\\n" % len(body) + body)
    head = dict(line.lower().split(b": ") for line in list(iter(file.readline, b"\\r\\n"))[1:])
    return json.loads(file.read(int(head[b"content-length"])))["choices"][0]["message"]["content"]
"""


def test_bare_clients_see_what_they_would_under_python_and_replay(project, provider, tmp_path):
    def answer(request, reply):
        kind = request.prompt.split()[0]
        if kind not in ("stream", "endless", "cut", "silent"):
            reply.chat(f"re: {request.prompt}")
            reply.close_connection = request.headers.get("connection") == "close"
            return
        if kind != "silent":
            reply.begin()
            reply.chunk(sse("first"))
        if kind == "stream":
            reply.chunk(DONE)
            reply.end()
        elif kind != "cut":
            provider.release.wait(60)

    tls, certificate = certify(tmp_path)
    project.write("certificate.crt", certificate)
    project.write("study.py", (STUDIES / "bare.py").read_text())
    provider.handler = answer
    with Provider(answer, tls) as secure, Proxy(secure) as proxy:
        command = ["study.py", *(url.rpartition(":")[2] for url in (provider.origin, secure.origin, proxy.url))]
        plain = subprocess.run([sys.executable, *command], cwd=project.folder, capture_output=True, text=True)
        assert plain.returncode == 0, plain.stderr
        sent = len(provider.requests) + len(secure.requests)
        recorded = project.ledger("run", *command, code=None)
        assert (recorded.stdout, "Traceback" in recorded.stderr) == (plain.stdout, False), recorded.stderr
        assert len(provider.requests) + len(secure.requests) == 2 * sent
    assert not project.events("uncaptured") and b"sk-bare-7d1e9c44b0a2f635" not in project.stored_bytes()
    urls = {event.body["url"] for event in project.events("intent")}
    assert urls == {f"{each.url}/chat/completions" for each in (provider, secure)}
    receipt = project.replay(code=None)
    assert [each for each in receipt["findings"] if each["code"] != "open_revision"] == []
    assert receipt["reconstructed_llm_requests"] == sent


def test_a_bare_client_is_held_to_the_budget_also_inside_an_action(project, provider):
    project.study("ask('a'), ledger.action(lambda: ask('b'))(), ask('c')", ASK, "[budget]\ncalls = 2\n")
    project.run(code=3)
    assert provider.prompts == ["a", "b"]


def test_a_resume_pays_for_nothing_twice_and_outlives_a_closed_connection(project, provider):
    def answer_and_close(request, reply):
        reply.chat(f"re: {request.prompt}")
        reply.connection.shutdown(2)
        provider.release.set()

    provider.handler = answer_and_close
    code = """
        import select
        print(ask("a"))
        if not os.path.exists("../resumed"):
            os._exit(1)
        for text in "bc":
            print(ask(text))
            select.select([], [], [], 0.3)  # the server's close arrives
    """
    project.study(code, ASK)
    project.run(code=1)
    (project / "../resumed").touch()
    assert project.run().stdout == "re: a\nre: b\nre: c\n"
    assert provider.prompts == ["a", "b", "c"]
