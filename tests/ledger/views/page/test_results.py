"""The first screen: the verdict, the question and the result."""

import shlex
import sqlite3
from contextlib import closing

import pytest

from tests.ledger.views.page.studies import CONTROL, ODD_NAME, TREATED
from tests.support.pages import assert_differences_are_those_of_diff, assert_figures_are_those_of_show, ledger_json
from tests.support.project import Project

A4_WIDTH = 703  # CSS pixels between the page's margins
VIEWS = ("r1", "r1/cells", "r1/calls", "r1/cell/1", "r1/compare/r2", "r1/compare/r2/1-1", "r1/evidence", "r4")


def test_the_first_screen_has_the_verdict_its_signer_the_question_and_a_paired_result(saved, recorded):
    saved.open()
    assert saved.browser.current_url.endswith("#/r1")
    verdict = saved.text("#verdict")
    assert "The ledger verifies" in verdict and "A replay is not part of this verdict" in verdict
    assert f"Signed by {recorded.command('seals', 'fingerprint').stdout.split()[0]} trusted" in verdict
    assert saved.texts("h1") == ["Is <i>this</i> text?"]
    assert saved.run("return document.querySelector('.difference b').getBoundingClientRect().bottom < innerHeight")


@pytest.mark.parametrize("page", ["saved", "served"], indirect=True)
def test_every_figure_is_that_of_show_and_diff(page, recorded):
    page.open()
    for revision, by in (("r1", "arm"), ("r3", None), ("r4", None)):
        assert_figures_are_those_of_show(page, ledger_json(recorded), revision, by)
    assert_differences_are_those_of_diff(page, ledger_json(recorded), "r1", "arm", CONTROL, TREATED)


def test_an_interval_is_students_and_leaves_failed_cells_out(saved):
    # 0, 1 and 2: the mean is 1, and t(2) / sqrt(3) is 2.484.
    row = saved.open().texts('[data-score="inner"] .line:nth-child(2) > *')
    assert row[2:4] == ["1 (−1.484 to 3.484)", "n = 31 missing"]  # noqa: RUF001
    assert saved.texts(".score h3") == ["distance", ODD_NAME, "inner", "share"]  # one that never varies goes last


def test_a_reply_with_no_usage_makes_its_totals_lower_bounds(saved):
    assert saved.open().texts(".tile b")[2:] == ["≥600", "≥300", "≥$1.20"]
    assert saved.visit("r1/cells").column("cost")[4:7] == ["$0.04", "≥$0.02", "$0.02"]
    assert saved.visit("r1/calls?sort=%2Bcost&page=2").column("cost")[-2:] == ["$0.02", "unknown"]


def test_close_means_get_the_digits_that_tell_them_apart_and_exact_values_are_at_hand(saved):
    assert saved.open().texts('[data-score="distance"] .value b') == ["1,500.2", "1,500.5"]
    assert saved.texts('[data-score="share"] .value b') == ["0.99996"] * 2
    exact = saved.click("button", "Exact").texts('[data-score="distance"] .value b')
    assert [round(float(text), 9) for text in exact] == [1500.16, 1500.45]


def test_the_reader_chooses_the_grouping_and_the_baseline(page):
    page.open("r1").choose("Compare with", TREATED).reload()
    assert page.scores()["distance", CONTROL]["difference"][0] < 0
    assert page.choose("Group by", "n").texts('[data-score="inner"] .line:not(.head) .name') == ["0", "1", "2", "3"]


def test_a_frozen_revision_says_why_at_the_top_and_has_counts_and_no_means(saved):
    saved.open().choose("Revision", "r3 · frozen")
    assert "r3 froze (attestation). 1 quarantined: the model that served it is not the one" in saved.text("#why")
    assert saved.run("return document.getElementById('why').getBoundingClientRect().bottom < innerHeight")
    assert saved.texts('[data-score="right"] td')[1:] == ["2", "2"] and "2.006" not in saved.text("main")
    saved.click("#why a").click(".rows tbody tr")
    assert "The reply isn't attested" in saved.text("article") and saved.texts(".turn .text") == ["swapped"]


def test_the_replay_commands_that_the_page_gives_work(saved, copy):
    commands = [saved.open(name).text("#verdict .command") for name in ("r3", "r4")]
    assert ["--sealed-sources" in command for command in commands] == [True, False]
    for command in commands:
        copy.command(*shlex.split(command), env=copy.bare_env)


