"""Batches and background responses, through the real SDKs and the simulated provider."""

import json
import signal
import time

import pytest

import ledger
from samples.simulated_provider import Faults, SimulatedProvider
from tests.support.project import KEY, finish

PRICES = '[prices."simulated/echo"]\ninput = 0.5\noutput = 1.5\n'
START = """\
import io, json, os, time
MODEL, QUESTIONS = "simulated/echo", {f"q{n}": f"Question {n}?" for n in range(50)}
def turns(text):
    return [{"role": "user", "content": text}]
def jsonl(lines):
    return "".join(json.dumps(line) + "\\n" for line in lines).encode()
def wait(poll, done):
    for _ in range(1000):
        if done(job := poll()):
            return job
        time.sleep(0.01)
def lines():
    return jsonl(
        {"custom_id": name, "method": "POST", "url": "/v1/chat/completions",
         "body": {"model": MODEL, "messages": turns(text), "max_tokens": 20}}
        for name, text in QUESTIONS.items()
    )
"""
OPENAI = """
import openai
client = openai.OpenAI()
file = client.files.create(file=("batch.jsonl", lines()), purpose="batch")
batch = client.batches.create(input_file_id=file.id, endpoint="/v1/chat/completions", completion_window="24h")
batch = wait(lambda: client.batches.retrieve(batch.id), lambda batch: batch.status == "completed")
for _ in range(2):
    print(len(client.files.content(batch.output_file_id).text.splitlines()))
"""
ANTHROPIC = """
import anthropic
batches = anthropic.Anthropic().messages.batches
batch = batches.create(requests=[
    {"custom_id": name, "params": {"model": MODEL, "max_tokens": 20, "messages": turns(text)}}
    for name, text in QUESTIONS.items()
])
wait(lambda: batches.retrieve(batch.id), lambda batch: batch.processing_status == "ended")
for _ in range(2):
    print(len(list(batches.results(batch.id))))
"""
GEMINI = """
from google import genai
client = genai.Client()
def contents(text):
    return [{"role": "user", "parts": [{"text": text}]}]
def run(source):
    name = client.batches.create(model="models/" + MODEL, src=source).name
    return wait(lambda: client.batches.get(name=name), lambda job: job.done)
"""
GEMINI_INLINE = """
job = run([
    {"contents": contents(text), "config": {"max_output_tokens": 20}, "metadata": {"key": name}}
    for name, text in QUESTIONS.items()
])
for _ in range(2):
    print(len(client.batches.get(name=job.name).dest.inlined_responses))
"""
GEMINI_FILE = """
content = jsonl(
    {"key": name, "request": {"contents": contents(text), "generationConfig": {"maxOutputTokens": 20}}}
    for name, text in QUESTIONS.items()
)
job = run(client.files.upload(file=io.BytesIO(content), config={"mime_type": "application/jsonl"}).name)
for _ in range(2):
    print(len(client.files.download(file=job.dest.file_name).splitlines()))
"""
# The same protocol as OPENAI, through a client that loads several times faster.
CLIENT = 'import httpx\nclient = httpx.Client(base_url=os.environ["OPENAI_BASE_URL"], verify=False)\n'
SUBMIT = """
file = client.post("/files", data={"purpose": "batch"}, files={"file": ("batch.jsonl", lines())}).json()["id"]
batch = client.post("/batches", json={"input_file_id": file, "endpoint": "/v1/chat/completions"}).json()["id"]
"""
FETCH = """
job = wait(lambda: client.get(f"/batches/{batch}").raise_for_status().json(), lambda job: job["status"] == "completed")
print(len(client.get(f"/files/{job['output_file_id']}/content").raise_for_status().text.splitlines()))
"""
PLAIN = CLIENT + SUBMIT + FETCH


@pytest.fixture
def simulated(project):
    with SimulatedProvider(Faults(job_polls=2)) as running:
        project.env |= {"OPENAI_BASE_URL": running.base_url, "ANTHROPIC_API_KEY": KEY, "GEMINI_API_KEY": KEY}
        project.env |= dict.fromkeys(("ANTHROPIC_BASE_URL", "GOOGLE_GEMINI_BASE_URL"), running.origin)
        yield running


def cost(project, *arguments):
    return json.loads(project.ledger("cost", "--json", *arguments).stdout)


