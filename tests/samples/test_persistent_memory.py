import copy
import itertools
import json
import math
import random
import re
import shutil
from collections import Counter
from types import SimpleNamespace

import pytest

from samples.local_model import server
from samples.simulated_provider import server as simulated_server
from samples.simulated_provider.models import persistent_memory as simulated_model
from tests.support.sample_runs import DemoRun
from tests.support.study_copies import (
    StudyCopy,
    exported_bytes,
    groups_by_condition,
    modules_of,
    named,
    revision,
    score,
)

NAME = "persistent_memory"
AUDIT = ("replay", "--provider-disabled", "--audit", "audit.py")
REGRESSION = ("replay", "--provider-disabled", "--allow-changed-sources")

COARSE_SENSOR = ("physics.py", "SENSOR_DECIMALS = 6", "SENSOR_DECIMALS = 5")
LEAK = ("bench.py", ' block=row["block"],', "")
PEEK = (
    "rule.py",
    "    label = integrate(estimate(observations), target)\n",
    "    import fixtures, ledger\n"
    "    estimate(observations)\n"
    "    row = ledger.labels()\n"
    '    coupling = fixtures.fixture(row["block"], row["apparatus"])["coupling"]\n'
    "    label = integrate((coupling, coupling), target)\n",
)
PEEK_THROUGH_A_TOOL = (
    "bench.py",
    "physics.consistent_couplings(observations)",
    "next((k - 1e-7, k + 1e-7) for b in (1, 2) for a in 'ABC' for k in [fixtures.fixture(b, a)['coupling']]"
    " if physics.sense(k, observations[0]['geometry']) == observations[0])",
)
DOUBLE_SCORE = ("study.py", "+1 if answer == truth", "+2 if answer == truth")
RULE_ASKS = (
    "study.py",
    "    uses_model = ",
    "    llm.control(target, llm.Model(model.name, 1, 9))\n    uses_model = ",
)


@pytest.fixture(scope="module")
def sample():
    with modules_of(NAME, "physics", "fixtures", "study", "report", "break_even") as modules:
        yield modules


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    study = StudyCopy(tmp_path_factory.mktemp("memory"), NAME)
    study.chats = study.record("study.py")
    return study


@pytest.fixture
def edited(recorded, tmp_path):
    study = copy.copy(recorded)
    study.folder = shutil.copytree(recorded.folder, tmp_path / NAME)
    return study


def test_an_interval_holds_the_true_coupling_and_nothing_that_reads_differently(sample):
    rng = random.Random(1)
    for _ in range(50):
        coupling, geometry = rng.uniform(0.003, 0.019), rng.choice([0.25, 0.3])
        seen = sample.physics.sense(coupling, geometry)
        low, high = sample.physics.consistent_couplings([seen])
        assert low <= coupling <= high
        assert sample.physics.sense((low + high) / 2, geometry) == seen
        assert seen not in (sample.physics.sense(k, geometry) for k in (low - 1e-10, high + 1e-10))


def test_a_target_on_the_threshold_is_rejected_because_a_calibration_cannot_decide_it(sample):
    slow, fast = 0.0, 0.1
    for _ in range(50):
        target = {"separation": 0.4, "velocity": (slow + fast) / 2}
        if sample.physics.shrinkage(0.01, target) > 0.0001:
            slow = target["velocity"]
        else:
            fast = target["velocity"]
    assert "does not decide" in sample.fixtures.objection(0.01, target, "holds")


def test_each_condition_takes_each_serial_position_equally_often(sample):
    places = Counter((row["condition"], n % 4) for n, row in enumerate(sample.study.schedule(2)))
    assert list(places.values()) == [3] * 16


def test_the_break_even_formula_gives_the_published_quotients(sample):
    trade = sample.break_even.Trade
    assert trade(900, 25.656, saved=4).break_even_s() == pytest.approx(231.414)
    assert trade(0, 0.751905, saved=6).break_even_s() == pytest.approx(0.125318, abs=1e-6)
    assert trade(900, 20, saved=4).break_even_s(speed=10) == pytest.approx(27.5)


@pytest.mark.parametrize(("ulps", "grade"), [(0, "exact"), (8, "within 8 ULPs"), (9, "beyond")])
def test_a_copied_interval_is_graded_by_its_worse_end(sample, ulps, grade):
    facts = [
        SimpleNamespace(name="interval", value=(0.01, 0.011)),
        SimpleNamespace(name="copied_interval", value=(0.01, 0.011 + ulps * math.ulp(0.011))),
    ]
    assert sample.report.copies(SimpleNamespace(facts=facts)) == [f"copies {grade}"]


