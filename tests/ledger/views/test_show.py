"""`ledger show`."""

import json
import shutil
import sqlite3
from contextlib import closing

import pytest

import ledger
from tests.support.project import Project
from tests.support.provider import completion
from tests.support.reading import HOSTILE, assert_inert, read, recorded, refusal, shown


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    return recorded(tmp_path_factory.getbasetemp())


def scores(figures):
    return {each["name"]: (each["n"], each["missing"], each["sum"], each["mean"]) for each in figures["scores"]}


def test_the_summary_counts_cells_calls_and_only_the_scores_of_completed_tasks(study):
    before = study.snapshot()
    found = json.loads(study.ledger("show", "--json").stdout)
    assert [found[key] for key in ("revision", "status", "stop_reason", "estimable")] == ["r1", "completed", None, True]
    assert found["cells"] == {"completed": 4, "failed": 1, "provider_missing": 2}
    quiet = dict.fromkeys(("unsent", "ambiguous", "quarantined", "late", "retries", "reused"), 0)
    assert found["calls"] == {"intents": 11, "returns": 11, "redrawn": 0, **quiet}
    assert scores(found)["correct"] == (4, 3, 3, 0.75)
    assert scores(found)["inner"] == (4, 3, 4, 1)  # a fifth completed, but inside a cell that failed
    assert scores(found)["overall"] == (1, 3, 5, 5)
    assert [found[key] for key in ("actions", "rejections", "abstentions", "failures")] == [7, 1, 2, 1]
    assert (found["accounting"]["actual"]["input_tokens"], found["unknown_usage"]) == (70, 1)
    assert [note["text"] for note in found["notes"]] == [HOSTILE]
    assert study.snapshot() == before


def test_groups_share_out_every_call_and_second_once_and_a_missing_cell_is_no_zero(study):
    found = shown(study, "--by", "arm")
    groups = {group["labels"]["arm"]: group for group in found["groups"]}
    assert {arm: group["calls"]["intents"] for arm, group in groups.items()} == {"a": 3, "b": 3, "gone": 1, None: 4}
    assert scores(groups["a"])["correct"] == (2, 1, 1, 0.5)
    assert scores(groups["gone"])["correct"] == (0, 1, None, None)
    assert groups["a"]["accounting"]["actual"]["cost_usd"] == 0.06
    with ledger.Ledger(study / "study.ledger") as opened:
        walls = [task.time["wall"] for task in opened.revision().tasks if task.parent is None]
    assert groups["a"]["time"]["wall"] == pytest.approx(sum(walls[:3]))
    assert found["time"]["wall"] == pytest.approx(sum(walls))
    inner = shown(study, "--by", "status")["groups"]
    assert len(inner) == 2 and sum(g["time"]["wall"] for g in inner) == pytest.approx(sum(walls), abs=0.005)


def test_the_terminal_form_fits_80_columns_and_keeps_hostile_text_as_text(study):
    for options in ((), ("--by", "arm", "--by", "n"), ("--by", "text")):
        output = read(study, "show", *options)
        assert_inert(output)
        assert max(map(len, output.splitlines())) <= 80
        assert "4 completed, 1 failed, 2 provider_missing" in output and "≥70" in output


def test_a_wrong_name_gets_the_nearest(study):
    assert refusal(study, "show", "--by", "arn") == (2, "r1 has no label 'arn'. Did you mean 'arm'?")
    assert refusal(study, "show", "r9")[0] == 2


def test_nothing_is_shown_of_a_broken_ledger(study, tmp_path):
    copy = Project(shutil.copytree(study.folder, tmp_path / "copy"), "", tmp_path / "keys")
    with closing(sqlite3.connect(copy / "study.ledger")) as database, database:
        database.execute("UPDATE events SET revision = 'r7' WHERE seq = 1")
    assert copy.ledger("show", code=1).stdout == ""
    for arguments in (("show", "r1"), ("log",), ("log", "--call", 1), ("restore", "r1", tmp_path / "out")):
        assert refusal(copy, *arguments)[0] == 1


def test_an_open_or_frozen_revision_has_counts_and_no_means_and_unknown_usage_is_no_zero(project, provider):
    provider.handler = lambda request, reply: reply.send({**completion("ok"), "usage": None})
    project.study("""
        def trial(n):
            ledger.score("s", 1)
            ask("x")
            if n:
                os._exit(1)
        ledger.map(trial, [{"n": 0}, {"n": 1}])
    """)
    project.run(code=None)
    found = shown(project)
    assert (found["status"], found["estimable"], found["cells"]) == ("open", False, {"completed": 1, "open": 1})
    assert scores(found) == {"s": (1, 1, None, None)}
    actual = found["accounting"]["actual"]
    assert [actual[key] for key in ("calls", "input_tokens", "output_tokens", "cost_usd")] == [2, None, None, None]
    project.ledger("freeze", "--reason", "enough")
    output = read(project, "show", "--by", "n")
    assert "r1 frozen (enough): not estimable" in output and "mean" not in output and "$0" not in output


def test_a_score_outside_every_task_is_dropped_if_a_request_there_went_unanswered(project, provider):
    provider.handler = lambda request, reply: reply.send({}, 500)
    project.study("""
        client.post(URL, json=body("x"))
        ledger.score("outside", 0)
        with ledger.task(n=1):
            ledger.score("wild", float("inf"))
            ledger.score("wild", float("-inf"))
    """)
    project.run(code=3)
    assert scores(shown(project)) == {"outside": (0, 0, None, None), "wild": (2, 0, None, None)}
    assert "nan" in read(project, "show")


def test_a_public_copy_shows_the_same_figures(study, tmp_path):
    study.ledger("export", tmp_path / "public")
    public = Project(tmp_path / "public", "", study.env["SEALS_HOME"])
    original, copy = shown(study), shown(public)
    assert copy["public"] and [note["text"] for note in copy["notes"]] == [None]
    for key in ("status", "cells", "calls", "accounting", "scores", "time"):
        assert copy[key] == original[key]
    assert "--include labels" in refusal(public, "show", "--by", "arm")[1]
    assert "public copy" in refusal(public, "restore", "r1", tmp_path / "out")[1]
    assert "re: a0" not in read(public, "log", "--bodies") and "public copy" in read(public, "show")
    with ledger.Ledger(public / "study.ledger") as opened:
        revision = opened.revision()
        assert (revision.requests, revision.facts, revision.cells[0].labels) == ([], [], {})
        assert [row["input_tokens"] for row in revision.rows("cells")[:2]] == [10, 10]
        assert sum(row["value"] or 0 for row in revision.rows("scores") if row["name"] == "correct") == 3
