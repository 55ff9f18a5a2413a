"""Small studies to break, and the provider that serves them.

Each reply ends in a mark that no other reply has. A study notes on standard error each mark that it saw, and keeps
the marks out of its outputs, which are then the same however often it was resumed.
"""

import sqlite3
from contextlib import closing

from tests.support.provider import DONE, sse

START = """\
import json, os, urllib.request, ledger
URL = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
def body(text, **more):
    return {"model": "m", "messages": [{"role": "user", "content": text}], **more}
def post(text, **more):
    data = json.dumps(body(text, **more)).encode()
    return urllib.request.urlopen(urllib.request.Request(URL, data, {"content-type": "application/json"}))
def saw(text, reply):
    answer, mark = reply.split("#")
    os.write(2, f"\\nsaw {text} #{mark}\\n".encode())
    return answer
def ask(text):
    with post(text) as response:
        return saw(text, json.load(response)["choices"][0]["message"]["content"])
def keep(*words):
    with open("results.txt", "a") as file:
        print(*words, file=file)
"""

SEQUENTIAL = """
import random, time, uuid
for n in range(CALLS):
    time.time(), uuid.uuid4()
    keep(ledger.fact("answer", ask(f"q{n}-{random.random()}")[:6]))
"""

MAP = """
def cell(n):
    answer = ask(ask(f"q{n}").replace(" ", "-"))
    ledger.score("length", len(answer))
    return answer
for outcome in ledger.map(cell, [{"n": n} for n in range(CALLS // 2)], concurrency=3):
    keep(outcome.status, outcome.value)
"""

ASYNCIO = """
import asyncio, httpx
async def main():
    async with httpx.AsyncClient(verify=False, timeout=60) as client:
        async def chain(lane):
            answers = []
            for n in range(CALLS // 3):
                text = f"q{lane}-{n}"
                response = await client.post(URL, json=body(text))
                answers.append(saw(text, response.json()["choices"][0]["message"]["content"]))
            return answers
        keep(await asyncio.gather(*map(chain, range(3))))
asyncio.run(main())
"""

STREAMED = """
for n in range(CALLS):
    with post(f"q{n}", stream=True) as response:
        chunks = [json.loads(line[6:]) for line in response if line.startswith(b"data: {")]
    keep(saw(f"q{n}", "".join(chunk["choices"][0]["delta"]["content"] for chunk in chunks)))
"""

ACTIONS = """
@ledger.action
def act(name):
    os.write(2, f"\\ndid {name}\\n".encode())
    return f"done {name}#{os.urandom(6).hex()}"
@ledger.action
def consult(name):
    os.write(2, f"\\ndid {name}\\n".encode())
    return ask(f"inside-{name}")
for n in range(CALLS // 3):
    keep(saw(f"a{n}", act(f"a{n}")), consult(f"c{n}"), len(ledger.recall(act)))
"""

FILES = """
import sqlite3
os.remove("doomed.txt")
os.mkdir("out")
cache = json.load(open("cache.json"))
database = sqlite3.connect("rows.db")
for n in range(CALLS):
    if str(n) not in cache:
        cache[str(n)] = ask(f"q{n}")
        with open("cache.new", "w") as file:
            json.dump(cache, file)
        os.replace("cache.new", "cache.json")
    with open(f"out/{n % 3}.txt", "a") as file:
        print(cache[str(n)], file=file)
    with database:
        database.execute("insert into rows values (?)", [n])
    keep(database.execute("select count(*) from rows").fetchone())
database.close()
"""

RESTARTING = """
for n in range(CALLS):
    keep(ask(f"q{n}"))
    if n == CALLS // 2:
        ledger.restart()
"""

ATTEST = '[[attest]]\nvia = "openrouter"\npoll = [0, 30]\nmodels = { m = "m" }\n'

STUDIES = {
    "sequential": (SEQUENTIAL, None),
    "map": (MAP, "[budget]\ncalls = 1000\n"),
    "asyncio": (ASYNCIO, None),
    "streamed": (STREAMED, None),
    "actions": (ACTIONS, None),
    "files": (FILES, 'volatile = ["rows.db"]\n'),
    "restarting": (RESTARTING, None),
    "attested": (MAP, ATTEST),
}


def set_up(project, name, calls):
    code, protocol = STUDIES[name]
    project.study(f"CALLS = {calls}\n{code}", START, protocol)
    project.write("results.txt", "before\n")
    if name == "files":
        project.write("doomed.txt", "x")
        project.write("cache.json", '{"1": "known"}')
        with closing(sqlite3.connect(project / "rows.db")) as database:
            database.executescript("pragma journal_mode=wal; create table rows (n); insert into rows values (-1)")


def outputs(project):
    """Every file but the ledger's own, and the database, whose rows are counted in results.txt."""
    files = {path.relative_to(project.folder).as_posix(): data for path, data in project.snapshot().items()}
    probe = b"blat"  # what `tempfile` leaves in a folder where it may write and not unlink
    return {
        name: data for name, data in files.items() if not name.startswith(("study.", "rows.db", ".")) and data != probe
    }


def serve(request, reply, holding=lambda: None):
    """`holding` is called while the request is unanswered, or half answered."""
    if request.method == "GET":
        holding()
        generation = request.path.rpartition("=")[2]
        reply.send({"data": {"id": generation, "model": "m", "provider_name": "p", "total_cost": 0.001}})
        return
    answer, mark = f"re {request.prompt}", f"#{request.number:012d}"
    if request.json.get("stream"):
        reply.begin()
        reply.chunk(sse(answer))
        holding()
        reply.chunk(sse(mark) + DONE)
        reply.end()
    else:
        holding()
        reply.chat(answer + mark, id=f"gen-{request.number}")
