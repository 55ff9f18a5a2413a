"""One recorded study that the tests of the reading views share."""

import functools
import gzip
import json

from click.testing import CliRunner

from ledger.cli import cli
from seals.errors import Unusable
from tests.support.project import Project
from tests.support.provider import DONE, Provider, completion, sse

HOSTILE = "[bold red]x[/nothing] :smile: \x1b[2J\x07 <b>\n::error::boo ##[error]boo " + "a " * 30 + "::warning::boo"

STUDY = f"""
import time
HOSTILE = {HOSTILE!r}

@ledger.action(check=lambda x: x < 9, key=lambda x: x)
def measure(x):
    time.sleep(0.01)
    return (x, float("nan"))

def trial(arm, n):
    measure(n + (arm == "b") * 3)
    ledger.recall(measure, arm=arm)
    with ledger.task(status="inner"):
        ledger.score("inner", 1)
        ask(f"{{arm}}{{n}}")
    ledger.score("correct", n)
    if (arm, n) == ("a", 2):
        raise ValueError("no good")
    if n == 0:
        ledger.abstain()
    return (arm, n)

ledger.map(trial, [{{"arm": arm, "n": n}} for arm in "ab" for n in range(3)] + [{{"arm": "gone", "n": 7}}])
with ledger.task(text=HOSTILE):
    ask("hostile")
    ledger.score(HOSTILE, 1)
    ledger.fact("odd", ["\\ud800", b"\\xff", 2**70, float("inf")])
    measure(0)
    try:
        measure(9)
    except ledger.Rejected:
        pass
ask("zipped")
client.post(URL, json=body("stream", stream=True))
client.get(URL + "/picture")
ledger.score("overall", 5)
"""

PROTOCOL = """
question = "Does it read well?"
[budget]
calls = 50
[prices.m]
input = 1000
output = 2000
"""


def handler(request, reply):
    if request.method == "GET":
        reply.send(b"\xff\x00", headers={"content-type": "image/png"})
    elif request.prompt in ("b1", "gone7"):
        reply.send({"error": {"message": "slow down"}}, 429)
    elif request.prompt == "zipped":
        reply.send(gzip.compress(json.dumps(completion("small \ud800")).encode()), headers={"content-encoding": "gzip"})
    elif request.prompt == "stream":
        reply.begin()
        reply.chunk(sse("one ") + sse("two") + DONE)
        reply.end()
    else:
        reply.chat(HOSTILE if request.prompt == "hostile" else f"re: {request.prompt}")


@functools.cache
def recorded(base):
    """Read it, and never change it."""
    with Provider(handler) as provider:
        project = Project(base / "reading", provider.url, base / "reading-keys")
        project.study(STUDY, protocol=PROTOCOL)
        project.run(code=3)
        project.ledger("note", HOSTILE)
    return project


def read(project, *arguments):
    """A reading command's output, from this process, which is several times quicker than a new one."""
    arguments = [*map(str, arguments), "--ledger", str(project / "study.ledger")]
    result = CliRunner().invoke(cli, arguments, env={**project.env, "COLUMNS": "80"}, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def refusal(project, *arguments):
    """The exit code and the message of a command that must fail."""
    try:
        read(project, *arguments)
    except Unusable as error:
        return error.exit_code, str(error)
    raise AssertionError("the command succeeded")


def shown(project, *arguments):
    return json.loads(read(project, "show", "--json", *arguments))


def logged(project, *arguments):
    return [json.loads(line) for line in read(project, "log", *arguments).splitlines()]


def assert_inert(output):
    assert "[bold red]x[/nothing] :smile:" in output
    assert "\x1b" not in output and "\x07" not in output and "##[" not in output
    assert not any(line.lstrip().startswith("::") for line in output.splitlines())
