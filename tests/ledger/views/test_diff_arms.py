"""`--left` and `--right`: "nothing else" is said only where it is true."""

import json

import pytest

from tests.support.project import Project
from tests.support.provider import Provider

STUDY = """
PREFIX = [{"role": "user", "content": "Ready?"}, {"role": "assistant", "content": "Yes."}]
def trial(arm, n):
    if arm == "silent":
        return
    messages = [{"role": "system", "content": "Solve."}, {"role": "user", "content": f"Problem {n}"}]
    if arm not in ("plain", "twin", "late"):
        messages[1:1] = PREFIX
    request = {"model": "m", "messages": messages, "temperature": 1.0 if arm == "float" and n == 2 else 1}
    if arm == "reordered":
        request = dict(sorted(request.items()))
    if arm == "varied":
        messages[1] = {"role": "user", "content": f"Ready for {n}?"}
    client.post(URL, json=request)
    ask("Sure?" if arm == "late" else "Again.")
    ledger.score("turns", len(messages))
arms = ["plain", "twin", "late", "prefixed", "float", "reordered", "varied", "silent"]
cells = [{"arm": arm, "n": n} for n in range(3) for arm in arms]
list(ledger.map(trial, [*cells, {"arm": "prefixed", "n": 3}, {"arm": "apart", "n": 9}], concurrency=3))
"""


@pytest.fixture(scope="module")
def arms(tmp_path_factory):
    folder = tmp_path_factory.mktemp("arms")
    with Provider() as provider:
        project = Project(folder / "study", provider.url, folder / "keys")
        project.study(STUDY)
        project.run()

    def against(arm, code=1):
        done = project.ledger("diff", "r1", "r1", "--left", "arm=plain", "--right", f"arm={arm}", "--json", code=code)
        return json.loads(done.stdout)

    return against


def edits(found):
    return [item["text"] for item in found["requests"]]


def test_identical_edits_are_one_group_and_a_cell_with_no_partner_is_a_missing_pair(arms):
    found = arms("prefixed")
    assert edits(found) == ["3 of 3 pairs: two messages inserted, nothing else"]
    assert found["cells"][0]["examples"][0]["labels"] == {"arm": "prefixed", "n": 3}
    (score,) = found["scores"]
    assert (score["pairs"], score["missing"], score["difference"], score["interval"]) == (3, 1, 2, [2, 2])


def test_one_number_of_another_type_leaves_the_group(arms):
    assert edits(arms("float")) == [
        "2 of 3 pairs: two messages inserted, nothing else",
        "1 of 3 pairs: two messages inserted, temperature changed, nothing else",
    ]


def test_the_order_of_keys_is_something_else(arms):
    (text,) = edits(arms("reordered"))
    assert text == "3 of 3 pairs: two messages inserted, the keys of the body reordered, nothing else"


def test_different_insertions_are_not_grouped(arms):
    assert [item["count"] for item in arms("varied")["requests"]] == [1, 1, 1]


def test_arms_are_the_same_only_if_their_later_requests_are_too(arms):
    assert arms("twin", code=0)["same"]
    assert [(item["stage"], item["count"], item["of"]) for item in arms("late")["requests"]] == [("later", 3, 3)]


def test_an_arm_that_makes_no_request_differs(arms):
    assert edits(arms("silent")) == ["3 requests only in r1 arm=plain"]


@pytest.mark.parametrize(("arm", "why"), [("typo", "Its cells have: arm=plain, arm=twin"), ("apart", "other labels")])
def test_with_no_pairs_it_cannot_tell(arms, arm, why):
    found = arms(arm, code=3)
    assert found["same"] is False and why in found["summary"]
