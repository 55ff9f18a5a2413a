"""`ledger ls`, `ledger cost`, and the cost in every other view."""

import json
import time

import pytest

import ledger
from tests.support.provider import completion

OPENAI = '[providers]\n"127.0.0.1" = "openai"\n'
PRICES = '[prices."a"]\ninput = 1000\n[prices."b"]\ninput = 2000\n'
USAGE = {"prompt_tokens": 1000, "completion_tokens": 0}
MODELS = """
def cell(arm, name):
    ledger.score("length", len(ask(arm, model=name)))
ledger.map(cell, [{"arm": arm, "name": name} for arm in "xy" for name in %r])
"""


@pytest.fixture
def provider(provider):
    provider.handler = lambda request, reply: reply.send(completion("hi", request.json["model"], USAGE))
    return provider


def figures(project, *arguments):
    return json.loads(project.ledger(*arguments, "--json").stdout)


def test_a_list_price_needs_no_typing_and_its_rates_are_recorded(project):
    project.study("ask('a', model='gpt-4.1-mini', max_tokens=9)", protocol=f"[budget]\ncost_usd = 1\n{OPENAI}")
    assert "$0.0004" in project.run().stderr
    assert project.events("return")[0].body["charge"]["rates"]["input_mtok"] == 0.4
    assert "input_mtok 0.4" in project.ledger("log", "--call", project.events("intent")[0].seq).stdout
    done = project.ledger("verify", env=project.env | {"PYTHONPROFILEIMPORTTIME": "1"})
    assert "ledger.state.accounting" in done.stderr and "genai_prices" not in done.stderr


def test_a_run_that_needs_no_list_price_imports_no_price_table(project):
    project.study(MODELS % "abc", protocol=PRICES)
    for command in (["run", "study.py"], ["cost"]):
        done = project.ledger(*command, env=project.env | {"PYTHONPROFILEIMPORTTIME": "1"})
        assert "ledger.providers.prices" in done.stderr and "genai_prices" not in done.stderr


def test_one_model_with_no_price_makes_a_lower_bound_that_names_it(project):
    project.study(MODELS % "abc", protocol=PRICES)
    assert "≥$6.00" in project.run().stderr
    shown = project.show("--by", "model")
    assert (shown["accounting"]["actual"]["cost_usd"], shown["lower_bounds"], shown["unpriced"]) == (
        6,
        ["cost_usd"],
        ["c"],
    )
    groups = {group["labels"]["model"]: group for group in shown["groups"]}
    assert {
        model: (each["accounting"]["actual"]["cost_usd"], each["scores"][0]["n"]) for model, each in groups.items()
    } == {"a": (2, 2), "b": (4, 2), "c": (None, 2)}
    for command in ("show", "ls", "cost"):
        assert "≥$6.00" in project.ledger(command).stdout
    bill = figures(project, "cost", "--by", "arm")
    assert (bill["paid_usd"], bill["lower_bound"], bill["unpriced"]) == (6, True, ["c"])
    assert [(group["labels"], group["paid_usd"]) for group in bill["groups"]] == [({"arm": "x"}, 3), ({"arm": "y"}, 3)]
    assert "Did you mean 'arm'?" in project.ledger("cost", "--by", "arms", code=2).stderr

    project.write("ledger.toml", PRICES + '[prices."c"]\ninput = 500\n')
    bill = figures(project, "cost")
    assert (bill["paid_usd"], bill["lower_bound"], bill["priced_today"]) == (7, False, ["c"])
    assert project.show()["accounting"]["actual"]["cost_usd"] == 6


def test_a_reused_reply_is_paid_for_once(project):
    project.study(MODELS % "a", protocol=PRICES)
    project.run()
    project.study(MODELS % "ab")
    project.run("--reuse", "r1")
    listed = figures(project, "ls")["revisions"]
    assert [
        [each[key] for key in ("revision", "status", "current", "command", "calls", "cost_usd")] for each in listed
    ] == [
        ["r1", "completed", False, ["study.py"], 2, 2],
        ["r2", "completed", True, ["study.py"], 4, 4],
    ]
    for arguments, expected in (([], (6, 8)), (["r2"], (4, 6))):
        bill = figures(project, "cost", *arguments)
        assert (bill["paid_usd"], bill["standalone_usd"], bill["lower_bound"]) == (*expected, False)
    with ledger.Ledger(project / "study.ledger") as opened:
        rows = opened.revision().rows("calls")
    assert [sum(row[name] for row in rows) for name in ("cost_usd", "standalone_usd")] == [4, 6]
    assert {(row["prompt"], row["reply"]) for row in rows} == {("x", "hi"), ("y", "hi")}
    assert "study.py" in project.ledger("show").stdout


@pytest.mark.heavy
def test_several_ledgers_add_up_and_what_they_share_counts_once(project):
    project.study(MODELS % "a", protocol=PRICES)
    project.run()
    project.run("--ledger", "other.ledger")
    project.ledger("export", "../public")
    several = ["--ledger", "study.ledger", "--ledger", "other.ledger", "--ledger", "../public/study.ledger"]
    assert figures(project, "cost", *several)["paid_usd"] == 4
    assert [each["ledger"] for each in figures(project, "ls", *several)["revisions"]] == [
        "study.ledger",
        "other.ledger",
    ]
    assert figures(project, "cost", *several[-2:])["paid_usd"] == 2
    project.ledger("cost", "r1", *several, code=2)
    project.ledger("ls", "--ledger", "absent.ledger", code=2)


def test_a_refusal_that_is_billed_keeps_its_reservation(project, provider):
    replies = [({"error": {"code": "content_filter"}}, 400), ({}, 408), ({"error": {"code": "invalid"}}, 400)]
    provider.handler = lambda request, reply: reply.send(*replies[request.number - 1])
    project.study(
        "for n in range(3): client.post(URL, json=body(str(n)))", protocol="[budget]\ncost_usd_per_call = 0.25"
    )
    project.run(code=3)
    assert project.show()["accounting"]["outstanding"]["cost_usd"] == 0.5
    assert figures(project, "cost")["lower_bound"]


def test_a_loop_that_breaks_at_the_finish_reason_still_has_its_usage(project, provider):
    def handler(request, reply):
        reply.begin()
        reply.chunk(b'data: {"choices": [{"delta": {"content": "a"}, "finish_reason": "stop"}]}\n\n')
        time.sleep(0.2)
        reply.chunk(b"data: %b\n\ndata: [DONE]\n\n" % json.dumps({"usage": USAGE}).encode())
        reply.end()

    provider.handler = handler
    project.study(
        """
        with client.stream("POST", URL, json=body("a", model="a", stream_options={"include_usage": True})) as stream:
            print(next(stream.iter_lines()))
        """,
        protocol=PRICES,
    )
    assert ", $1.00" in project.run().stderr
    project.replay()
