"""`ledger report`, as a file and in headless Chromium."""

import json
import shutil
import sqlite3
import stat
from contextlib import closing

import pytest

from ledger.evidence.journal import Journal
from ledger.evidence.writing import WritableLedger
from ledger.providers.records import Usage
from ledger.runner import closing as ending
from ledger.state import records as r
from ledger.views.report import outcomes, timeline, transcripts
from ledger.views.report.page import write_report
from seals.errors import Unusable
from seals.keys import trusted
from tests.support.browser import chromium
from tests.support.project import Project
from tests.support.provider import Provider, completion

REPLY = '</pre></details><script>document.title="owned"</script><img src=x onerror="document.title=1">\x1b[2J\u202e'
LABEL = '"><svg onload=x>$\\b{$ 漢'

STUDY = f"""
def trial(arm, n):
    ask(f"needle-{{n}} of {{arm}}")
    ledger.score({LABEL!r}, n + 10 * (arm == "plain"))
    ledger.score("odd", [float("nan"), float("inf"), 1e308, 0][n])
    if n == 3:
        raise ValueError("<b>broke</b>")

list(ledger.map(trial, [{{"arm": arm, "n": n}} for arm in ("plain", {LABEL!r}) for n in range(4)]))
"""
PROTOCOL = 'question = "Is <i>this</i> text?"\nlimitations = ["Few cells."]\n[budget]\ncalls = 20\n'
ATTESTED = '[[attest]]\nvia = "response"\nmodels = { m = "m" }\n'


def answer(request, reply):
    if request.prompt == "swapped":
        reply.chat("QUARANTINED-TEXT", model="another")
    else:
        reply.chat(REPLY)


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    """r1 completed, and its page is r1.html. r2 scored two cells, and then froze on a quarantined reply."""
    base = tmp_path_factory.mktemp("report")
    with Provider(answer) as provider:
        project = Project(base / "my étude", provider.url, base / "keys")
        project.study(STUDY, protocol=PROTOCOL)
        project.run()
        project.study(
            """
            def trial(text):
                ask(text)
                ledger.score("right", 0.7531)
            list(ledger.map(trial, [{"text": text} for text in ("a", "b", "swapped", "c")], concurrency=1))
            """,
            protocol=PROTOCOL + ATTESTED,
        )
        project.run(code=3)
    project.ledger("report", "r1", "-o", "r1.html")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SEALS_HOME", str(base / "keys"))
        yield project


@pytest.fixture
def copy(recorded, tmp_path):
    return Project(shutil.copytree(recorded.folder, tmp_path / "copy"), "", recorded.env["SEALS_HOME"])


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    with chromium(tmp_path_factory.mktemp("profile")) as running:
        yield running


@pytest.fixture
def page(browser, recorded):
    browser.get("about:blank")
    browser.get_log("performance")
    browser.get((recorded / "r1.html").as_uri())
    return browser


def report(ledger, name, path):
    write_report(ledger, name, path, (), trusted())
    return path.read_text(encoding="utf-8")


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def texts(page, selector):
    return page.execute_script("return [...document.querySelectorAll(arguments[0])].map(e => e.textContent)", selector)


def test_the_page_opens_with_the_verdict_and_says_that_it_is_no_replay(page):
    first = texts(page, "main > :first-child")[0]
    assert "The ledger verifies" in first and "A replay is not part of this verdict" in first
    targets = page.execute_script("return [...document.querySelectorAll('nav a')].map(a => a.hash)")
    assert len(targets) == 10 and all(texts(page, target) for target in targets)


def test_the_page_loads_nothing_and_breaks_no_rule_of_its_own_policy(page):
    messages = [json.loads(entry["message"])["message"] for entry in page.get_log("performance")]
    requests = [each["params"]["request"]["url"] for each in messages if each["method"] == "Network.requestWillBeSent"]
    assert [url for url in requests if not url.startswith("chrome")] == [page.current_url]
    assert page.get_log("browser") == []
    page.execute_script("document.body.append(Object.assign(document.createElement('script'), {text: 'ran = 1'}))")
    assert page.execute_script("return window.ran") is None
    assert "Content Security Policy" in page.get_log("browser")[0]["message"]


