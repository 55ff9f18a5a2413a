"""Libraries are fed their clocks, ids, seeds and tokens, and what protects a live request stays real."""

import json
import os
import signal
import subprocess
import sys
import textwrap
import time

import pytest

from tests.support.project import finish


@pytest.fixture
def library(project, tmp_path):
    """Installs a module outside the project."""
    site = tmp_path / "site-packages"
    site.mkdir()
    for env in (project.env, project.bare_env):
        env["PYTHONPATH"] = str(site)
    return lambda name, code: (site / f"{name}.py").write_text(textwrap.dedent(code))


def killed_at(project, provider, prompt):
    """Runs the study until it asks for `prompt`, and kills it there."""
    answer, before = provider.handler, len(provider.requests)

    def handler(request, reply):
        if prompt in request.prompt:
            os.killpg(running.pid, signal.SIGKILL)
        else:
            answer(request, reply)

    provider.handler = handler
    running = project.start("ledger", "run", "study.py", start_new_session=True)
    finish(running, -signal.SIGKILL)
    provider.handler = answer
    assert len(provider.requests) > before


RESEND = '[stop]\non_ambiguous = "resend"\n'
HARNESS = """
    import datetime, gzip, json, logging, os, pathlib, platform, random, secrets, socket, sqlite3, tempfile, time, uuid
    import multiprocessing, numpy
    def new_ulid():
        return int.from_bytes(os.urandom(10))
    def surroundings():
        return [
            uuid.uuid4().hex, str(uuid.uuid1(node=1)), time.time(), time.monotonic_ns(), time.process_time(),
            time.strftime("%c"), str(datetime.datetime.now(tz=datetime.UTC)), os.getpid(), socket.gethostname(),
            platform.node(), random.Random().random(), numpy.random.default_rng().random(),
            secrets.token_hex(4), secrets.token_urlsafe(9), os.urandom(8).hex(), gzip.compress(b"x").hex(),
            "".join(secrets.choice("abcdefgh") for _ in range(12)), str(uuid.UUID(bytes=os.urandom(16), version=4)),
            multiprocessing.current_process().pid, new_ulid(),
        ]
    def evaluate(ask, questions):
        folder = pathlib.Path("runs", datetime.datetime.now().strftime("%H-%M-%S.%f"))
        folder.mkdir(parents=True)
        logging.basicConfig(filename=folder / "lines.txt", format="%(asctime)s %(process)d %(thread)d %(message)s")
        database = sqlite3.connect(folder / "rows.db")
        database.execute("CREATE TABLE rows (row BLOB)")
        with tempfile.NamedTemporaryFile() as upload:
            for question in questions:
                began = time.perf_counter()
                reply = ask(f"{question} {os.path.basename(upload.name)} {surroundings()}")
                row = json.dumps([reply, time.perf_counter() - began, secrets.token_hex(8)])
                (folder / f"{uuid.uuid4()}.json").write_text(row)
                database.execute("INSERT INTO rows VALUES (?)", [row.encode()])
                database.execute("INSERT INTO rows VALUES (CURRENT_TIMESTAMP), (datetime('now', '+1 day'))")
                print(secrets.token_hex(5))
                logging.warning("asked %s", question)
        database.commit(), database.close()
"""


def test_a_librarys_prompts_files_and_folder_names_replay_and_resume(project, provider, library, tmp_path):
    library("harness", HARNESS)
    (tmp_path / "temporary").mkdir()
    project.env["TMPDIR"] = str(tmp_path / "temporary")
    project.study('import harness\nharness.evaluate(ask, ["one", "two", "three"])', protocol=RESEND)
    killed_at(project, provider, "two")
    project.run()
    assert [prompt.split()[0] for prompt in provider.prompts] == ["one", "two", "two", "three"]
    time.sleep(1)  # SQLite's clock counts whole seconds
    receipt = project.replay()
    assert receipt["reconstructed_llm_requests"] == 3 and receipt["outputs_compared"] >= 4

    library("harness", HARNESS.replace("row = json.dumps([", "row = json.dumps([0, "))
    assert "output_differs" in {finding["code"] for finding in project.replay(code=1)["findings"]}


@pytest.mark.heavy
def test_a_library_that_reads_more_often_in_a_replay_shifts_no_other_value(project, library):
    code = """
        import time, uuid
        def warm_up():
            return [(time.time(), uuid.uuid4()) for _ in range({})]
        def stamp():
            return f"{{time.time()}} {{uuid.uuid4()}}"
    """
    library("toy", code.format(3))
    project.study("import time, toy\nfor _ in range(2): toy.warm_up(), ask(f'{toy.stamp()} {time.time()}')")
    project.run()
    for count in (0, 10):
        library("toy", code.format(count))
        assert project.replay()["reconstructed_llm_requests"] == 2