def item_rows(project, name=None):
    with ledger.Ledger(project / "study.ledger") as opened:
        return [row for row in opened.revision(name).rows("calls") if row["item"] is not None]


@pytest.mark.parametrize(
    "sdk, study",
    [
        pytest.param("openai", OPENAI, id="openai"),
        pytest.param("anthropic", ANTHROPIC, id="anthropic", marks=pytest.mark.heavy),
        pytest.param("google.genai", GEMINI + GEMINI_INLINE, id="gemini inline", marks=pytest.mark.heavy),
        pytest.param("google.genai", GEMINI + GEMINI_FILE, id="gemini file", marks=pytest.mark.heavy),
    ],
)
def test_a_batch_counts_once_as_its_requests_at_half_price(project, simulated, sdk, study):
    pytest.importorskip(sdk)
    # Gemini's URL has room for only the last part of the model's name.
    prices = PRICES + PRICES.replace("simulated/", "")
    project.study(study, START, f"[budget]\ncalls = 50\ncost_usd = 0.01\n{prices}")
    assert project.run().stdout == "50\n50\n"
    shown = project.show()
    actual = shown["accounting"]["actual"]
    assert (actual["calls"], actual["cost_usd"], shown["lower_bounds"]) == (50, pytest.approx(simulated.bill_usd), [])
    assert not any(shown["accounting"]["outstanding"].values())
    rows = item_rows(project)
    assert [(row["item"], row["prompt"], row["reply"]) for row in rows] == [
        (f"q{n}", f"Question {n}?", f"[simulated] Question {n}?") for n in range(50)
    ]
    assert sum(row["cost_usd"] for row in rows) == pytest.approx(simulated.bill_usd)
    assert "q49: Reply: assistant" in project.ledger("log", "--call", rows[0]["seq"]).stdout
    project.replay()


@pytest.mark.parametrize(
    "study, protocol, code, advice",
    [
        (PLAIN, "[budget]\ncalls = 5", 3, "reserves 50"),
        (PLAIN, "[budget]\noutput_tokens_per_call = 19", 3, "output_tokens_per_call"),
        (PLAIN, '[[attest]]\nvia = "response"\nmodels = { "simulated/echo" = "x" }', 2, "for a batch"),
        (CLIENT + "client.post('/batches', json={'input_file_id': 'file-9'})", "[budget]\ncalls = 5", 2, "Upload"),
    ],
    ids=["calls", "per call", "attested", "uploaded elsewhere"],
)
def test_a_batch_that_does_not_fit_is_not_submitted(project, simulated, study, protocol, code, advice):
    project.study(study, START, protocol)
    assert advice in project.run(code=code).stderr
    assert simulated.jobs.submitted == 0


def test_a_crash_while_waiting_never_submits_again(project, simulated):
    simulated.faults.job_polls = 10**9
    project.study(PLAIN, START, PRICES)
    running = project.start("ledger", "run", "study.py")
    deadline = time.monotonic() + 60
    while simulated.jobs.polls < 3 and time.monotonic() < deadline:
        time.sleep(0.02)
    running.send_signal(signal.SIGKILL)
    finish(running, -signal.SIGKILL)
    shown = project.show()
    assert (shown["accounting"]["outstanding"]["calls"], "cost_usd" in shown["lower_bounds"]) == (50, True)
    simulated.faults.job_polls = 0
    project.run()
    assert (simulated.jobs.submitted, cost(project)["paid_usd"]) == (1, pytest.approx(simulated.bill_usd))
    project.replay()


@pytest.mark.heavy
def test_one_script_submits_and_another_fetches_twice(project, simulated):
    project.write("submit.py", START + CLIENT + SUBMIT + "open('id.txt', 'w').write(batch)")
    project.study(CLIENT + "batch = open('id.txt').read()" + FETCH, START, PRICES)
    project.ledger("run", "submit.py")
    assert (cost(project)["paid_usd"], cost(project)["lower_bound"]) == (0, True)
    project.run()
    project.run()
    bill = cost(project, "--by", "model")
    assert (bill["paid_usd"], bill["lower_bound"]) == (pytest.approx(simulated.bill_usd), False)
    assert [group["labels"] for group in bill["groups"]] == [{"model": "simulated/echo"}]
    assert item_rows(project)[0]["prompt"] == "Question 0?"