def test_hostile_replies_and_labels_stay_text(page):
    assert texts(page, "h1") == ["Is <i>this</i> text?"]
    assert texts(page, ".reply pre") == [REPLY.replace("\x1b", "\\x1b").replace("\u202e", "\\u202e")] * 8
    assert LABEL in texts(page, "#scores h3")[0] and LABEL in texts(page, "#scores svg text")
    assert "ValueError: <b>broke</b>" in texts(page, "#cells td")
    assert len(texts(page, "script")) == 1 and not texts(page, "img, i, [onload], [onerror], td b")


def test_scores_have_their_mean_and_interval_and_leave_failed_cells_out(page):
    # 10, 11 and 12: the mean is 11, and t(2) / sqrt(3) is 2.484.
    assert texts(page, "#scores tbody tr:first-child td") == [LABEL, "plain", "3", "1", "11", "8.516 to 13.48"]
    assert len(texts(page, ".rows .cell.completed")) == 6 and len(texts(page, ".rows .cell.failed")) == 2


def test_the_keyboard_alone_searches_and_opens_a_transcript(page):
    from selenium.webdriver import ActionChains, Keys

    ActionChains(page).send_keys("/", "NEEDLE-2 of plain").perform()
    assert texts(page, "#matches") == ["1 of 8 match"] and len(texts(page, ".call:not([hidden])")) == 1
    ActionChains(page).send_keys(Keys.TAB, Keys.ENTER).perform()
    assert texts(page, ".call[open] pre")[0] == "needle-2 of plain"
    ActionChains(page).send_keys("/", "nowhere").perform()
    assert texts(page, "#matches") == ["0 of 8 match"]


def test_plots_follow_the_theme_and_paper_is_always_light(page):
    def inks():
        script = (
            "const style = (selector) => getComputedStyle(document.querySelector(selector));"
            "return [style('body').color, style('#scores svg g > g > g > text:last-of-type').fill]"
        )
        return page.execute_script(script)

    light = inks()
    page.find_element("id", "theme").click()
    assert all(before != after for before, after in zip(light, inks(), strict=True))
    page.execute_cdp_cmd("Emulation.setEmulatedMedia", {"media": "print"})
    on_paper = inks(), page.find_element("tag name", "nav").is_displayed()
    page.execute_cdp_cmd("Emulation.setEmulatedMedia", {"media": ""})
    assert on_paper == (light, False)


def test_a_frozen_revision_has_counts_no_means_and_no_quarantined_reply_even_after_unblinding(copy):
    assert b"QUARANTINED-TEXT" in copy.stored_bytes()
    with WritableLedger(copy / "study.ledger") as writable:
        writable.unblind("r2")
    html = report(copy / "study.ledger", None, copy / "r2.html")
    assert "Not estimable" in html and "2 completed" in html and "1 quarantined" in html
    assert "the model that served it is not the one accepted" in html and "Unblinded" in html
    assert "QUARANTINED-TEXT" not in html and "0.7531" not in html and "Mean" not in html


def test_a_public_copys_page_has_the_same_scores_and_no_transcript(recorded, tmp_path):
    recorded.ledger("export", tmp_path / "public", "--include", "labels")
    html = report(tmp_path / "public/study.ledger", "r1", tmp_path / "public.html")
    assert "The ledger verifies" in html and "public copy" in html and "8.516 to 13.48" in html
    assert "needle" not in html and "broke&lt;" not in html and "owned" not in html
    inside = ("--ledger", tmp_path / "public/study.ledger", "-o", tmp_path / "public/report.html")
    assert "outside that folder" in recorded.ledger("report", *inside, code=2).stderr


def test_an_unknown_signer_is_not_proven_until_their_key_is_given(recorded, tmp_path):
    stranger = Project(tmp_path, "", tmp_path / "no keys")
    arguments = ("report", "--ledger", recorded / "study.ledger", "-o", "page.html")
    stranger.ledger(*arguments, code=3)
    assert "intact, but not proven" in (stranger / "page.html").read_text(encoding="utf-8")
    stranger.ledger(*arguments, "--key", next(recorded.folder.glob("study.seals/*.pem")))
    assert "The ledger verifies" in (stranger / "page.html").read_text(encoding="utf-8")


