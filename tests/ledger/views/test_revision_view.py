"""`Ledger.revision()` and its tables."""

import math
import re
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

import ledger
from ledger.views.rows import flat
from seals.errors import Unusable
from tests.support.reading import HOSTILE, recorded


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    return recorded(tmp_path_factory.getbasetemp())


@pytest.fixture(scope="module")
def revision(study):
    with ledger.Ledger(study / "study.ledger") as opened:
        yield opened.revision()


def test_only_a_completed_cell_has_a_value(revision):
    assert (revision.name, revision.status, revision.estimable, revision.restarts) == ("r1", "completed", True, 0)
    assert revision.protocol.budget.calls == 50
    assert [(cell.status, cell.value) for cell in revision.cells[:5]] == [
        ("completed", ("a", 0)),
        ("completed", ("a", 1)),
        ("failed", None),
        ("completed", ("b", 0)),
        ("provider_missing", None),
    ]
    assert [cell.error for cell in revision.cells[1:3]] == [None, "ValueError: no good"]
    assert [cell.abstained for cell in revision.cells[:2]] == [True, False]


def test_a_request_belongs_to_its_own_task_and_reads_as_a_conversation(revision):
    (inner,) = revision.cells[0].children
    (request,) = inner.requests
    assert inner.labels == {"arm": "a", "n": 0, "status": "inner"} and not revision.cells[0].requests
    assert [(m.role, m.text) for m in request.messages + request.reply] == [("user", "a0"), ("assistant", "re: a0")]
    assert (request.model, request.status, request.state, request.task) == ("m", 200, "returned", inner)
    assert (request.input_tokens, request.output_tokens, request.cost_usd) == (10, 5, 0.02)
    assert request.url.endswith("/chat/completions") and b'"a0"' in request.body and b"re: a0" in request.reply_body


def test_requests_outside_every_task_are_listed_with_unknown_usage_as_none(revision):
    zipped, stream, picture = (request for request in revision.requests if request.task is None)
    assert zipped.reply[0].text == "small \ud800"
    assert (stream.reply[0].text, stream.input_tokens, stream.cost_usd) == ("one two", None, None)
    assert (picture.method, picture.reply_body, picture.reply) == ("GET", b"\xff\x00", [])


def test_actions_include_rejections_and_resubmissions_and_a_recall_names_what_it_read(revision):
    first, second = (cell.actions[0] for cell in revision.cells[:2])
    assert (first.name, first.args, first.accepted, first.error) == ("measure", {"x": 0}, True, None)
    assert first.result[0] == 0 and math.isnan(first.result[1])
    again, rejected = revision.tasks[-1].actions
    assert (again.resubmission_of, again.accepted, again.result[0]) == (first.seq, True, 0)
    assert (rejected.accepted, rejected.args, rejected.result) == (False, {"x": 9}, None) and "False" in rejected.error
    (recall,) = revision.cells[1].recalls
    assert (recall.name, recall.labels, recall.results) == ("measure", {"arm": "a"}, [first.seq, second.seq])
    assert revision.cells[3].recalls[0].results == [revision.cells[3].actions[0].seq]


def test_facts_come_back_exactly(revision):
    assert [(fact.name, fact.value) for fact in revision.facts] == [("odd", ["\ud800", b"\xff", 2**70, math.inf])]


def test_the_time_categories_sum_to_the_wall_time(revision):
    time = revision.cells[0].time
    assert time["actions"] > 0 and time["provider"] > 0 and time["loading"] == 0
    assert time["wall"] == pytest.approx(sum(time[k] for k in ("provider", "actions", "recall", "recorder", "rest")))


def test_a_source_is_read_from_the_ledger_and_a_wrong_name_gets_the_nearest(revision, study):
    assert revision.source("study.py") == (study / "study.py").read_bytes()
    with pytest.raises(Unusable, match=r"Did you mean 'study\.py'"):
        revision.source("stduy.py")
    with pytest.raises(Unusable, match="Did you mean 'cells'"):
        revision.rows("cell")


def test_pandas_takes_the_rows_and_a_label_never_clobbers_a_column(revision):
    import pandas

    cells, calls, facts, scores = (pandas.DataFrame(revision.rows(t)) for t in ("cells", "calls", "facts", "scores"))
    assert (len(cells), len(calls), len(facts)) == (7, 11, 1)
    assert (calls.status[0], calls.label_status[0], facts.text[0]) == (200, "inner", HOSTILE)
    assert list(cells.input_tokens[:2]) == [10, 10] and math.isnan(cells.cost_usd[4])
    assert scores[scores.name == "correct"].groupby("arm").value.mean().to_dict() == {"a": 0.5, "b": 1.0}


def test_a_value_that_no_column_holds_becomes_text():
    assert flat({"$int": hex(2**70)}) == str(2**70) and flat({"$int": hex(2**20_000)}) == hex(2**20_000)
    assert flat({"$tuple": [1, "é"]}) == '[1, "é"]' and flat({"$float": "-inf"}) == -math.inf


def test_the_manuals_datasette_recipe_makes_its_tables(study, tmp_path):
    manual = (Path(__file__).parents[3] / "docs/reading.md").read_text(encoding="utf-8")
    (recipe,) = (block for block in re.findall(r"```python\n(.*?)```", manual, re.DOTALL) if "sqlite_utils" in block)
    (tmp_path / "study.ledger").symlink_to(study / "study.ledger")
    subprocess.run([sys.executable, "-c", recipe], cwd=tmp_path, check=True)
    with closing(sqlite3.connect(tmp_path / "tables.db")) as tables:
        query = "SELECT arm, avg(value) FROM scores WHERE name = 'correct' GROUP BY arm"
        assert tables.execute(query).fetchall() == [("a", 0.5), ("b", 1.0)]
        assert tables.execute("SELECT count(*) FROM calls").fetchone() == (11,)


def test_what_a_superseded_action_recorded_is_left_out(project):
    project.study("""
        @ledger.action
        def work():
            ledger.fact("attempt", os.path.exists("../again"))
            ledger.score("tries", 1)
            ask("commit")
            if not os.path.exists("../again"):
                os._exit(1)
        work()
    """)
    project.run(code=None)
    (project / "../again").touch()
    project.ledger("resolve", "--resend", project.events("intent")[0].seq)
    project.run()
    with ledger.Ledger(project / "study.ledger") as opened:
        revision = opened.revision()
        assert len(project.events("fact")) == 2 and [fact.value for fact in revision.facts] == [True]
        assert len(revision.scores) == 1 and [action.accepted for action in revision.actions] == [False, True]