def test_a_study_with_no_cells_shows_its_steps_outputs_and_inputs(page):
    page.open("r4")
    assert page.texts("#usage td:nth-child(-n+3)") == [
        *("m", "generate.py Define the word…", "3"),
        *("judge", "judge.py Grade this answer: You said DEFINE THE WORD…", "3"),
    ]
    assert page.texts("#outputs thead th") == ["#", "answer", "grade"] and "mean grade 7" in page.text("#printed")
    assert page.run("const image = document.querySelector('#outputs img'); return image.naturalWidth") == 120
    assert page.texts("#inputs td")[:2] == ["words.txt", "in the project; no revision wrote it"]
    assert page.click("#outputs a", "grades.csv").click(".rows th a", "grade").column("grade") == ["2", "9", "10"]
    assert page.column("answer")[0].startswith("<b>You said")


def test_a_phone_gets_whole_names_readable_text_and_no_sideways_scrolling(saved):
    with saved.open().emulating(390):
        for view in VIEWS:
            assert not saved.visit(view).overflowing(), view
        saved.visit("r1")
        smallest = """return Math.min(...[...document.querySelectorAll('.score *, #timeline *')]
            .map((e) => parseFloat(getComputedStyle(e).fontSize)))"""
        cut = "return [...document.querySelectorAll('.line .name')].some((e) => e.scrollWidth > e.clientWidth)"
        assert saved.run(smallest) >= 12 and not saved.run(cut)
        assert saved.texts('[data-score="share"] .name')[1:] == [CONTROL, TREATED]


def test_paper_is_light_and_has_whole_tables(saved):
    def ink():
        return saved.run("return getComputedStyle(document.querySelector('.mean')).fill")

    light = saved.open() and ink()
    assert saved.click("[title='Light or dark']") and ink() != light
    with saved.emulating(A4_WIDTH, "print"):
        assert ink() == light
        for view in VIEWS:
            assert not saved.visit(view).overflowing(), view


def test_a_public_copys_page_says_how_to_check_it_and_all_that_is_withheld(recorded, report, tmp_path):
    recorded.ledger("export", "r1", tmp_path / "public", "--include", "labels")
    reviewer = Project(tmp_path / "public", "", tmp_path / "no keys")
    page = report(recorded, "r1", "--ledger", reviewer / "study.ledger")
    assert_figures_are_those_of_show(page, ledger_json(reviewer), "r1", "arm")
    withheld = {event.kind for event in reviewer.events() if event.data is None}
    assert set(page.run("return [...document.querySelectorAll('.withheld span')].map(e => e.dataset.kind)")) == withheld
    (tmp_path / "author.pem").write_text(recorded.command("seals", "fingerprint", "--pem").stdout)
    reviewer.command(*shlex.split(page.text("#verdict .command").replace("author.pem", "../author.pem")))
    assert "withholds every prompt" in page.visit("r1/cell/1").text("article")
    html = (tmp_path / "page.html").read_text(encoding="utf-8")
    assert "needle-" not in html and "broke<" not in html and "owned" not in html


def test_an_unknown_signer_is_not_proven_until_their_key_is_given(recorded, report, tmp_path):
    stranger = Project(tmp_path / "elsewhere", "", tmp_path / "no keys")
    verdict = report(stranger, "--ledger", recorded / "study.ledger", code=3).text("#verdict")
    assert "intact, but not proven" in verdict and "not trusted" in verdict
    key = next(recorded.folder.glob("study.seals/*.pem"))
    assert "The ledger verifies" in report(stranger, "--ledger", recorded / "study.ledger", "--key", key).text("h2")


def test_a_broken_ledgers_page_has_the_finding_and_nothing_else(copy, report, tmp_path):
    with closing(sqlite3.connect(copy / "study.ledger")) as database, database:
        database.execute("UPDATE events SET time = 1 WHERE kind = 'score'")
    page = report(copy, "r1", code=1).visit("r1/cells")
    assert "The ledger is broken" in page.text("main") and "broken_chain" in page.text("main")
    assert not page.texts("table, .tabs") and "needle-" not in (tmp_path / "page.html").read_text(encoding="utf-8")
