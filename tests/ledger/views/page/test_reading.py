"""Tables, transcripts, search and comparisons, by mouse and by keyboard."""

import json
import random

import pytest
from selenium.webdriver import Keys

from tests.ledger.views.page.studies import CONTROL, HOSTILE, LONG, TREATED, TURNS


def test_the_mouse_finds_the_worst_cells_and_reads_them_in_that_order(page):
    page.open("r1").click(".tabs a", "Cells").choose("status", "completed (6)")
    page.click(".rows th a", "distance").click(".rows th a", "distance").reload()
    assert page.column("#") == ["7", "3", "6", "2", "1", "5"] and page.text(".count") == "6 of 8 cells"
    assert page.click(".rows tbody td").text("h1").startswith("Cell 7")
    assert page.click("[rel=next]").reload().text("h1").startswith("Cell 3") and "2 of 6" in page.text(".position")
    assert page.click(".neighbours li:last-child a").text("h1").startswith("Cell 5")
    page.browser.back()
    assert page.settled().text("h1").startswith("Cell 3")


def test_the_keyboard_alone_filters_opens_and_turns_cells(saved):
    saved.open("r1/cells").press("f", "distance<1500.3 n!=0 control", Keys.ENTER)
    assert saved.column("#") == ["2"]
    saved.press("f", Keys.BACKSPACE * len(" control"), Keys.HOME, Keys.DELETE * len("distance<1500.3"), Keys.ESCAPE)
    assert saved.press("j", "j", Keys.ENTER).text("h1").startswith("Cell 3")
    assert saved.press("j").text("h1").startswith("Cell 4") and "ValueError: <b>broke</b>" in saved.text(".callout")
    assert saved.press("k", "k", "k").text("h1").startswith("Cell 2")
    assert saved.press("u").column("#") == ["2", "3", "4", "6", "7", "8"]


def test_calls_filter_by_label_model_cost_and_time(page):
    def count(revision, words):
        return page.visit(f"{revision}/calls?filter={words}").text(".count")

    page.open()
    assert count("r1", "n%3D2+cost>0.01+seconds<60") == f"{TURNS + 2} of {TURNS + 11} calls"
    assert count("r1", "seconds>60") == f"0 of {TURNS + 11} calls"
    assert count("r4", "model%3Djudge") == count("r4", "program~GENERATE") == "3 of 6 calls"


def test_a_cell_opens_to_its_facts_nested_scores_actions_and_conversation_in_order(page):
    page.open("r1/cell/2")
    kinds = page.run("return [...document.querySelectorAll('.step')].map(e => e.dataset.kind)")
    assert kinds == ["fact", "request", "fact", "action", "score", "score", "score", "task", "score"]
    assert page.texts("#cell-scores dt")[-1].split() == ["inner", "check", "1"]
    assert page.texts("#cell-scores dd") == ["1,500", "0.99996", "Infinity", "1"]
    assert page.texts("#cell-facts dd")[1] == "You said IS NEEDLE-1 QUICK ? and I agree"
    assert page.texts('[data-kind="action"] .text') == ['{"thing": "pebble"}', "6"]
    assert "doesn't count" in page.visit("r1/cell/4").text("#cell-scores")


def test_a_late_prompt_is_read_whole_in_one_click_with_what_is_new_marked(page):
    last = ".step.call:last-of-type"
    assert len(page.open("r1/cell/3").texts(f"{last} .turn")) == 2
    assert page.texts(f"{last} .fresh") == [str(TURNS - 1)]
    page.click(f"{last} .earlier")
    assert len(page.texts(f"{last} .prompt .turn")) == 2 * TURNS and page.texts(f"{last} .text")[0] == "Count along."
    page.click(f"{last} .seq").reload()
    assert len(page.texts(".prompt .turn")) == 2 * TURNS and '"model": "m"' in page.text("article")
    assert page.texts("[data-new] .text") == [f"This is the message of turn {TURNS - 1} in a long chat."]