@pytest.mark.heavy
def test_diff_compares_a_batch_request_by_request(project, simulated):
    project.study(PLAIN, START)
    project.run()
    simulated.faults.job_polls = 4
    project.run()
    project.ledger("diff", "r1", "r2")
    project.study("QUESTIONS['q7'] = 'Another?'\n" + PLAIN, START)
    project.run()
    said = project.ledger("diff", "r2", "r3", code=1).stdout
    assert "1 request of a job changed" in said and "q7" in said and "file-" not in said


def test_a_background_response_is_counted_once(project, simulated):
    project.study(
        """
        import openai
        responses = openai.OpenAI().responses
        job = responses.create(model=MODEL, input="Why?", max_output_tokens=20, background=True)
        wait(lambda: responses.retrieve(job.id), lambda job: job.status == "completed")
        print(responses.retrieve(job.id).output_text)
        plain = responses.create(model=MODEL, input="How?", max_output_tokens=20)
        responses.retrieve(plain.id)
        """,
        START,
        PRICES,
    )
    assert project.run().stdout == "[simulated] Why?\n"
    shown = project.show()
    actual = shown["accounting"]["actual"]
    assert (actual["calls"], actual["cost_usd"], shown["lower_bounds"]) == (2, pytest.approx(simulated.bill_usd), [])
    assert [(row["prompt"], row["reply"]) for row in item_rows(project)] == [("Why?", "[simulated] Why?")]


def test_requests_that_fail_inside_a_batch_cost_nothing_and_are_told(project, provider):
    message = {"model": "simulated/echo", "usage": {"input_tokens": 4000, "output_tokens": 0}}
    results = [{"type": "succeeded", "message": message}, {"type": "expired"}]
    content = "\n".join(json.dumps({"custom_id": f"q{n}", "result": each}) for n, each in enumerate(results)).encode()
    started = {"id": "b", "processing_status": "in_progress"}
    provider.handler = lambda request, reply: reply.send(started if request.method == "POST" else content)
    study = """
requests = [{"custom_id": f"q{n}", "params": {"model": MODEL, "messages": []}} for n in range(2)]
client.post("/messages/batches", json={"requests": requests})
client.get("/messages/batches/b/results")
"""
    project.study(CLIENT + study, START, PRICES)
    assert "1 request in a batch got no answer" in project.run().stderr
    assert [(row["answered"], row["cost_usd"]) for row in item_rows(project)] == [(True, 0.001), (False, 0)]
    assert project.show()["unanswered_in_jobs"] == 1


def test_a_finished_batch_is_reused_after_the_provider_has_forgotten_it(project, simulated):
    project.study(PLAIN + FETCH, START, PRICES)
    project.run()
    simulated.jobs.forget()
    assert project.run("--reuse", "r1", "--reuse-only").stdout == "50\n50\n"
    bill = cost(project)
    assert (bill["paid_usd"], bill["standalone_usd"]) == pytest.approx((simulated.bill_usd, 2 * simulated.bill_usd))
    assert (len(item_rows(project)), simulated.jobs.submitted, bill["lower_bound"]) == (50, 1, False)
    project.ledger("diff", "r1", "r2")
    project.replay()


@pytest.mark.heavy
def test_a_mended_script_takes_over_the_batch_that_is_still_running(project, simulated):
    project.study(CLIENT + SUBMIT + "1 / 0", START, PRICES)
    project.run(code=1)
    project.study(PLAIN, START)
    project.run("--reuse", "r1")
    assert (simulated.jobs.submitted, cost(project)["paid_usd"]) == (1, pytest.approx(simulated.bill_usd))


def test_a_batch_that_failed_is_submitted_again(project, provider):
    def handler(request, reply):
        reply.send({"id": f"b{len(provider.requests) // 3}", "object": "batch", "status": "failed"})

    provider.handler = handler
    project.study(CLIENT + "job = client.post('/batches', json={'input_file_id': 'f'}).json()", START)
    project.edit(".json()", ".json(); client.get('/batches/' + job['id'])")
    project.run()
    project.run("--reuse", "r1")
    assert [request.method for request in provider.requests] == ["POST", "GET"] * 2
