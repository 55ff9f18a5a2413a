"""Ways in which real studies reach other programs. Each is recorded whole, and replays with no variable set."""

import json
import shlex
import time

import psutil
import pytest

from tests.ledger.credentials.test_secrets import token
from tests.ledger.gateway.rig import NODE, SHELL, needs_curl, needs_node
from tests.support.project import ASK, KEY, finish
from tests.support.provider import DONE, sse

pytestmark = [needs_curl, needs_node]
OTHER_KEY = token(32)
BODY = json.dumps({"model": "m", "messages": [{"content": "one"}]})
FROM_INPUT = f"import httpx; print(httpx.post(input(), content={BODY!r}).text)"


def recorded_and_replayed(project, *command):
    done = project.ledger("run", *command)
    assert "ncaptured" not in done.stderr and "Rotate" not in done.stderr
    assert KEY.encode() not in (stored := project.stored_bytes()) and OTHER_KEY.encode() not in stored
    (project / ".env").unlink(missing_ok=True)
    assert project.replay()["findings"] == []
    return done.stdout


def heavy(*values):
    return pytest.param(*values, marks=pytest.mark.heavy)


@pytest.mark.parametrize(
    ("command", "text"),
    [
        ("node study.mjs", NODE + "console.log(await ask(process.env.TOPIC))"),
        ("study.py", ASK + f"import subprocess\nsubprocess.run(['curl', '-s', URL, '-d', {BODY!r}])"),
        heavy("study.py", f"import os\nos.system('''curl -s -d '{BODY}' $OPENAI_BASE_URL/chat/completions''')"),
        heavy("bash run.sh", f"export OPENAI_API_KEY={OTHER_KEY}\n{SHELL}ask one; echo $OPENAI_API_KEY"),
        heavy("bash run.sh", f"echo $OPENAI_BASE_URL | python -c {shlex.quote(FROM_INPUT)}"),
    ],
    ids=["a variable that Node reads", "curl from Python", "curl through a shell", "a key in a script", "a piped URL"],
)
def test_one_call(command, text, project, provider):
    project.write(command.split()[-1], text)
    project.env["TOPIC"] = "one"
    assert "re: one" in recorded_and_replayed(project, *command.split())
    assert len([event for event in project.events("intent") if "url" in event.body]) == len(provider.requests) == 1


@pytest.mark.heavy
def test_python_passes_on_its_dotenv_file(project, provider):
    project.env = project.bare_env
    project.write(".env", f"OPENAI_BASE_URL={provider.url}\nOPENAI_API_KEY={OTHER_KEY}\n")
    project.write("ask.mjs", NODE + 'console.log(await ask("one"))')
    project.write("study.py", "import dotenv, subprocess\ndotenv.load_dotenv()\nsubprocess.run(['node', 'ask.mjs'])")
    assert recorded_and_replayed(project, "study.py") == "re: one\n"


def test_replies_come_in_their_recorded_order(project, provider):
    def handler(request, reply):
        time.sleep(0.03 * (request.number * 7 % 5))
        reply.chat(request.prompt)

    provider.handler = handler
    study = """
        const order = [];
        await Promise.all([...Array(20).keys()].map(async (n) => order.push(await ask(`q${n}`))));
        console.log(order.join());
    """
    project.write("study.mjs", NODE + study)
    assert recorded_and_replayed(project, "node", "study.mjs").count("q") == 20


@pytest.mark.heavy
def test_a_crash_in_a_stream_is_ambiguous_and_not_a_short_reply(project, provider):
    def handler(request, reply):
        reply.begin()
        reply.chunk(sse("crash" if request.number == 1 else "fine"))
        if request.number > 1 or provider.release.wait():
            reply.chunk(DONE)
            reply.end()

    provider.handler = handler
    study = """
        for await (const chunk of (await post("one")).body) if (Buffer.from(chunk).includes("crash")) process.exit(1);
        console.log("done");
    """
    project.write("study.mjs", NODE + study)
    assert "ambiguous" in project.ledger("run", "node", "study.mjs", code=1).stderr
    project.ledger("resolve", "--resend")
    assert recorded_and_replayed(project, "node", "study.mjs") == "done\n"


def test_calls_outlive_a_sigterm_to_every_process(project, provider):
    provider.handler = lambda request, reply: provider.release.wait(60) and reply.chat("kept")
    project.write("study.mjs", NODE + 'console.log((await Promise.all(["a", "b"].map(ask))).join())')
    run = project.start("ledger", "run", "node", "study.mjs")
    provider.wait_for(2)
    descendants = psutil.Process(run.pid).children(recursive=True)
    run.terminate()
    assert any("Interrupted" in line for line in run.stderr)
    for process in descendants:
        process.terminate()
    time.sleep(0.5)  # past the moment at which the gateway would give the calls up
    provider.release.set()
    finish(run, code=None)
    assert project.ledger("run", "node", "study.mjs").stdout == "kept,kept\n"
    assert len(provider.requests) == 2
