"""What only one library does: its retries, its timeouts, its ways to read. Each is held to plain Python."""

import gzip
import re

import pytest

from tests.ledger.http.rig import SOME_HEAVY, Proxy, certify, project_for
from tests.support.provider import DONE, Provider, refusing_socket, sse

START = """\
import os, ledger
URL = os.environ["OPENAI_BASE_URL"]
def caught(error):
    print(type(error), error)
"""


def serve(request, reply):
    name = request.path.rpartition("/")[2]
    if name in ("open", "completions"):
        reply.begin()
        reply.chunk(sse("one"))
        reply.rfile.read(1)  # until the client hangs up
    elif name == "lines":
        reply.begin()
        for chunk in (sse("one"), sse("two") * 500, DONE):
            reply.chunk(chunk)
        reply.end()
    elif name == "stalled":
        reply.rfile.read(1)
    elif name == "busy":
        reply.send({}, 503)
    elif name == "moved":
        reply.send(b"", 307, {"location": "/plain"})
    elif name == "cut":
        reply._head(200, {"content-length": 50})
        reply.wfile.write(b"half")
    elif name in ("gzip", "damaged"):
        reply.send(
            gzip.compress(b"[1]", mtime=0) if name == "gzip" else b"no gzip", headers={"content-encoding": "gzip"}
        )
    elif name != "hung-up":
        reply.send({"got": request.body.decode(), "mark": request.headers.get("x-mark")})


def hold_to_plain_python(project, provider, code):
    """Returns what the study printed, once it is the same under Python, recorded and replayed."""

    def output(done):
        return re.sub("0x[0-9a-f]+", "0x", done.stdout)

    provider.handler = serve
    project.study(code, START)
    expected = output(project.command("python", "study.py"))
    arrived, provider.requests = [(each.path, each.body) for each in provider.requests], []
    assert output(project.run()) == expected
    assert project.replay()["findings"] == []
    assert [(each.path, each.body) for each in provider.requests] == arrived
    assert [event.body["url"] for event in project.events("intent")] == [provider.origin + path for path, _ in arrived]
    return expected


def test_urllib3_retries_preloads_and_releases_its_connection(project, provider):
    printed = hold_to_plain_python(
        project,
        provider,
        """
        import requests, urllib3
        pool = urllib3.PoolManager(maxsize=1, block=True)
        for name in ("plain", "gzip", "busy", "hung-up", "cut", "damaged", "plain"):
            try:
                retries = urllib3.Retry(2, status_forcelist=[503])
                response = pool.request("GET", f"{URL}/{name}", retries=retries, pool_timeout=5)
                print(type(response), response.data, response.version, response.reason, response.closed)
            except urllib3.exceptions.HTTPError as error:
                caught(error)
        print(requests.post(URL + "/moved", data="é".encode()).history)
        print([len(chunk) for chunk in requests.post(URL + "/lines", stream=True).iter_content(None)])
        print(requests.post(URL + "/gzip", stream=True).raw.read())
        """,
    )
    assert "too many 503 error responses" in printed


def test_urllib_gives_its_own_errors_and_ways_to_read(project, provider):
    printed = hold_to_plain_python(
        project,
        provider,
        """
        import json, urllib.request
        with urllib.request.urlopen(URL + "/lines", b"") as response:
            print(type(response), response.url, response.readline(), response.read(3), len(response.readlines()))
        print(json.load(urllib.request.urlopen(URL + "/plain", b"a=1")))
        try:
            urllib.request.urlopen(URL + "/busy")
        except urllib.error.HTTPError as error:
            print(error.code, error.read())
        urllib.request.urlretrieve(URL + "/moved", "download.json")
        """,
    )
    assert "503 b'{}'" in printed


def test_aiohttp_keeps_its_middlewares_timeouts_resends_and_ways_to_read(project, provider):
    printed = hold_to_plain_python(
        project,
        provider,
        """
        import asyncio, aiohttp

        async def mark(request, send):
            request.headers["x-mark"] = "marked"
            return await send(request)

        async def pieces():
            yield b"once"

        async def main():
            async with aiohttp.ClientSession(middlewares=[mark], raise_for_status=True) as session:
                async with session.post(URL + "/moved", json=[1]) as response:
                    print(type(response), await response.json(), response.url, response.history[0].status)
                async with session.post(URL + "/lines") as response:
                    print(len([line async for line in response.content]), response.content.at_eof())
                print(await (await session.get(URL + "/gzip", auto_decompress=False)).read())
                soon = {"timeout": aiohttp.ClientTimeout(total=0.3)}
                for name, options in (
                    *((name, {}) for name in ("busy", "hung-up", "damaged")),
                    ("moved", {"data": pieces()}),
                    ("stalled", soon),
                    ("open", soon),
                ):
                    try:
                        await (await session.get(f"{URL}/{name}", **options)).read()
                    except (aiohttp.ClientError, TimeoutError) as error:
                        caught(error)
                async with session.post(URL + "/open") as response:
                    try:
                        await asyncio.wait_for(response.content.read(), 0.2)
                    except TimeoutError as error:
                        caught(error)

        asyncio.run(main())
        """,
    )
    assert (printed.count("TimeoutError"), printed.count("marked")) == (3, 1)


def test_a_proxy_from_the_environment_is_not_needed_in_a_replay(project, tmp_path):
    tls, certificate = certify(tmp_path)
    project.write("certificate.crt", certificate)
    with Provider(serve, tls) as secure, Proxy(secure) as proxy, refusing_socket() as closed:
        project.study(
            f"""
            import requests
            print(requests.post("{secure.origin}/plain", verify="certificate.crt").json())
            try:
                requests.post("https://127.0.0.1:{closed.getsockname()[1]}/denied")
            except requests.exceptions.ProxyError as error:
                print(type(error))
            """,
            START,
        )
        project.env["HTTPS_PROXY"] = proxy.url.replace("//", "//me:proxy-password@")
        assert "ProxyError" in project.run().stdout
    assert len(proxy.lines) == 2
    assert b"proxy-password" not in project.stored_bytes()
    assert project.replay()["findings"] == []


@pytest.mark.parametrize("stack", SOME_HEAVY)
def test_a_resume_goes_live_on_the_same_client_with_replies_held_to_a_deadline(stack, tmp_path, provider):
    project = project_for(tmp_path, "matrix.py", certify(tmp_path)[1])
    project.write("ledger.toml", "[budget]\nseconds_per_call = 60")
    project.write(
        "study.py",
        f"""
        import json, ledger
        from stacks import call, run

        async def main():
            for number in range(4):
                if number == 2:
                    ledger.restart()
                body = json.dumps(dict(model="m", messages=[dict(role="user", content=str(number))]))
                print((await call("{provider.url}/chat/completions", body.encode()))[1])

        run(main)
        """,
    )
    assert "re: 3" in project.ledger("run", "study.py", stack).stdout
    assert provider.prompts == ["0", "1", "2", "3"]


def test_a_stream_left_open_is_recorded_as_far_as_it_was_read_when_its_task_ends(project, provider):
    provider.handler = serve
    project.study(
        """
        import requests
        with ledger.task(n=1):
            chunks = requests.post(URL + "/open", stream=True).iter_content(None)
            print(next(chunks))
        """,
        START,
    )
    project.run()
    (returned,) = project.events("return")
    assert (returned.payload, returned.body["closed"], returned.body.get("late")) == (sse("one"), True, None)
    assert project.replay()["findings"] == []
