"""What is special to the file that `ledger report` saves."""

import json
import stat

import pytest

from ledger.evidence.journal import Journal
from ledger.evidence.writing import WritableLedger
from ledger.providers.records import Usage
from ledger.runner import closing
from ledger.state import records as r
from ledger.views.report import saved as saving
from ledger.views.report.page import write_report
from ledger.views.report.site import Options
from seals.errors import Unusable
from seals.keys import trusted
from tests.ledger.views.page import studies
from tests.support.pages import Page, assert_figures_are_those_of_show, ledger_json, viewing
from tests.support.project import Project
from tests.support.provider import Provider, completion


@pytest.fixture
def write(recorded, monkeypatch):
    """Saves a page from this process, in which a test may have lowered the limits."""
    monkeypatch.setenv("SEALS_HOME", recorded.env["SEALS_HOME"])
    return lambda project, name, path: write_report(project / "study.ledger", name, path, Options(trusted()))


def test_the_page_loads_nothing_and_its_policy_stops_other_scripts(saved):
    saved.browser.get_log("performance")
    saved.open().visit("r4").visit("r1/search?q=needle").visit("r1/cell/1")
    messages = [json.loads(entry["message"])["message"] for entry in saved.browser.get_log("performance")]
    requests = [each["params"]["request"]["url"] for each in messages if each["method"] == "Network.requestWillBeSent"]
    assert [url for url in requests if not url.startswith(("chrome", "data:"))] == [saved.url]
    saved.run("document.body.append(Object.assign(document.createElement('script'), {text: 'ran = 1'}))")
    assert saved.run("return window.ran") is None
    assert "Content Security Policy" in saved.browser.get_log("browser")[0]["message"]


def test_a_quarantined_reply_stays_out_of_both_pages_even_after_unblinding(browser, report, recorded, tmp_path):
    with Provider(studies.answer) as provider:
        project = Project(tmp_path / "project", provider.url, recorded.env["SEALS_HOME"])
        project.study(studies.FREEZING, protocol=studies.ATTESTED)
        for name in ("r1", "r2"):
            project.run(code=3)
            assert "QUARANTINED-TEXT" in project.ledger("show", name, "--unblind").stdout
    assert "Unblinded" in report(project).text("#registration")
    assert "quarantined-text" not in (tmp_path / "page.html").read_text(encoding="utf-8").lower()
    (seq,) = project.show()["quarantined"]
    with viewing(project) as url:
        page = Page(browser, url).open(f"r2/call/{seq}").click("summary")
        page.wait_for("details", "swapped")
        for address in (f"r2/call/{seq}", "r2/calls", "r1/compare/r2", "r1/compare/r2/3-3"):
            assert "QUARANTINED" not in page.visit(address).text("main")
        assert page.visit("r2/search?q=quarantined-text").text("#matches") == "0 matches"


def test_only_an_earlier_report_is_overwritten_and_transcripts_are_for_the_owner_alone(copy, write):
    write(copy, "r1", copy / "r1.html")
    copy.write("mine.html", "<!doctype html>\n<p>mine")
    (copy / "link.html").symlink_to("r1.html")
    before = copy.snapshot()
    for name in ("study.ledger", "study.seals/0001-r1-registration.json", "study.seals", "mine.html", "link.html"):
        with pytest.raises(Unusable, match="isn't an earlier report"):
            write(copy, "r1", copy / name)
    assert copy.snapshot() == before
    (copy / "r1.html").chmod(0o644)
    write(copy, "r2", copy / "r1.html")
    assert stat.S_IMODE((copy / "r1.html").stat().st_mode) == 0o600 and copy.snapshot().keys() == before.keys()


def test_an_unknown_label_is_refused(recorded, tmp_path):
    refusal = recorded.ledger("report", "r1", "--by", "arn", "-o", tmp_path / "page.html", code=2)
    assert "Did you mean 'arm'" in refusal.stderr and not (tmp_path / "page.html").exists()


def record_two_arms(project, count):
    """`count` control cells and then as many treatment cells, as the runner would write them. Cell 700 is the worst."""
    project.study("")
    project.run("--register-only")
    with WritableLedger(project / "study.ledger") as writable:
        journal = Journal(writable.writer, writable.newest)
        journal.record(r.Start())
        asking = r.Intent(method="POST", url="/chat", format="chat", model="m", asks_model=True, reserved=r.Reserved())
        for n in range(1, 2 * count + 1):
            journal.record(r.Begin(labels={"arm": "control" if n <= count else "treatment", "n": (n - 1) % count}), n)
            request = {"messages": [{"role": "user", "content": f"question {n}. " * 100}]}
            seq = journal.record(asking, n, payload=json.dumps(request).encode()).seq
            reply = json.dumps(completion(f"answer {n}. " * 30)).encode()
            journal.record(r.Return(status=200, whole=True, usage=Usage(10, 5)), n, seq, reply)
            journal.record(r.Score(name="grade", value=-1 if n == 700 else n % 7), n)
            journal.record(r.Result(error=r.Raised(type="builtins:OSError") if n == 2 * count - 1 else None), n)
            journal.end_task(journal.revision.tasks[n], r.Timing(provider=1000))
        closing.close(journal, writable.sealer, project.folder, exit_code=0)


def test_past_its_limits_a_page_samples_every_arm_and_keeps_the_worst(browser, recorded, write, tmp_path, monkeypatch):
    project = Project(tmp_path / "project", "", recorded.env["SEALS_HOME"])
    record_two_arms(project, 1000)
    monkeypatch.setattr(saving, "MAX_TEXT_BYTES", 100_000)
    monkeypatch.setattr(saving, "MAX_ROWS", 100)
    write(project, None, tmp_path / "page.html")
    page = Page(browser, (tmp_path / "page.html").as_uri()).open()
    assert_figures_are_those_of_show(page, ledger_json(project), "r1", "arm")
    for table in ("cells", "calls"):
        assert f"lists 100 of 2,000 {table}" in page.visit(f"r1/{table}").text(".left-out")
        assert page.texts("[data-focus=arm] option") == ["all", "control (50)", "treatment (50)"]
    assert "answer 700." in page.visit("r1/cells?sort=%2Bgrade").click(".rows tbody td").text("[data-reply]")
    assert "answer 1999." in page.visit("r1/cells?filter=failed").click(".rows tbody td").text("[data-reply]")
    assert "of 2,002 steps and files" in page.visit("r1/search?q=answer").text(".left-out")
    assert "isn't in the saved page" in page.visit("r1/cell/900").text("article")
    with viewing(project) as url:
        page = Page(browser, url).open('r1/search?q="answer 900."')
        assert page.text("#matches") == "1 match" and page.visit("r1/calls").text(".count") == "2,000 calls"
