import json
import runpy
from collections import Counter

import pytest

from samples.routing import vrp
from tests.support.sample_runs import ROOT, DemoRun

# Two customers to the east of the depot and two to the west; a vehicle carries two.
LINE = vrp.Instance([(50, 50), (60, 50), (70, 50), (40, 50), (30, 50)], [0, 5, 5, 5, 5], 2, 10)


def test_the_baseline_finds_the_optimum_of_a_small_case():
    routes = vrp.clarke_wright(LINE)
    assert sorted(map(sorted, routes)) == [[1, 2], [3, 4]]
    assert vrp.distance(LINE, routes) == 80


@pytest.mark.parametrize(("size", "vehicles"), [(100, 7), (200, 14)])
@pytest.mark.parametrize("seed", [1, 2, 3])
def test_the_baseline_is_feasible_on_every_registered_instance(size, vehicles, seed):
    instance = vrp.generate(size, seed)
    assert instance.vehicles == vehicles
    assert vrp.violations(instance, vrp.clarke_wright(instance)) == []


def test_each_kind_of_violation_is_named():
    assert vrp.violations(LINE, [[1, 2, 3], [1], [2]]) == [
        "customers left out: [4]",
        "customers visited more than once: [1, 2]",
        "routes over capacity: [1]",
        "routes with no vehicle: [3]",
    ]


def test_only_a_change_of_vehicle_is_a_move():
    assert vrp.moved([[1, 2], [3, 4]], [[2, 1, 3], [4]]) == 1


def test_a_reply_without_a_valid_plan_is_unparsable(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "samples/routing")
    parse = runpy.run_path(ROOT / "samples/routing/study.py")["parse"]
    assert parse('```json\n{"routes": [[1, 2], [], [3]]}\n```', LINE) == [[1, 2], [3]]
    for reply in ("", "{}", '{"routes": 3}', '{"routes": [1]}', '{"routes": [[9]]}', '{"routes": [[true]]}'):
        assert parse(reply, LINE) is None


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    return DemoRun(tmp_path_factory.mktemp("demo"), "routing", "--sizes", "20", "--rounds", "4")


def test_the_demo_leaves_a_ledger_that_replays_with_the_provider_gone(demo):
    assert "SIMULATED" in demo.output and "took 24 chats" in demo.output
    receipt = demo.json("replay", "--provider-disabled")
    assert (receipt["reconstructed_llm_requests"], receipt["scheduled_rows"]) == (24, 9)


def test_only_the_model_arms_make_calls(demo):
    groups = demo.json("ledger", "show", "--by", "arm")["groups"]
    calls = {group["labels"]["arm"]: group["calls"]["intents"] for group in groups}
    assert calls == {"baseline": 0, "uncalibrated": 12, "calibrated": 12}


def test_the_arms_differ_by_two_inserted_messages(demo):
    assert "3 of 3 pairs: two messages inserted, nothing else" in " ".join(demo.output.split())


@pytest.mark.heavy
def test_the_full_study_makes_600_requests(tmp_path):
    log = DemoRun(tmp_path, "routing").run("ledger", "log")
    kinds = Counter(json.loads(line)["kind"] for line in log.splitlines())
    assert (kinds["intent"], kinds["return"]) == (600, 600)
