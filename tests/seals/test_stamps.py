import json
import subprocess
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from seals.errors import Unusable
from seals.stamps import NotStamped, check_stamps
from tests.support.stamp_service import StampService

STAMP = Path("p.seals/0001.tsr")


@pytest.fixture
def service(tmp_path):
    with StampService(tmp_path / "service") as running:
        yield running


@pytest.fixture
def stamped(sealed, seals, service):
    assert seals("stamp", str(sealed), "--url", service.url).exit_code == 0
    return sealed


def test_a_stamp_gives_the_time_and_is_trusted_only_under_its_root(stamped, service, seals, verdict, tmp_path):
    (stamp,) = json.loads(seals("check", "--json", "--tsa-cert", str(service.root)).stdout)["stamps"]
    assert (stamp["seal"], stamp["trusted"]) == (str(stamped), True)
    assert abs(datetime.fromisoformat(stamp["time"]) - datetime.now(UTC)) < timedelta(minutes=5)
    plain = json.loads(seals("check", "--json").stdout)
    assert (plain["ok"], plain["stamps"]) == (True, [{**stamp, "trusted": False}])
    with StampService(tmp_path / "other") as other:
        assert verdict("--tsa-cert", str(other.root)) == (3, [("untrusted_stamp", str(STAMP))])
    command = ["openssl", "ts", "-verify", "-data", stamped, "-in", STAMP, "-CAfile", service.root]
    assert subprocess.run(command, capture_output=True).returncode == 0


def test_asking_for_proof_of_time_where_there_is_none_is_no_pass(sealed, service, verdict):
    assert verdict("--tsa-cert", str(service.root)) == (3, [("unstamped", None)])
    with pytest.raises(Unusable, match="no certificate"):
        verdict("--tsa-cert", "notes.md")


def test_a_stamp_outlasts_a_new_layout_and_another_signature(stamped, service, verdict):
    content = json.loads(stamped.read_text())
    content["signatures"].insert(0, {"sig": "AAAA"})
    stamped.write_text(json.dumps(content, indent=1), newline="\r\n")
    assert verdict("--tsa-cert", str(service.root)) == (0, [])


def test_the_stamp_of_another_seal_is_a_finding(stamped, seals, verdict):
    seals("create", "notes.md", "-o", "p.seals/0002.json")
    STAMP.rename("p.seals/0002.tsr")
    assert verdict() == (1, [("bad_stamp", "p.seals/0002.tsr")])


def test_no_changed_byte_or_cut_of_a_stamp_gives_another_trusted_time(stamped, service):
    good, (honest, _) = STAMP.read_bytes(), check_stamps([stamped], [service.root])
    time_at = good.index(f"{datetime.fromisoformat(honest[0].time):%Y%m%d%H%M%SZ}".encode())
    for at, byte in enumerate(good):
        for damaged in (good[:at], good[:at] + bytes([byte ^ 1]) + good[at + 1 :]):
            STAMP.write_bytes(damaged)
            stamps, findings = check_stamps([stamped], [service.root])
            assert findings or stamps == honest  # a few bytes, such as version numbers, are outside the signature
            assert findings or not time_at <= at < time_at + 15


def test_a_stamp_moved_to_a_time_that_its_certificate_covers_is_a_finding(stamped, service, verdict):
    time = datetime.fromisoformat(check_stamps([stamped], [])[0][0].time)
    old, new = (f"{each:%Y%m%d%H%M%SZ}".encode() for each in (time, time + timedelta(hours=1)))
    STAMP.write_bytes(STAMP.read_bytes().replace(old, new))
    assert verdict("--tsa-cert", str(service.root)) == (1, [("bad_stamp", str(STAMP))])


@pytest.mark.parametrize("fault", ["down", "page", "refusal", "old"])
def test_a_useless_reply_leaves_no_stamp(fault, stamped, seals, service):
    replies = {"down": None, "page": b"<html>", "refusal": service.stamp(b"no query"), "old": STAMP.read_bytes()}
    STAMP.unlink()
    service.answer = lambda query: replies[fault]
    with pytest.raises(NotStamped, match=service.url):
        seals("stamp", str(stamped), "--url", service.url)
    assert not STAMP.exists()


def test_an_earlier_stamp_is_kept_and_only_a_seal_is_stamped(stamped, seals, service):
    with pytest.raises(Unusable, match="already"):
        seals("stamp", str(stamped), "--url", service.url)
    assert seals("stamp", "notes.md", "--url", service.url).exit_code == 1
    STAMP.unlink()
    with pytest.raises(Unusable, match="starts with http"):
        seals("stamp", str(stamped), "--url", "file:///notes.md")
