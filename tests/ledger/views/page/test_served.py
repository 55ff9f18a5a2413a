"""What is special to `ledger view`."""

import sqlite3
import sys
import threading
import time
from contextlib import closing
from http.client import HTTPConnection
from urllib.parse import urlsplit

from tests.support.pages import Page, viewing
from tests.support.project import Project, finish
from tests.support.provider import Provider


def ask(url, path, method="GET", **headers):
    with closing(HTTPConnection("127.0.0.1", urlsplit(url).port, timeout=60)) as connection:
        connection.request(method, path, headers=headers)
        response = connection.getresponse()
        return response.status, response.read()


def test_it_answers_only_its_own_address(served_url):
    address = urlsplit(served_url)
    data = "data?name=r1/cell/1"
    assert address.hostname == "127.0.0.1" and b"needle" in ask(served_url, address.path + data)[1]
    assert ask(served_url, address.path, Host="localhost:8000")[0] == 200  # as through `ssh -L`
    refused = [
        *(ask(served_url, path) for path in ("/", f"/{data}", f"//{data}", f"{address.path[:-2]}/{data}")),
        *(ask(served_url, address.path + data, Host=host) for host in ("rebound.example", "127.0.0.1.example", "")),
    ]
    assert set(refused) == {(403, b"Open the address that `ledger view` printed.\n")}
    assert ask(served_url, address.path + data, "POST")[0] == 501
    assert ask(served_url, address.path + "../study.ledger")[0] == 404


def test_it_writes_nothing_in_the_project_and_leaves_no_index_behind(browser, copy, tmp_path):
    (tmp_path / "tmp").mkdir()
    copy.env["TMPDIR"] = str(tmp_path / "tmp")
    before = copy.snapshot()
    with viewing(copy) as url:
        assert Page(browser, url).open("r1/search?q=pebble").text("#matches") == "9 matches"
        assert copy.snapshot() == before and not list((tmp_path / "tmp").iterdir())
    assert copy.snapshot() == before


def test_the_browser_is_led_to_the_address_without_having_it_in_its_arguments(browser, copy, tmp_path):
    opener, opened = tmp_path / "opener", tmp_path / "opened"
    opener.write_text(f'#!/bin/sh\necho "$@" > "{opened}.part" && mv "{opened}.part" "{opened}"\n')
    opener.chmod(0o755)
    process = copy.start("ledger", "view", env={**copy.env, "BROWSER": str(opener)})
    try:
        url = process.stdout.readline().strip()
        deadline = time.monotonic() + 60
        while not opened.exists() and time.monotonic() < deadline:
            time.sleep(0.05)
        assert urlsplit(url).path not in opened.read_text()
        browser.get(opened.read_text().strip())
        Page(browser, url).wait_for("#verdict", "The ledger verifies")
    finally:
        process.terminate()
        finish(process, None)


def test_a_taken_port_and_a_missing_ledger_are_plain_errors(recorded, served_url):
    assert "--port" in recorded.ledger("view", "--port", urlsplit(served_url).port, code=2).stderr
    assert "There is no ledger" in recorded.ledger("view", "--ledger", "none.ledger", code=2).stderr


def test_it_follows_a_run_from_its_first_call_to_its_seal(browser, recorded, tmp_path):
    allowed = threading.Semaphore(0)

    def answer(request, reply):
        allowed.acquire(timeout=90)
        reply.chat(f"reply number {request.number}")

    with Provider(answer) as provider:
        project = Project(tmp_path / "project", provider.url, recorded.env["SEALS_HOME"])
        project.study("ledger.map(lambda n: ledger.score('size', len(ask('hi'))), [{'n': 1}, {'n': 2}], concurrency=1)")
        project.run("--register-only")
        with viewing(project) as url:
            page = Page(browser, url).open("r1/calls")
            run = project.start("ledger", "run", "study.py")
            try:
                page.wait_for("main", "pending")
                assert page.visit("r1/search?q=number").text("#matches") == "0 matches"
                allowed.release()
                page.wait_for(".hits", "reply number 1")
                assert "r1 is still open" in page.visit("r1").text("#why")
            finally:
                allowed.release(2)
                finish(run)
            page.wait_for(".score", "14")
            page.wait_for("#verdict", "The ledger verifies")
            project.run("--register-only", "--new")  # it keeps no writer out
            page.wait_for("#bar", "r2")
    project.verify()


def test_a_ledger_that_is_altered_while_it_is_shown_is_called_broken(browser, copy):
    with viewing(copy) as url:
        page = Page(browser, url).open("r1/cell/1")
        with closing(sqlite3.connect(copy / "study.ledger")) as database, database:
            database.execute("UPDATE events SET time = 1 WHERE kind = 'score'")
        page.wait_for("main", "The ledger is broken")
        assert b"needle" not in ask(url, urlsplit(url).path + "data?name=r1/cell/1")[1]
    page.wait_for("#trouble", "doesn't answer")


def test_the_page_needs_no_plotting_library(recorded, tmp_path):
    script = "from ledger.cli import cli; import sys\ntry: cli()\nfinally: print(*sys.modules)"
    loaded = recorded.command(sys.executable, "-c", script, "report", "-o", tmp_path / "page.html").stdout.split()
    assert "ledger.views.report.page" in loaded and not {"matplotlib", "numpy"} & set(loaded)