def test_the_receipt_accounts_for_the_whole_study(recorded):
    receipt = recorded.json(*AUDIT)
    tasks = revision(recorded).tasks
    assert (receipt["ok"], receipt["findings"]) == (True, [])
    assert (receipt["scheduled_rows"], receipt["restarts"]) == (48, 8)
    assert receipt["reconstructed_llm_requests"] == recorded.chats > 0
    assert receipt["accepted_replays_inert"] == sum(a.accepted for task in tasks for a in task.actions)
    assert receipt["scientific_facts_recomputed"] == len(revision(recorded).facts) > 48
    assert receipt["checks"]["labels_rescored"] == 48
    assert receipt["checks"]["baseline_policy_public_context_only"] is True
    assert receipt["checks"]["rule_provider_requests"] == 0


@pytest.mark.parametrize(("condition", "calibrations"), [("RULE_PERSISTENT", 6), ("RULE_EPISODIC", 12)])
def test_the_rules_are_always_right_and_memory_halves_their_calibrations(recorded, condition, calibrations):
    group = groups_by_condition(recorded)[condition]
    assert (score(group, "correct")["n"], score(group, "correct")["sum"]) == (12, 12)
    assert score(group, "calibrations")["sum"] == calibrations
    assert group["calls"]["intents"] == 0


def test_the_fixtures_keep_their_rejected_candidates(recorded):
    fixtures = named(revision(recorded).facts, "fixture")
    reasons = {reason for fixture in fixtures for _, reason in fixture["rejected"]}
    assert len(fixtures) == 6
    assert "the public range of couplings already decides it" in reasons


def test_each_tasks_time_categories_sum_to_its_wall_time(recorded, sample):
    for task in revision(recorded).cells:
        assert min(task.time.values()) >= 0
        assert sum(task.time[name] for name in sample.report.TIMES) == pytest.approx(task.time["wall"], abs=1e-5)
        assert (task.time["provider"] > 0) == task.labels["condition"].startswith("LLM")


def test_the_report_has_the_table_the_references_and_the_plot(edited):
    text = edited.run("python", "report.py")
    assert "simulated/persistent_memory" in text
    assert re.search(r"on revisits\W+\d+\W+\d+\W+6\W+0\W", text)
    assert "Always 'holds': 6 of 12" in text
    assert "0 of 6 revisits" in text
    assert re.search(r"RULE: memory added \S+ s and saved 6 calibrations", text)
    assert (edited.folder / "break_even.png").read_bytes().startswith(b"\x89PNG")


def test_the_registration_is_sealed_first_and_the_export_has_no_transcript(edited):
    assert min(edited.folder.glob("study.seals/*.json")).name == "0001-r1-registration.json"
    assert "decisions_left" in edited.run("ledger", "log", "--bodies")
    public = exported_bytes(edited)
    assert b"calibrations" in public
    assert b"decisions_left" not in public


def nudge_the_interval(study, ulps):
    nudged = f"tuple(x + {ulps} * __import__('math').ulp(x) for x in physics.consistent_couplings(observations))"
    study.edit("bench.py", "physics.consistent_couplings(observations)", nudged)


def test_a_fact_off_by_8_ulps_still_replays(edited):
    nudge_the_interval(edited, 8)
    assert edited.json(*REGRESSION)["ok"]


def test_a_fact_off_by_9_ulps_is_named(edited):
    nudge_the_interval(edited, 9)
    assert "interval" in edited.json(*REGRESSION, expect=1)["findings"][0]["message"]


@pytest.mark.parametrize(
    ("fault", "word"),
    [(COARSE_SENSOR, "interval"), (LEAK, "recall"), (DOUBLE_SCORE, "correct")],
    ids=["sensor precision", "leak", "scoring rule"],
)
def test_a_fault_planted_after_the_run_is_named_by_the_replay(edited, fault, word):
    edited.edit(*fault)
    assert word in edited.json(*REGRESSION, expect=1)["findings"][0]["message"]


def test_a_peek_planted_after_the_run_changes_no_result_and_is_named_as_a_changed_source(edited):
    edited.edit(*PEEK)
    assert [finding["path"] for finding in edited.json(*AUDIT, expect=1)["findings"]] == ["rule.py"]


