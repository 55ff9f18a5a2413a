"""A reply that is too large for an event."""

import pytest

from ledger.chain.event import MAX_BODY_BYTES
from tests.support.project import ASK, LIGHT


@pytest.mark.parametrize("start", [ASK, LIGHT], ids=["httpx", "urllib"])
def test_a_reply_over_the_limit_stops_the_run_before_it_is_downloaded(project, provider, start):
    def handler(request, reply):
        reply.wfile.write(b"HTTP/1.1 200 OK\r\ncontent-length: %d\r\n\r\n{" % (MAX_BODY_BYTES + 1))
        provider.release.wait(60)

    provider.handler = handler
    project.study('ask("a")', start)
    said = project.run(code=2).stderr
    assert "larger than 256 MB" in said and "Traceback" not in said
    project.verify()
    project.run(code=3)
    assert len(provider.requests) == 1
