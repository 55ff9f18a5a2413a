import pytest

from tests.support.sample_runs import DemoRun


@pytest.fixture(scope="module", params=[16, pytest.param(192, marks=pytest.mark.heavy)])
def cells(request):
    return request.param


@pytest.fixture(scope="module")
def demo(tmp_path_factory, cells):
    """The demo fails unless the ledger verifies and all three revisions replay."""
    return DemoRun(tmp_path_factory.mktemp("demo"), "late_attestation", "--items", str(cells // 2))


def present(counts):
    return {name: n for name, n in counts.items() if n}


def test_a_dead_route_leaves_six_intents_and_no_estimate(demo, cells):
    r1 = demo.json("ledger", "show", "r1")
    assert (r1["status"], r1["estimable"]) == ("frozen", False)
    assert present(r1["calls"]) == {"intents": 6, "unsent": 5, "ambiguous": 1}
    assert present(r1["cells"]) == {"provider_missing": 5, "ambiguous": 1, "not_admitted": cells - 6}
    assert all(score["mean"] is None for score in r1["scores"])


def test_late_records_quarantine_ten_cells_and_a_later_lookup_reopens_nothing(demo, cells):
    r2 = demo.json("ledger", "show", "r2")
    assert (r2["status"], r2["estimable"]) == ("frozen", False)
    assert present(r2["cells"]) == {"quarantined": 10, "not_admitted": cells - 10}
    assert "simulated/late_attestation-20260709" in demo.output.split("$ ledger lookup")[1].split("# r3")[0]


def test_the_corrected_protocol_makes_every_cell_an_observation_with_its_cost(demo, cells):
    r3 = demo.json("ledger", "show", "r3")
    assert (r3["status"], r3["estimable"], present(r3["cells"])) == ("completed", True, {"completed": cells})
    assert r3["accounting"]["actual"]["cost_usd"] > 0
    assert [(score["name"], score["n"]) for score in r3["scores"]] == [("correct", cells)]


def test_no_chat_is_repeated(demo, cells):
    assert "took 1 chats" in demo.output and f"took {10 + cells} chats" in demo.output


def test_the_diff_shows_the_protocol_change(demo):
    changes = str(demo.json("ledger", "diff", "r2", "r3", expect=1)["protocol"])
    assert "poll" in changes and "20260709" in changes
