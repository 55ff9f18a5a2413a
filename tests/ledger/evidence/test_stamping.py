import json
import re
import shlex
import time

import pytest

from tests.support.project import codes
from tests.support.stamp_service import StampService


@pytest.fixture
def service(project, tmp_path):
    with StampService(tmp_path / "service") as running:
        project.study("ask('one')", protocol=f'[timestamp]\nurl = "{running.url}"\n')
        yield running


def test_each_seal_is_stamped_and_the_registration_before_any_request(project, provider, service):
    sent_by_then = []
    service.answer = lambda query: sent_by_then.append(len(provider.requests)) or service.stamp(query)
    project.run()
    project.ledger("note", "seen")
    assert sent_by_then == [0, 1, 1]
    stamps = project.verify("--tsa-cert", service.root)["stamps"]
    names = ["0001-r1-registration", "0002-r1-evidence", "0003-note"]
    assert [(each["seal"], each["trusted"]) for each in stamps] == [(f"study.seals/{n}.json", True) for n in names]
    assert (
        json.loads(project.command("seals", "check", "--json", "--tsa-cert", service.root).stdout)["stamps"] == stamps
    )

    first, _, last = (project / f"study.seals/{name}.tsr" for name in names)
    kept = first.read_bytes()
    first.write_bytes(last.read_bytes())
    assert codes(project.verify(code=1)) == ["bad_stamp"]
    first.unlink()
    assert codes(project.verify("--tsa-cert", service.root, code=3)) == ["unstamped"]
    first.with_name("0004-r2-registration.tsr").write_bytes(kept)
    assert codes(project.verify(code=1)) == ["bad_stamp"]


def test_a_service_that_is_down_holds_back_the_first_request_and_loses_nothing_at_the_end(project, provider, service):
    service.answer = lambda query: None
    for _ in range(2):
        assert "sends nothing until" in project.run(code=3).stderr
    assert provider.requests == []

    service.answer = lambda query: None if provider.requests else service.stamp(query)
    advice = re.search("`(seals stamp .*?)`", project.run().stderr)[1]
    service.answer = service.stamp
    project.command(*shlex.split(advice))
    verdict = project.verify("--tsa-cert", service.root)
    assert (verdict["revisions"], len(verdict["stamps"]), provider.prompts) == ({"r1": "completed"}, 2, ["one"])


def test_no_program_starts_before_the_registration_has_its_stamp(project, service):
    service.answer = lambda query: time.sleep(0.3)
    project.ledger("run", "touch", "started", code=3)
    assert not (project / "started").exists()


@pytest.mark.parametrize("url", ["tsa.example", "https://me:secret@tsa.example/"])
def test_an_address_that_is_no_public_url_is_refused(project, url):
    project.study("", protocol=f'[timestamp]\nurl = "{url}"\n')
    assert "timestamp.url must" in project.run(code=2).stderr