def test_a_word_in_the_middle_of_a_long_reply_is_found_and_shown(page):
    page.open("r1").press("/", "banderSN")
    assert page.text("#matches") == "1 match" and page.texts(".hits mark") == ["Bandersn"]
    page.press(Keys.ENTER, Keys.ENTER).reload()
    assert page.texts(".target .text") == ["Be long.", LONG]
    seen = """const {x, y, width, height} = document.querySelector('.target mark').getBoundingClientRect();
        return document.elementFromPoint(x + width / 2, y + height / 2).tagName"""
    assert page.run(seen) == "MARK"


@pytest.mark.parametrize("page", ["saved", "served"], indirect=True)
def test_search_takes_several_words_phrases_and_labels_and_covers_facts_actions_and_files(page):
    def matches(words, revision="r1"):
        page.run("go(address(arguments[0], {q: arguments[1]}))", f"{revision}/search", words)
        return int(page.settled().text("#matches").split()[0])

    page.open()
    assert matches("agree needle-2") == 4  # two replies, and two facts that repeat them
    assert matches(f'agree needle-2 arm="{TREATED}"') == 2
    assert matches(f'agree arm="{CONTROL[:20]}"') == matches('"agree needle-2"') == 0
    assert matches('"turn 7 in"') == 1  # where it first appears, though every later prompt has it
    # Each of these but the second is also in the study's source.
    assert (matches("pebble"), matches("😀 n=1"), matches("broke</b>"), matches('"\\"owned\\""')) == (9, 2, 3, 2)
    assert matches("mean grade 7", "r4") == 2 and page.texts(".hits b")[-1].endswith("judge.py")


def test_two_revisions_are_compared_down_to_the_words_of_a_reply(page, recorded):
    page.open("r3").click(".tabs a", "Revisions")
    assert page.texts("tbody td:first-child") == ["r1", "r2", "r3", "r4"]
    page.click("tbody a", "changes from r1")
    assert page.text("#summary") == json.loads(recorded.ledger("diff", "r1", "r2", "--json", code=1).stdout)["summary"]
    page.click(".rows tbody tr:nth-child(6) td").reload()
    assert page.texts(".step del") == ["quick", "QUICK"] and page.texts(".step ins") == ["slow", "SLOW"]
    assert "the same on both sides" in page.text(".same")


def test_a_paired_difference_leads_to_its_pairs_of_cells(saved):
    saved.open().click(".pairs").click(".rows tbody tr:nth-child(2) td")
    assert saved.texts(".step ins")[0] == "😀 if treated" and "no such call" in saved.text(".step")


def test_the_word_comparison_finds_a_longest_common_subsequence(saved):
    def longest(a, b):
        row = [0] * (len(b) + 1)
        for x in a:
            before = row[:]
            for j, y in enumerate(b):
                row[j + 1] = before[j] + 1 if x == y else max(row[j], before[j + 1])
        return row[-1]

    draw = random.Random(1)
    cases = [[draw.choices("abc", k=draw.randrange(12)) for _ in "ab"] for _ in range(500)]
    found = saved.open().run("return arguments[0].map(([a, b]) => common(a, b))", cases)
    for (a, b), pairs in zip(cases, found, strict=True):
        assert len(pairs) == longest(a, b) and all(a[i] == b[j] for i, j in pairs)
        assert all(list(places) == sorted(set(places)) for places in zip(*pairs, strict=True))


def test_users_text_stays_text_in_every_view(page):
    spelled_out = HOSTILE.replace("\x1b", "\\x1b").replace("\u202e", "\\u202e")
    assert page.open("r1/cell/1").texts("[data-reply] .text")[-1] == spelled_out
    for view in ("", "/cells", "/calls", "/cell/1", "/search?q=script", "/compare/r2/1-1", "/file/0", "/<i>"):
        assert not page.visit(f"r1{view}").texts("main :is(script, img, [onload], [onerror], h1 i)"), view
        assert page.browser.title not in ("owned", "1")


def test_an_address_that_leads_nowhere_says_so(page):
    page.open()
    for address in ("r9", "r1/constructor", "r1/cell/999", "r1/call/1", "r1/file/99", "r1/compare/r9", "r1/arms/9/0/1"):
        assert page.visit(address).texts(".left-out"), address
    assert page.visit("r1/cells?page=-3&sort=?nothing").column("#") == list("12345678")