def test_a_resume_signs_with_the_real_time_and_no_clock_goes_backwards(project, provider, library):
    library(
        "toy",
        """
        import hmac, time
        def headers():
            now = str(time.time())
            return {"x-date": now, "x-mac": hmac.new(b"k", now.encode(), "sha256").hexdigest()}
        def uptime():
            return time.monotonic()
        def only_in_a_resume():
            return time.monotonic()
        """,
    )
    code = """
        import sys, toy
        seen = [toy.only_in_a_resume()] if os.path.exists("../resumed") else []
        for text in ("one", "two", "three"):
            seen.append(toy.uptime())
            client.post(URL, json=body(text), headers=toy.headers())
        assert seen == sorted(seen), seen
    """
    project.study(code, protocol=RESEND)
    killed_at(project, provider, "two")
    resumed = time.time()
    (project / "../resumed").touch()
    project.run()
    assert [float(each.headers["x-date"]) > resumed for each in provider.requests] == [False, False, True, True]


@pytest.mark.heavy
def test_a_resume_paces_by_the_real_clock_once_it_has_reached_a_server(project, provider, library):
    library("toy", "from time import time\nstamp = lambda: time()\nclass RateLimiter:\n    now = lambda: time()")
    code = """
        import socket, toy
        before = toy.RateLimiter.now()
        socket.create_connection(("127.0.0.1", httpx.URL(URL).port)).close()
        client.post(URL, json=body("a"), headers={"x-at": str([before, toy.stamp(), toy.RateLimiter.now()])})
    """
    project.study(code, protocol=RESEND)
    killed_at(project, provider, "a")
    resumed = time.time()
    project.run()
    assert [each > resumed for each in json.loads(provider.requests[-1].headers["x-at"])] == [False, False, True]


def test_entropy_is_stored_only_where_it_shows_anyway(project, provider, library, tmp_path):
    code = f"""
        import json, secrets
        password, bearer, in_key_file = secrets.token_hex(16), secrets.token_hex(16), secrets.token_hex(16)
        fences = [secrets.token_urlsafe(6) for _ in range(100)]
        client.post(URL, json=body(" ".join(fences)), headers={{"authorization": f"Bearer {{bearer}}"}})
        open(".env.made", "w").write(in_key_file)
        json.dump([password, bearer, in_key_file], open({str(tmp_path / "drawn")!r}, "w"))
    """
    project.study(code)
    project.run()
    drawn, stored = json.loads((tmp_path / "drawn").read_text()), project.stored_bytes()
    assert [each for each in drawn if each.encode() in stored] == []
    assert len([value for event in project.events("ambient") for value in event.body["values"] if value]) >= 100
    assert project.replay(code=None)["reconstructed_llm_requests"] == 1


def test_a_recorded_process_id_still_reaches_the_process(project):
    project.study("""
        import multiprocessing, psutil, signal, time
        def status():
            return open(f"/proc/{os.getpid()}/status").readline() if os.path.isdir("/proc") else ""
        def child(pipe):
            pipe.send(os.getpid())
            signal.pause()
        def main():
            got = []
            signal.signal(signal.SIGUSR1, lambda *_: got.append("signal"))
            os.kill(os.getpid(), signal.SIGUSR1)
            near, far = multiprocessing.Pipe()
            (other := multiprocessing.get_context("fork").Process(target=child, args=(far,))).start()
            os.kill(pid := near.recv(), signal.SIGKILL)
            other.join()
            same = psutil.Process(os.getpid()) == psutil.Process()
            ask(str([os.getpid(), pid, got, other.exitcode, same, bool(status())]))
        main()
    """)
    project.run()
    assert project.replay()["reconstructed_llm_requests"] == 1


def test_what_an_http_stack_measured_is_fed_back_and_its_own_clock_is_not_stored(project):
    project.study("""
        import requests
        for _ in range(5):
            ask("plain")
        ask(str([client.post(URL, json=body("a")).elapsed, requests.post(URL, json=body("b")).elapsed]))
    """)
    project.run()
    first, *_, fifth = (event.seq for event in project.events("intent")[:5])
    assert not [event for event in project.events("ambient") if first < event.seq < fifth]
    assert project.replay()["reconstructed_llm_requests"] == 8


def test_a_relative_script_and_an_editable_package_are_the_studys_own_code(project, tmp_path):
    for name in ("src/mine/__init__.py", "tasks/job.py"):
        project.write(name, f"import os\nVALUE = os.environ['ARM_{name[0].upper()}']")
    project.study(f"""
        import runpy, sys
        sys.path.append({str(project / "src")!r})
        import mine
        ask(mine.VALUE + runpy.run_path("tasks/job.py")["VALUE"])
    """)
    project.run(env=project.env | {"ARM_S": "a", "ARM_T": "b"})
    assert project.replay()["reconstructed_llm_requests"] == 1


