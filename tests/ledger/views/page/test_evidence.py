"""What the page says of time stamps, pipelines, batches, pictures and credentials."""

import shlex
import shutil

import pytest

from samples.simulated_provider import Faults, SimulatedProvider
from tests.ledger.credentials.test_studies import token
from tests.ledger.money import test_jobs
from tests.support.pages import Page, assert_figures_are_those_of_show, ledger_json, viewing
from tests.support.project import Project
from tests.support.sample_runs import ROOT
from tests.support.stamp_service import StampService

PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="


def test_a_time_stamp_is_trusted_only_with_its_services_root(project, report, tmp_path):
    with StampService(tmp_path / "service") as service:
        project.study("print(1)", start="", protocol=f'[timestamp]\nurl = "{service.url}"\n')
        project.run()
    stamps = project.verify("--tsa-cert", service.root)["stamps"]
    assert f"registered by {stamps[0]['time']} unchecked" in report(project).text(".stamp")
    page = report(project, "--tsa-cert", service.root)
    assert f"registered by {stamps[0]['time']} trusted" in page.text(".stamp")
    assert page.visit("r1/evidence").texts("#seals td .badge") == ["trusted"] * len(stamps)


def test_an_input_names_the_revision_that_wrote_it_and_an_edit_is_said_at_the_top(project, report):
    project.write("make.py", "open('a.txt', 'w').write('1'); open('b.txt', 'w').write('2')")
    project.write("use.py", "print(open('a.txt').read(), open('b.txt').read(), open('../far.txt').read())")
    project.write("../far.txt", "3")
    project.ledger("run", "make.py")
    project.write("b.txt", "better")
    project.ledger("run", "use.py")
    project.ledger("retire", "r1")
    page = report(project)
    assert page.text("#edited") == "Its input b.txt was edited after r1 wrote it."
    assert page.texts("#inputs td:nth-child(2)") == [
        *("written by r1", "written by r1, and edited since", "outside the project; no revision wrote it")
    ]
    assert "r1 is retired" in page.click("#inputs a", "r1").text(".question")
    assert page.visit("r1/revisions").texts("td .badge") == ["completed", "retired", "completed", "current"]


def test_a_batch_reads_as_its_requests(project, report):
    with SimulatedProvider(Faults(job_polls=2)) as provider:
        project.env["OPENAI_BASE_URL"] = provider.base_url
        project.study(test_jobs.PLAIN, start=test_jobs.START, protocol=test_jobs.PRICES)
        project.run()
    page = report(project)
    assert_figures_are_those_of_show(page, ledger_json(project), "r1")
    page.visit('r1/search?q="Question 37?"').click(".hits li:last-child a")
    assert len(page.texts(".item")) == 50 and page.texts(".item b")[0] == "batch item q37"
    assert page.texts(".item .text")[0] == "Question 37?" and "The job is still running" in page.text(".steps")


def test_a_picture_in_a_prompt_is_shown_and_one_that_is_linked_to_is_not_loaded(project, report):
    project.study(f"""
        urls = "data:image/png;base64,{PIXEL}", URL + "/linked.png"
        parts = [{{"type": "image_url", "image_url": {{"url": url}}}} for url in urls]
        client.post(URL, json=body([{{"type": "text", "text": "What is this?"}}, *parts]))
    """)
    project.run()
    page = report(project).visit("r1/cell/0")
    assert page.run("return [...document.images].map((image) => image.naturalWidth)") == [1]


def test_a_credential_that_was_learnt_too_late_stays_hidden_when_its_revision_is_read_again(project, browser, report):
    key = token(28)
    project.study(f"""
        mine = "{key}"
        with ledger.task(arm=mine):
            ledger.fact("setting", mine)
            ask("remember " + mine)
        client.post(URL, json=body("after"), headers={{"x-api-key": mine}})
    """)
    project.run()
    assert project.events("exposure")
    project.study("print(1)", start="")
    for _ in range(2):  # more revisions than stay in memory
        project.run()
    assert key not in report(project, "r1").browser.page_source
    with viewing(project) as url:
        page = Page(browser, url).open("r1/cell/1").visit("r2").visit("r3")
        assert "remember" in page.open("r1/cell/1").text("main") and key not in browser.page_source
        assert page.visit(f"r1/search?q={key}").text("#matches") == "0 matches"


def test_a_replayable_exports_page_is_private_and_its_replay_command_works(project, report, tmp_path):
    for prompt in ("an abandoned draft", "the final prompt"):
        project.study(f"print(ask({prompt!r}, model='simulated/m'))")
        project.run()
    project.ledger("export", "--replayable", tmp_path / "export")
    reviewer = Project(tmp_path / "export", "", tmp_path / "no keys")
    key = tmp_path / "author.pem"
    key.write_text(project.command("seals", "fingerprint", "--pem").stdout)
    page = report(reviewer, "--key", key)
    assert "Withheld from this copy" in page.text("#verdict") and "the final prompt" in page.text("#usage")
    reviewer.command(*shlex.split(page.text("#verdict .command").replace("author.pem", "../author.pem")))
    assert "public copy" in page.visit("r1").text("#verdict") and page.texts(".standing .badge")[-1] == "simulated"
    assert "abandoned draft" not in page.browser.page_source and (tmp_path / "page.html").stat().st_mode & 0o77 == 0


@pytest.mark.heavy
def test_a_ledger_of_format_1_has_a_page(project, report):
    shutil.copytree(ROOT / "tests/kept/format-1", project.folder, dirs_exist_ok=True)
    page = report(project, code=3)  # its signer is unknown here
    for revision in project.verify(code=3)["revisions"]:
        assert_figures_are_those_of_show(page, ledger_json(project), revision)