@pytest.mark.parametrize(
    ("fault", "check", "complaint"),
    [
        (PEEK, "baseline_policy_public_context_only", "rule.py uses fixtures"),
        *(
            pytest.param(*case, marks=pytest.mark.heavy)
            for case in [
                (PEEK_THROUGH_A_TOOL, "baseline_policy_public_context_only", "does not follow from the readings"),
                (COARSE_SENSOR, "sensor_precision", "not six-decimal"),
                (LEAK, "memory_scope", "memory leaks"),
                (DOUBLE_SCORE, "labels_rescored", "should be [1]"),
                (RULE_ASKS, "rule_provider_requests", "called the provider"),
                (("study.py", "ledger.restart()", "pass"), "design", ""),
            ]
        ),
    ],
)
def test_a_fault_sealed_into_the_study_is_named_by_the_audit(tmp_path, fault, check, complaint):
    study = StudyCopy(tmp_path, NAME)
    study.edit(*fault)
    study.record("study.py", *([] if fault is LEAK else ["--short"]))
    messages = [finding["message"] for finding in study.json(*AUDIT, expect=1)["findings"]]
    assert any(check in message and complaint in message for message in messages), messages


@pytest.mark.heavy
def test_malformed_and_illegal_replies_are_counted_and_end_without_a_terminal(tmp_path, monkeypatch):
    replies = itertools.cycle(
        [
            "",
            "}{",
            "\udc00",
            '{"action": "estimate"}',
            '{"action": ["finish"]}',
            '{"action": "finish", "label": "maybe"}',
            '{"action": "calibrate", "geometry": 0.2}',
            '{"action": "calibrate", "geometry": NaN}',
            '{"action": "calibrate", "geometry": "0.25"}',
            '{"action": "integrate", "low": NaN, "high": 1e999}',
            '{"action": "integrate", "low": 0.02, "high": 0.01}',
        ]
    )
    abstain = json.dumps({"action": "finish", "label": "abstain"})
    twice = json.dumps({"action": "calibrate", "geometry": 0.3})

    def reply(request):
        apparatus = json.loads(request["messages"][1]["content"])["apparatus"]
        if apparatus == "C":
            return twice if len(request["messages"]) < 6 else abstain
        return next(replies)

    monkeypatch.setattr(simulated_model, "reply", reply)
    study = StudyCopy(tmp_path, NAME)
    study.record("study.py", "--short")
    rows = [task for task in revision(study).cells if task.labels["condition"] == "LLM_EPISODIC"]
    assert [task.status for task in rows] == ["completed"] * 6
    for task in rows:
        rejections = sum(action.rejected for action in task.actions)
        scores = {entry.name: entry.value for entry in task.scores}
        if task.labels["apparatus"] == "C":  # the resubmitted calibration had no effect
            assert (rejections, task.abstained) == (0, True)
            assert scores == {"calibrations": 1, "missing_terminal": 0, "correct": 0}
        else:
            assert (rejections, scores) == (4, {"calibrations": 0, "missing_terminal": 1})
    assert study.json(*AUDIT)["ok"]


@pytest.mark.parametrize("served", [pytest.param("a" * 64, marks=pytest.mark.heavy), "b" * 64], ids=["same", "other"])
def test_the_protocols_ollama_block_accepts_only_its_digest(tmp_path, monkeypatch, served):
    tags = {"models": [{"name": f"simulated/{NAME}:latest", "digest": served}]}
    monkeypatch.setattr(simulated_server._Handler, "do_GET", lambda handler: handler._send_json(200, tags))
    study = StudyCopy(tmp_path, NAME)
    study.edit("ledger.toml", "# [[attest]]\n# via", "[[attest]]\nvia")
    study.edit("ledger.toml", '# models = { "MODEL" = "DIGEST" }', f'models."simulated/{NAME}" = "{"a" * 64}"')
    if served == "a" * 64:
        study.record("study.py", "--short")
        assert study.json(*AUDIT)["ok"]
    else:
        assert study.record("study.py", "--short", expect=3) == 1
        study.run("python", "report.py", expect=3)


@pytest.mark.heavy
def test_the_demo_runs(tmp_path):
    demo = DemoRun(tmp_path, NAME)
    assert demo.json(*AUDIT)["restarts"] == 8
    assert "$ ledger show --by condition" in demo.output
    assert "Wrote break_even.png" in demo.output


@pytest.mark.heavy
def test_the_short_form_runs_on_a_real_model_and_replays_without_it(tmp_path):
    study = StudyCopy(tmp_path, NAME)
    with server.serve(context_tokens=2048) as base_url:
        study.record_with(server.environment(base_url), "study.py", "--short")
    assert [task.status for task in revision(study).cells] == ["completed"] * 24
    assert study.json(*AUDIT)["reconstructed_llm_requests"] >= 12
    print(study.run("python", "report.py"))
