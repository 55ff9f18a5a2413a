"""Other event loops, green threads, process pools, time limits and clocks than the standard ones."""

import subprocess
import sys

import pytest


def as_under_python(project):
    plain = subprocess.run([sys.executable, "study.py"], cwd=project.folder, env=project.env, capture_output=True)
    assert plain.returncode == 0, plain.stderr.decode()
    assert project.run().stdout == plain.stdout.decode()
    return plain.stdout.decode()


def answer_out_of_order(provider):
    """Each reply is another, and every odd request waits for a later one."""

    def handler(request, reply):
        if request.prompt == "never":
            provider.release.wait(60)
        elif request.number % 2:
            with provider.arrived:
                provider.arrived.wait_for(lambda: len(provider.requests) > request.number, 0.3)
        reply.chat(str(request.number))

    provider.handler = handler


ON_A_LOOP = """
import anyio, time, uuid
finished = []
async def one(client, n):
    await anyio.sleep(0.01 * (n % 3) * SLOW)
    reply = await client.post(URL, json=body("the same"))
    finished.append((n, reply.json()["choices"][0]["message"]["content"], uuid.uuid4().hex))
async def main():
    async with httpx.AsyncClient(verify=False) as client:
        async with anyio.create_task_group() as group:
            for n in range(6):
                group.start_soon(one, client, n)
        try:
            with anyio.fail_after(0.3 * SLOW):
                await client.post(URL, json=body("never"))
        except TimeoutError:
            finished.append("timed out")
        with anyio.move_on_after(20 / SLOW) as scope:
            finished.append(await anyio.to_thread.run_sync(ask, "in a thread"))
        print(finished, scope.cancelled_caught)
SLOW = 1
"""


@pytest.mark.parametrize(
    "start",
    [
        "import trio; trio.run(main)",
        pytest.param("import uvloop; uvloop.run(main())", marks=pytest.mark.heavy),
        pytest.param("from uvloop.loop import Loop; Loop().run_until_complete(main())", marks=pytest.mark.heavy),
    ],
)
def test_another_event_loop_replays_its_order_and_its_time_limits(project, provider, start):
    answer_out_of_order(provider)
    project.study(ON_A_LOOP + start)
    assert "timed out" in project.run(code=None).stdout
    project.edit("SLOW = 1", "SLOW = 100_000")  # only what was recorded can end these waits
    receipt = project.replay("--allow-changed-sources")
    assert receipt["reconstructed_llm_requests"] == 8


@pytest.mark.heavy
def test_greenlets_each_get_their_own_reply_in_the_recorded_order(project, provider):
    answer_out_of_order(provider)
    start = "from gevent import monkey; monkey.patch_all()\nimport gevent.pool, os, requests, uuid\n"
    code = """
        finished = []
        def one(n):
            for _ in range(2):
                body = {"model": "m", "messages": [{"role": "user", "content": "the same"}]}
                reply = requests.post(os.environ["OPENAI_BASE_URL"] + "/chat/completions", json=body).json()
                finished.append((n, reply["choices"][0]["message"]["content"], uuid.uuid4().hex))
        gevent.pool.Pool(4).map(one, range(8))
        print(finished)
    """
    project.study(code, start)
    assert "timeouts aren't fed back" in project.run().stderr
    for _ in range(2):
        assert project.replay()["reconstructed_llm_requests"] == 16


@pytest.mark.parametrize("options", ["", "prefer='threads', return_as='generator_unordered'"])
@pytest.mark.heavy
def test_each_item_under_joblib_gets_its_own_reply(project, provider, options):
    answer_out_of_order(provider)
    project.write("asking.py", project.study("") or (project / "study.py").read_text())
    code = f"""
        import joblib, uuid, asking
        def sample(n):
            return n, asking.ask("the same"), uuid.uuid4().hex
        print(list(joblib.Parallel(n_jobs=3, {options})(joblib.delayed(sample)(n) for n in range(12))))
    """
    project.study(code, "")
    project.run()
    assert project.replay()["reconstructed_llm_requests"] == 12


@pytest.mark.heavy
def test_limits_on_processes_and_alarms_fall_as_they_did(project):
    project.study("""
        import multiprocessing, queue, signal, subprocess, sys, time
        fork = multiprocessing.get_context("fork")
        def generated(seconds, results):
            time.sleep(seconds)
            results.put("passed")
        def in_a_process(seconds, limit):
            (child := fork.Process(target=generated, args=(seconds, results := fork.Queue()))).start()
            child.join(limit)
            if child.is_alive():
                child.kill()
            try:
                return results.get(timeout=0.2)
            except queue.Empty:
                return "timed out"
        def in_a_program(seconds, limit):
            code = f"import time; print('begun', flush=True); time.sleep({seconds}); print('passed')"
            try:
                return subprocess.run([sys.executable, "-c", code], capture_output=True, timeout=limit).stdout
            except subprocess.TimeoutExpired as error:
                return "timed out", error.output
        def under_an_alarm(seconds, limit):
            def ring(*_):
                raise TimeoutError
            signal.signal(signal.SIGALRM, ring)
            signal.setitimer(signal.ITIMER_REAL, limit)
            try:
                return time.sleep(seconds) or sum(range(3_000_000)) and "passed"
            except TimeoutError:
                return "timed out"
            finally:
                signal.alarm(0)
        AMPLE = 30
        for run in (in_a_process, in_a_program, under_an_alarm):
            print(ask(str([run(20, 1), run(0.01, AMPLE)])))
    """)
    assert [(line.count("timed out"), line.count("passed")) for line in project.run().stdout.splitlines()] == [
        (1, 1)
    ] * 3
    project.edit("AMPLE = 30", "AMPLE = 0.001")  # as on a machine too slow for the limit
    assert project.replay("--allow-changed-sources")["reconstructed_llm_requests"] == 3


@pytest.mark.parametrize(
    "travel", ["time_machine.travel(1e9, tick=False)", "freezegun.freeze_time('2001-09-09 01:46:40')"]
)
@pytest.mark.heavy
def test_a_library_that_patches_the_clock_works_as_under_python_and_replays(project, provider, travel):
    project.study(f"""
        import datetime, sys, time, uuid, {travel.partition(".")[0]}
        from time import time as now
        with {travel}:
            print(ask(str([time.time(), now(), datetime.datetime.now(datetime.UTC), time.gmtime().tm_year])))
            uuid.uuid1()
        print(time.time() > 1.5e9, now() > 1.5e9)
        ask(str([time.time(), now(), datetime.datetime.now()]))
    """)
    assert as_under_python(project).count("1000000000.0") == 2
    assert project.replay()["reconstructed_llm_requests"] == 2


def test_what_cannot_be_put_in_order_is_named_before_the_first_request(project, provider):
    project.write("eventlet.py", "")
    project.study("import eventlet\nask('a')")
    assert "eventlet's green threads" in project.run().stderr