def test_a_broken_ledgers_page_has_the_finding_and_nothing_else(copy):
    with closing(sqlite3.connect(copy / "study.ledger")) as database, database:
        database.execute("UPDATE events SET time = 1 WHERE kind = 'score'")
    copy.ledger("report", "r1", "-o", "r1.html", code=1)
    html = (copy / "r1.html").read_text(encoding="utf-8")
    assert "The ledger is broken" in html and "broken_chain" in html
    assert "verifies" not in html and "needle" not in html and "<svg" not in html


def test_only_an_earlier_report_is_overwritten_and_transcripts_are_for_the_owner_alone(copy):
    copy.write("mine.html", "<!doctype html>\n<p>mine")
    (copy / "link.html").symlink_to("r1.html")
    before = copy.snapshot()
    for name in ("study.ledger", "study.seals/0001-r1-registration.json", "study.seals", "mine.html", "link.html"):
        with pytest.raises(Unusable, match="isn't an earlier report"):
            report(copy / "study.ledger", "r1", copy / name)
    assert copy.snapshot() == before and mode(copy / "r1.html") == 0o600
    (copy / "r1.html").chmod(0o644)
    assert "Not estimable" in report(copy / "study.ledger", "r2", copy / "r1.html")
    assert mode(copy / "r1.html") == 0o600 and copy.snapshot().keys() == before.keys()


def test_past_its_limits_the_page_keeps_what_went_wrong_and_says_what_it_left_out(recorded, tmp_path, monkeypatch):
    monkeypatch.setattr(transcripts, "MAX_TRANSCRIPTS", 1)
    monkeypatch.setattr(timeline, "MAX_SPANS", 2)
    monkeypatch.setattr(outcomes, "MAX_GRID_CELLS", 2)
    html = report(recorded / "study.ledger", "r2", tmp_path / "page.html")
    for left_out in ("2 of 3 transcripts", "1 of 3 calls in the timeline", "2 of 4 cells in the grid"):
        assert f"Left out: {left_out}" in html
    assert "<pre>swapped</pre>" in html and 'class="cell quarantined" title' in html


def record_many(project, count):
    """One cell, call and score each, written as the runner would write them."""
    project.study("")
    project.run("--register-only")
    with WritableLedger(project / "study.ledger") as writable:
        journal = Journal(writable.writer, writable.newest)
        journal.record(r.Start())
        asking = r.Intent(method="POST", url="/chat", format="chat", model="m", asks_model=True, reserved=r.Reserved())
        for n in range(1, count + 1):
            journal.record(r.Begin(labels={"arm": "ab"[n % 2], "n": n}), n)
            request = {"messages": [{"role": "user", "content": f"question {n}. " * 100}]}
            seq = journal.record(asking, n, payload=json.dumps(request).encode()).seq
            reply = json.dumps(completion(f"answer {n}. " * 30)).encode()
            journal.record(r.Return(status=200, whole=True, usage=Usage(10, 5)), n, seq, reply)
            journal.record(r.Score(name="right", value=n % 3 % 2), n)
            journal.record(r.Result(), n)
            journal.end_task(journal.revision.tasks[n], r.Timing(provider=1000))
        ending.close(journal, writable.sealer, project.folder, exit_code=0)


@pytest.mark.heavy
def test_the_page_of_100_000_calls_opens_scrolls_and_searches(recorded, browser, tmp_path):
    project = Project(tmp_path, "", recorded.env["SEALS_HOME"])
    record_many(project, 100_000)
    project.ledger("report", "-o", "large.html")
    assert (project / "large.html").stat().st_size < 5 << 20
    browser.get((project / "large.html").as_uri())
    assert "Left out: 99,000 of 100,000 transcripts" in "".join(texts(browser, ".left-out"))
    assert browser.execute_script("document.getElementById('limitations').scrollIntoView(); return scrollY") > 0
    browser.find_element("id", "search").send_keys("answer 777.")
    assert texts(browser, "#matches") == ["1 of 1000 match"]
