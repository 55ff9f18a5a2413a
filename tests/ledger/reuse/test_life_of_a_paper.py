"""A paper's whole life against a server that keeps its own bill: no request is paid for twice."""

import json
import signal
import threading
from collections import Counter

import pytest

from tests.support.project import Project, finish

USD_PER_TOKEN = {"small": 0.0004, "large": 0.003}
PROTOCOL = 'reuse = "all"\n[prices.small]\ninput = 400\noutput = 400\n[prices.large]\ninput = 3000\noutput = 3000\n'
STUDY = """
import sys
from concurrent.futures import ThreadPoolExecutor
PROMPT, MODELS, QUESTIONS, WEIGHT = %r, %r, %d, %d
def answer(model, n):
    return ask(f"{PROMPT} Question {n}", model=model), ask("Was that right?", model=model)
with ThreadPoolExecutor(4) as pool:
    results = {model: list(pool.map(answer, [model] * QUESTIONS, range(QUESTIONS))) for model in MODELS}
open("results.txt", "w").write(f"{results} {WEIGHT}")
"""
NO_CREDIT = {"error": {"type": "invalid_request_error", "message": "Your credit balance is too low."}}


class Shop:
    def __init__(self):
        self.paid, self.bill_usd, self.credit = Counter(), 0.0, float("inf")
        self.open, self._lock = threading.Event(), threading.Lock()
        self.open.set()

    def __call__(self, request, reply):
        self.open.wait(60)
        model, tokens = request.json["model"], len(request.prompt)
        with self._lock:
            if self.paid.total() >= self.credit:
                return reply.send(NO_CREDIT, 400)
            self.paid[model, request.prompt] += 1
            self.bill_usd += (tokens + 3) * USD_PER_TOKEN[model]
        reply.chat(f"draw {request.number}", usage={"prompt_tokens": tokens, "completion_tokens": 3})


@pytest.mark.heavy
def test_no_request_is_paid_for_twice_and_the_cost_is_the_bill(project, provider, tmp_path):
    provider.handler = shop = Shop()

    def run(prompt="A", models=("small",), questions=10, weight=1, options=(), code=0, where=project):
        where.study(STUDY % (prompt, models, questions, weight), protocol=PROTOCOL)
        where.run(*options, code=code)
        return (where / "results.txt").read_text() if code == 0 else None

    first = run()
    for prompt in "BCDE":
        run(prompt)
    assert run("A", options=["--reuse-only"]) == first
    run(questions=2)
    assert run(weight=2) == first.removesuffix("1") + "2"
    both = ("small", "large")
    run(models=both)

    # Twenty more questions: first Ctrl-C with calls in flight, and then the credit runs out.
    project.study(STUDY % ("A", both, 30, 1))
    shop.open.clear()
    sent, running = len(provider.requests), project.start("ledger", "run", "study.py")
    provider.wait_for(sent + 4)
    running.send_signal(signal.SIGINT)
    running.stderr.readline()  # it says that it waits for the calls in flight
    shop.open.set()
    finish(running, None)
    shop.credit = shop.paid.total() + 15
    run(models=both, questions=30, code=1)
    shop.credit = float("inf")
    run(models=both, questions=30)

    coauthor = Project(tmp_path / "coauthor", provider.url, tmp_path / "their keys")
    ours = [project / "study.ledger", next((project / "study.seals").glob("*.pem"))]
    theirs = run(models=both, questions=35, options=["--reuse", ours[0], "--key", ours[1]], where=coauthor)
    key = next((coauthor / "study.seals").glob("*.pem"))
    options = ["--reuse", "all", "--reuse", coauthor / "study.ledger", "--key", key, "--reuse-only"]
    assert run(models=both, questions=35, options=options) == theirs

    questions = {(model, prompt): paid for (model, prompt), paid in shop.paid.items() if "Question" in prompt}
    assert set(questions.values()) == {1} and len(questions) == 4 * 10 + 2 * 35
    assert [shop.paid[model, "Was that right?"] for model in both] == [35, 35]
    ledgers = ["--ledger", "study.ledger", "--ledger", coauthor / "study.ledger"]
    bill = json.loads(project.ledger("cost", "--json", *ledgers).stdout)
    assert (bill["paid_usd"], bill["lower_bound"]) == (pytest.approx(shop.bill_usd, abs=1e-6), False)
    assert project.verify("--with", coauthor / "study.ledger")["unchecked"] == []
    project.replay()
