"""Downloads that are too large for the ledger."""

import random
import shutil

import pytest
from blake3 import blake3

from ledger.chain.event import MAX_BODY_BYTES
from tests.support.project import codes

BLOCK = random.Random(0).randbytes(1 << 20)
BLOCKS = MAX_BODY_BYTES // len(BLOCK)

START = """\
import os, shutil, zlib
URL = os.environ["OPENAI_BASE_URL"] + "/weights"
def save(blocks):
    check = 0
    with open(os.environ.get("TARGET", "weights.bin"), "wb") as file:
        for block in blocks:
            file.write(block)
            check = zlib.crc32(block, check)
    print(check)
    if os.path.exists("../die"):
        os.remove("../die")
        os._exit(9)
"""
STACKS = {
    "urllib": "import urllib.request; r = urllib.request.urlopen(URL); save(iter(lambda: r.read(1 << 20), b''))",
    "requests": "import requests; save(requests.get(URL, stream=True).iter_content(1 << 20))",
    "httpx": "import httpx\nwith httpx.stream('GET', URL) as r: save(r.iter_bytes())",
    "aiohttp": """\
import aiohttp, asyncio
async def main():
    async with aiohttp.request("GET", URL) as r:
        save([block async for block in r.content.iter_any()])
asyncio.run(main())""",
}


@pytest.fixture
def served(provider, project):
    """The last block that the server sends, and whether it is chunked, can be changed."""
    settings = {"last": BLOCK, "chunked": False}

    def handler(request, reply):
        blocks = [BLOCK] * (BLOCKS - 1) + [settings["last"]]
        if settings["chunked"]:
            reply.begin(headers={"content-type": "application/octet-stream"})
            for block in blocks:
                reply.chunk(block)
            return reply.end()
        reply.wfile.write(b"HTTP/1.1 200 OK\r\ncontent-length: %d\r\n\r\n" % MAX_BODY_BYTES)
        reply.wfile.writelines(blocks)

    provider.handler = handler
    yield settings
    shutil.rmtree(project.folder)


@pytest.mark.parametrize(
    ("stack", "chunked"),
    [
        ("urllib", False),
        *(pytest.param(name, name == "requests", marks=pytest.mark.heavy) for name in list(STACKS)[1:]),
    ],
)
def test_it_is_sealed_by_digest_and_replays_from_the_file_that_holds_it(project, provider, served, stack, chunked):
    served["chunked"] = chunked
    project.study(STACKS[stack], START)
    project.run()
    [ending] = project.events("return")
    assert ending.body["download"] == {"size": MAX_BODY_BYTES, "blake3": blake3(BLOCK * BLOCKS).hexdigest()}
    assert (project / "study.ledger").stat().st_size < len(BLOCK)
    assert project.replay()["outside"] == [f"{provider.url}/weights"]
    assert len(provider.requests) == 1


@pytest.mark.heavy
def test_with_no_file_that_holds_it_a_replay_is_unchecked(project, provider, served):
    project.env["TARGET"] = "/dev/null"
    project.study(STACKS["urllib"], START)
    project.run()
    receipt = project.replay(code=3)
    assert codes(receipt) == ["unchecked"] and receipt["unchecked"] == [f"{provider.url}/weights"]


@pytest.mark.heavy
@pytest.mark.parametrize(("target", "requests"), [("weights.bin", 1), ("/dev/null", 2)])
def test_a_resume_downloads_it_again_only_if_no_file_holds_it(project, provider, served, target, requests):
    project.env["TARGET"] = target
    project.study(STACKS["httpx"], START)
    (project / "../die").touch()
    project.run(code=None)
    assert project.run().stdout.strip().isdecimal()
    assert len(provider.requests) == requests


@pytest.mark.heavy
def test_a_resume_stops_if_the_server_now_gives_other_bytes(project, served):
    project.env["TARGET"] = "/dev/null"
    project.study(STACKS["httpx"], START)
    (project / "../die").touch()
    project.run(code=None)
    served["last"] = BLOCK[::-1]
    done = project.run(code=1)
    assert "no longer gives" in done.stderr + done.stdout and not done.stdout.strip().isdecimal()
