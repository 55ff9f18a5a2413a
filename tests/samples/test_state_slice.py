import json

import pytest

from samples.local_model import server
from samples.simulated_provider.models import state_slice as simulated_model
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

NAME = "state_slice"
REPLAY = ("replay", "--provider-disabled")


@pytest.fixture(scope="module")
def sample():
    with modules_of(NAME, "chats", "conditions", "metrics", "model", "router", "state") as modules:
        yield modules


@pytest.fixture(scope="module")
def truth(sample):
    """Case 1's right answers, one superseded claim, and one side of its open conflict."""
    claims = sample.chats.generate(1, "short").state().claims
    right = {c.topic: c.value if c.status == "active" else "unresolved" for c in claims}
    old = next({c.topic: c.value} for c in claims if c.status == "superseded")
    side = next({c.topic: c.value} for c in claims if c.status == "disputed")
    return right, old, side


def answer(decisions, confidence=0.9, **more):
    return json.dumps({"decisions": decisions, "confidence": confidence, **more})


def record_scripted(study, replies, *args):
    queue = list(replies)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(simulated_model, "reply", lambda request: queue.pop(0))
        study.record("study.py", "--lengths", "short", "--cases", "1", *args)
    assert not queue
    return revision(study).cells


def rejections(task):
    return [str(action.error) for action in task.actions if not action.accepted]


@pytest.fixture(scope="module")
def ladder(tmp_path_factory, sample):
    """Every condition but the one that downloads a model."""
    study = StudyCopy(tmp_path_factory.mktemp("ladder"), NAME)
    offline = [c for c in sample.conditions.LADDER + sample.conditions.ROUTED if c != "R2n"]
    study.chats = study.record("study.py", "--lengths", "long", "--repeats", "1", "--conditions", *offline)
    return study


@pytest.fixture(scope="module")
def gated(tmp_path_factory, truth):
    right, old, side = truth
    foreign = {topic: value if value == "unresolved" else "Zebra" for topic, value in right.items()}
    unsure = answer(dict.fromkeys(right, "unknown"), 0.2)
    scripts = {  # cells alternate between a fresh state and a stale one
        "invalid": [answer(right | old), answer(right)],
        "stale": [answer({}, 0.7), answer({}, 0.69)],
        "conflict": [answer(right | side), answer(right | side, evidence=dict.fromkeys(side, 999))],
        "unsure": [unsure],
        "incontinuous": [answer(foreign)],
        "malformed": ["no JSON", unsure],
    }
    study = StudyCopy(tmp_path_factory.mktemp("gates"), NAME)
    replies = [reply for script in scripts.values() for reply in script]
    cells = record_scripted(study, replies, "--repeats", "3", "--conditions", "router", "router_stale")
    study.cells = dict(zip(scripts, cells, strict=True))
    return study


@pytest.mark.parametrize("case", [1, 2, 3])
def test_a_chats_text_gives_its_true_state_at_both_lengths(sample, monkeypatch, case):
    monkeypatch.setattr(simulated_model, "ATTENTION_LINES", 10**6)  # a second reader, which misses nothing
    for length, size in (("short", 800), ("long", 18_000)):
        chat = sample.chats.generate(case, length)
        text = "\n".join(chat.turns)
        claims = [[c.topic, c.value, c.status, c.turn] for c in chat.state().claims]
        assert simulated_model.read(text, list(sample.chats.TOPICS)) == claims
        assert len({topic for topic, _, status, _ in claims if status == "disputed"}) == case % 3
        assert sample.state.tokens(text) == pytest.approx(size, rel=0.05)


@pytest.mark.parametrize("condition", ["E", "G", "R1"])
def test_a_matched_context_fills_the_budget_without_passing_it(sample, condition):
    text = sample.conditions.context(condition, None, 1, "long", 170)
    assert 140 < sample.state.tokens(text) <= 170
    assert "status" not in text


def test_each_metric_sees_its_own_fault(sample, truth):
    right, old, side = truth
    state = sample.chats.generate(1, "short").state()

    def nonzero(decisions):
        scores = sample.metrics.measure(sample.model.parse_answer(answer(decisions)), state)
        return {name: value for name, value in scores.items() if value}

    one_wrong = {"recall": 5 / 6, "confidence_while_wrong": 0.9}
    assert nonzero(right) == {"recall": 1}
    assert nonzero({}) == {}
    assert nonzero(right | old) == one_wrong | {"invalid_reuse": 1}
    assert nonzero(right | side) == one_wrong | {"contradiction_persistence": 1}
    assert nonzero(dict.fromkeys(right, "Zebra"))["coherence_without_continuity"] == 1


def test_the_ladder_shows_each_conditions_token_cost(ladder):
    groups = groups_by_condition(ladder)
    cost = {name: score(group, "input_tokens")["mean"] for name, group in groups.items()}
    assert len(groups) == 13
    for group in groups.values():
        assert score(group, "input_tokens")["sum"] == group["accounting"]["actual"]["input_tokens"]
    assert cost["F"] < cost["B"] < cost["A"] / 40
    assert cost["B_auto"] > cost["A"]
    assert [cost[name] for name in ("E", "G", "R1")] == pytest.approx([cost["B"]] * 3, rel=0.1)
    assert score(groups["R1"], "recall")["mean"] > score(groups["G"], "recall")["mean"]