def test_an_uploaded_temporary_file_and_a_gzipped_body_replay(project, provider):
    provider.handler = lambda request, reply: reply.send({})
    project.study("""
        import gzip, tempfile, time
        with tempfile.NamedTemporaryFile(suffix=".jsonl") as file:
            file.write(b"{}"), file.seek(0)
            client.post(URL.replace("chat/completions", "files"), files={"file": file})
        client.post(URL, content=gzip.compress(b"{}"), headers={"content-encoding": "gzip"})
    """)
    project.run()
    time.sleep(1)  # gzip's header counts whole seconds
    assert project.replay()["reconstructed_llm_requests"] == 2


@pytest.mark.heavy
def test_a_loop_that_polls_the_clock_may_go_round_more_or_less_often(project):
    project.study("""
        import time
        def wait_for(rounds, limit_s):
            began = time.time()
            while time.time() - began < limit_s:
                if (rounds := rounds - 1) < 0:
                    return "passed"
                time.sleep(0.02)
            return "timed out"
        ROUNDS = 3
        ask(str([wait_for(ROUNDS, 30), wait_for(10**6, 0.1), wait_for(ROUNDS, 30), time.time()]))
    """)
    project.run()
    for was, now in ((3, 0), (0, 20)):
        project.edit(f"ROUNDS = {was}", f"ROUNDS = {now}")
        assert project.replay("--allow-changed-sources")["reconstructed_llm_requests"] == 1


@pytest.mark.heavy
def test_a_librarys_own_workers_take_the_items_that_they_took(project, provider, library):
    provider.handler = lambda request, reply: (time.sleep(request.number % 3 / 30), reply.chat(str(request.number)))
    library(
        "workers",
        """
        import queue, threading, uuid
        def run(function, items):
            waiting, done = queue.Queue(), {}
            def work():
                while (item := waiting.get()) is not None:
                    done[item] = function(item), uuid.uuid4().hex
            threads = [threading.Thread(target=work) for _ in range(4)]
            [*map(threading.Thread.start, threads), *map(waiting.put, [*items, *[None] * 4])]
            [*map(threading.Thread.join, threads)]
            return sorted(done.items())
        """,
    )
    project.study("import workers\nprint(workers.run(ask, 'abcdefghijkl'))")
    project.run()
    assert project.replay()["reconstructed_llm_requests"] == 12


CALLS = """
import datetime, inspect, os, pickle, platform, random, socket, sys, tempfile, time, timeit, uuid
def outcome(call):
    try:
        return type(eval(call, globals())).__name__
    except Exception as error:
        return type(error).__name__
for call in [
    "uuid.uuid1(node=1)", "uuid.uuid1(1, clock_seq=2)", "uuid.uuid4(1)", "time.time(1)", "time.localtime(None)",
    "time.localtime(seconds=0)", "time.gmtime(0)", "time.strftime('%Y', time.gmtime(0))", "time.strftime()",
    "time.asctime(time.gmtime(0))", "time.ctime(0)", "time.sleep(-1)", "time.sleep('a')", "timeit.default_timer()",
    "datetime.datetime.now(tz=datetime.UTC)", "datetime.datetime.now(datetime.UTC)", "datetime.datetime.now(1)",
    "datetime.datetime.today()", "datetime.date.today()", "datetime.datetime.utcnow()", "datetime.date.today(1)",
    "random.seed(a=None, version=2)", "random.Random(x=1)", "random.Random().seed(version=1)", "os.urandom(-1)",
    "os.urandom(0)", "os.getpid(1)", "os.uname()", "platform.uname()", "socket.gethostname()", "os.listdir(path='.')",
    "socket.getaddrinfo(host='127.0.0.1', port=1)", "os.kill(pid=0)", "os.getpgid(pid=0)",
]:
    print(call, outcome(call))
for function in (uuid.uuid1, time.time, datetime.datetime.now, os.getpid, os.urandom, random.seed, platform.node):
    try:
        signature = inspect.signature(function)
    except ValueError:
        signature = None
    print(function.__name__, signature, pickle.loads(pickle.dumps(function)).__name__)
"""


def test_every_patched_source_is_called_as_its_original_is(project, library):
    library("calls", CALLS)
    project.write("study.py", f"{CALLS}\nimport calls")
    plain = subprocess.run([sys.executable, "study.py"], cwd=project.folder, env=project.env, capture_output=True)
    assert plain.returncode == 0, plain.stderr
    assert project.run().stdout == plain.stdout.decode()