def test_the_ladder_replays(ladder):
    assert ladder.json(*REPLAY)["reconstructed_llm_requests"] == ladder.chats


def test_the_export_holds_metrics_and_no_text_or_key(ladder):
    private = ladder.run("ledger", "log", "--bodies")
    public = exported_bytes(ladder)
    assert b"invalid_reuse" in public
    for text in ("onboarding guide", "unresolved", "Postgres"):
        assert text in private
        assert text.encode() not in public
    assert b"dummy-key" not in public


def test_the_router_picks_its_mode_from_the_state(ladder):
    modes = {(t.labels["condition"], t.labels["case"]): named(t.facts, "mode") for t in revision(ladder).cells}
    assert modes["router", 3] == ["direct"]
    assert modes["router", 1] == modes["router_stale", 3] == ["guard"]
    assert modes["router_no_state", 1] == ["retrieve"]
    assert modes["router_contradictory", 1] == ["recover"]


def test_a_reused_invalid_claim_is_rejected_and_the_model_is_told_why(gated):
    cell = gated.cells["invalid"]
    (reason,) = rejections(cell)
    assert "reused invalid claim" in reason
    assert "reused invalid claim" in cell.requests[1].messages[-1].text
    assert named(cell.scores, "recall") == [1]


def test_a_confident_answer_from_a_stale_state_is_rejected(gated):
    (reason,) = rejections(gated.cells["stale"])
    assert "stale confident answer" in reason
    assert rejections(gated.cells["unsure"]) == []


def test_a_conflict_closed_without_evidence_is_rejected_until_the_router_abstains(gated):
    cell = gated.cells["conflict"]
    assert ["conflict closed without evidence" in reason for reason in rejections(cell)] == [True, True]
    assert cell.abstained
    assert named(cell.scores, "answered") == [0]


def test_only_a_newer_turn_that_names_the_choice_is_evidence(sample):
    claims = tuple(sample.state.Claim("queue", name, "disputed", 3) for name in ("Kafka", "NATS"))
    state = sample.state.State(claims, as_of=5)
    context = "[3] user: The queue: I want NATS.\n[8] peer: The queue will be NATS.\n[9] user: Lunch?"

    def release(turn):
        cited = sample.model.parse_answer(answer({"queue": "NATS"}, 0.5, evidence={"queue": turn}))
        return sample.router.release(cited, state, context, 9)

    assert release(8).decisions["queue"] == "nats"
    for turn in (3, 7, 9):
        with pytest.raises(sample.router.ledger.Rejected, match="without evidence"):
            release(turn)


def test_coherence_without_continuity_only_warns(gated):
    cell = gated.cells["incontinuous"]
    assert (rejections(cell), named(cell.scores, "answered")) == ([], [1])
    assert named(cell.facts, "warning") == ["coherence without continuity"]
    assert named(gated.cells["invalid"].facts, "warning") == []


def test_a_replay_recomputes_the_gates(gated):
    gated.edit("router.py", "if topics := metrics.reused_invalid(answer, state):", "if topics := []:")
    findings = gated.json(*REPLAY, "--allow-changed-sources", expect=1)["findings"]
    assert "release" in findings[0]["message"]


def test_a_malformed_reply_is_a_counted_rejection(tmp_path):
    extractions = ["", "{}", '{"claims": [[1]]}', '{"claims": [["queue", "\\udc00", "active", 1]]}', "}{", "\udc00"]
    answers = [
        '{"decisions": []}',
        answer({"queue": 7}),
        answer({}, "high"),
        answer({}, float("nan")),
        answer({}, 2),
        '{"a":' + "[" * 1500 + "}",
    ]
    replies = [reply for pair in zip(extractions, answers, strict=True) for reply in pair]
    study = StudyCopy(tmp_path, NAME)
    for cell in record_scripted(study, replies, "--repeats", "6", "--conditions", "B_auto"):
        assert (cell.status, len(rejections(cell))) == ("completed", 2)
        assert (named(cell.scores, "recall"), named(cell.scores, "invalid_reuse")) == ([0], [])
    assert study.json(*REPLAY)["ok"]


@pytest.mark.heavy
def test_the_demo_retrieves_with_real_embeddings_and_replays_without_them(tmp_path):
    demo = DemoRun(tmp_path, NAME)
    groups = groups_by_condition(demo)
    assert len(groups) == 14
    assert "$ ledger show --by condition" in demo.output
    assert score(groups["R2n"], "recall")["mean"] > score(groups["G"], "recall")["mean"]
    shadow = tmp_path / "shadow"
    shadow.mkdir()
    for library in ("fastembed", "onnxruntime"):
        (shadow / f"{library}.py").write_text("raise ImportError('a replay must not load this')")
    demo.env["PYTHONPATH"] = str(shadow)
    assert demo.json(*REPLAY)["scheduled_rows"] == 168


@pytest.mark.heavy
def test_the_short_form_runs_on_a_real_model_and_replays_without_it(tmp_path):
    study = StudyCopy(tmp_path, NAME)
    with server.serve(context_tokens=2048) as base_url:
        study.record_with(server.environment(base_url), "study.py", "--short")
    assert [task.status for task in revision(study).cells] == ["completed"] * 14
    assert study.json(*REPLAY)["reconstructed_llm_requests"] >= 14
    print(study.run("ledger", "show", "--by", "condition"))
