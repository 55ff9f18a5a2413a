"""Cells, actions, memory, tolerances and restarts."""

import subprocess
import sys

import pytest

from tests.support.project import codes

EFFECT = """
def effect(text):
    with open("../effects", "a") as file:
        file.write(text)
"""


def effects(project):
    return (project.folder.parent / "effects").read_text()


def plain_python(project):
    done = subprocess.run([sys.executable, "study.py"], cwd=project.folder, env=project.env, capture_output=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.decode()


@pytest.mark.parametrize("mapper", ["ledger.map(cell, cells, 3)", "asyncio.run(ledger.amap(acell, cells, 3))"])
def test_every_scheduled_cell_gets_a_status_and_only_completed_ones_are_scored(project, provider, mapper):
    provider.handler = lambda request, reply: (
        reply.send({}, int(request.prompt)) if request.prompt.isdigit() else reply.chat("ok")
    )
    project.study(f"""
        import asyncio
        def cell(prompt):
            try:
                ask(prompt)
            except httpx.HTTPStatusError:
                pass
            ledger.score("s", 1)
            return 1 / (prompt != "bug")
        async def acell(prompt):
            return await asyncio.to_thread(cell, prompt)
        cells = [{{"prompt": prompt}} for prompt in ("fine", "bug", "503", "400")]
        print([(outcome.status, outcome.value) for outcome in {mapper}])
    """)
    done = project.run(code=3)
    assert done.stdout == "[('completed', 1.0), ('failed', None), ('provider_missing', None), ('completed', 1.0)]\n"
    assert "ZeroDivisionError" in done.stderr
    kinds = [event.kind for event in project.events()]
    assert kinds[kinds.index("schedule") :][:5] == ["schedule", *["task"] * 4]
    [score] = project.show()["scores"]
    assert (score["n"], score["missing"], score["sum"]) == (2, 2, 2)
    assert project.replay()["scheduled_rows"] == 4


def test_concurrency_is_bounded(project, provider):
    flying, peaks = [], []

    def handler(request, reply):
        flying.append(1)
        provider.wait_for(min(12, (request.number + 3) // 4 * 4))
        peaks.append(len(flying))
        flying.pop()
        reply.chat("ok")

    provider.handler = handler
    project.study("ledger.map(lambda n: ask(str(n)), [{'n': n} for n in range(12)], 4)")
    project.run()
    assert max(peaks) == 4


def test_past_max_missing_cells_nothing_more_is_admitted(project, provider):
    provider.handler = lambda request, reply: reply.send({}, 500)
    project.study(
        "ledger.map(lambda n: ask(str(n)), [{'n': n} for n in range(9)])", protocol="[stop]\nmax_missing_cells = 2"
    )
    project.run(code=3)
    assert project.show()["cells"] == {"provider_missing": 3, "not_admitted": 6}
    project.replay()


ACTIONS = (
    EFFECT
    + """
import dataclasses
@dataclasses.dataclass
class Reading:
    x: float
    said: str
def legal(x, note=""):
    if x > 1:
        raise ledger.Rejected("too far")
@ledger.action(check=legal, key=lambda x, note="": x)
def calibrate(x, note=""):
    effect("c")
    if x < 0:
        raise KeyError(x)
    return Reading(x, ask(str(x))), (1, 2)
for block in "AB":
    with ledger.task(block=block):
        for x in (0.5, 2, 0.5, -ord(block), ord(block) / 100):
            try:
                print(calibrate(x))
            except (ledger.Rejected, KeyError) as error:
                print(repr(error))
        print([(each.args, each.result[0].x, each.task) for each in ledger.recall(calibrate, block=block)])
print(len(ledger.recall(calibrate)))
"""
)


def test_an_action_runs_once_and_never_in_a_replay(project, provider):
    project.study(ACTIONS)
    printed = project.run().stdout
    assert "(Reading(x=0.5, said='re: 0.5'), (1, 2))" in printed and "KeyError(-65)" in printed
    assert printed.endswith("[({'x': 0.66, 'note': ''}, 0.66, {'block': 'B'})]\n3\n")
    receipt = project.replay()
    assert (receipt["accepted_replays_inert"], receipt["rejections_recomputed"]) == (3, 2)
    assert receipt["recalls_recomputed"] == 3
    assert effects(project) == "ccccc" and len(provider.requests) == 3
    assert plain_python(project) == printed


def test_a_changed_check_is_a_finding(project):
    project.study(ACTIONS)
    project.run()
    project.edit("x > 1", "x > 3")
    assert codes(project.replay("--allow-changed-sources", code=1)) == ["action_verdict_differs"]
    assert effects(project) == "ccccc"


def test_concurrent_resubmissions_have_one_effect(project):
    project.study(
        EFFECT
        + """
import asyncio
@ledger.action(key=lambda n: "once")
async def act(n):
    await asyncio.sleep(0.05)
    effect("x")
    return n
async def main():
    print(await asyncio.gather(*map(act, range(4))))
asyncio.run(main())
"""
    )
    assert project.run().stdout == "[0, 0, 0, 0]\n"
    project.replay()
    assert effects(project) == "x"


def test_an_interrupted_action_runs_again_only_by_its_number_and_keeps_its_calls(project, provider):
    project.study(
        EFFECT
        + """
@ledger.action
def act():
    ledger.score("inside", len(ask("paid")))
    effect("x")
    if open("../effects").read() == "x":
        os.kill(os.getpid(), 9)
    return ask("second")
print(act())
"""
    )
    project.run(code=137)
    assert "the action act" in project.run(code=3).stderr
    seq = project.events("intent")[0].seq
    assert f"--resend {seq}" in project.ledger("resolve", "--resend", code=2).stderr
    project.ledger("resolve", "--resend", seq)
    assert project.run().stdout == "re: second\n"
    assert provider.prompts == ["paid", "second"]
    assert project.show()["scores"][0]["n"] == 1
    project.replay()
    assert effects(project) == "xx"


def test_a_fact_within_its_tolerance_returns_the_recorded_value(project):
    project.study("""
        import math
        STEPS = 0
        ask(repr(ledger.fact("k", [1.0, 0.1 + math.ulp(0.1) * STEPS], ulps=8)))
        ledger.fact("exact", 1)
    """)
    project.run()
    project.edit("STEPS = 0", "STEPS = 8")
    receipt = project.replay("--allow-changed-sources")
    assert (receipt["facts_exact"], receipt["facts_within_tolerance"]) == (1, 1)
    project.edit("STEPS = 8", "STEPS = 9")
    project.edit("ulps=8", "ulps=99")
    finding = project.replay("--allow-changed-sources", code=1)["findings"][0]
    assert finding["code"] == "fact_differs" and "9 ULP" in finding["message"]


def test_a_restart_is_a_real_new_process(project, provider):
    project.study("""
        @ledger.action
        def pid():
            return os.getpid()
        def cell(n):
            print(n, file=open("out.txt", "a"))
            print(ask(str(n)))
            if n % 2:
                ledger.restart()
            return pid()
        print(len({outcome.value for outcome in ledger.map(cell, [{"n": n} for n in range(4)])}))
    """)
    assert project.run().stdout == "re: 0\nre: 1\nre: 2\nre: 3\n3\n"
    assert provider.prompts == list("0123") and (project / "out.txt").read_text() == "0\n1\n2\n3\n"
    assert project.replay()["restarts"] == 2


def test_a_restart_among_concurrent_cells_loses_no_call(project, provider):
    project.study("""
        def cell(n):
            ask(f"{n}a")
            if n % 4 == 1:
                ledger.restart()
            ask(f"{n}b")
        ledger.map(cell, [{"n": n} for n in range(12)], 4)
    """)
    project.run()
    assert sorted(provider.prompts) == sorted(f"{n}{part}" for n in range(12) for part in "ab")
    assert project.replay()["restarts"] == 3


def test_a_tasks_time_is_split_into_exclusive_categories(project, provider):
    provider.handler = lambda request, reply: provider.release.wait(0.2) or reply.chat("ok")
    project.study("""
        import time
        from concurrent.futures import ThreadPoolExecutor
        @ledger.action
        def act():
            time.sleep(0.1)
            return list(ThreadPoolExecutor(4).map(ask, "abcd"))
        began = time.perf_counter()
        with ledger.task(n=1):
            act()
            ledger.recall(act)
            time.sleep(0.1)
        ledger.fact("wall", time.perf_counter() - began)
    """)
    project.run()
    time = project.events("terminal")[0].body["time"]
    assert time["provider"] >= 200_000 and time["actions"] >= 100_000 and time["rest"] >= 100_000
    assert time["recall"] > 0 and time["recorder"] > 0
    assert sum(time.values()) <= project.events("fact")[0].body["value"] * 1e6


@pytest.mark.parametrize(
    "code, word",
    [
        ("ledger.score('s', 'high')", "number"),
        ("ledger.map(print, [1])", "dict"),
        ("ledger.map(print, [], 0)", "concurrency"),
        ("ledger.recall(print)", "action"),
        ("ledger.action(lambda: object())()", "object"),
    ],
)
def test_misuse_of_the_api_gets_one_message_with_its_line(project, code, word):
    project.write("study.py", f"import ledger\n{code}")
    said = project.run(code=2).stderr
    assert word in said and "study.py:2" in said and "Traceback" not in said


BLOCKS_THE_LOOP = """
import asyncio
async def cell(n):
    async with httpx.AsyncClient(verify=False) as own:
        await own.post(URL, json=body(str(n), max_tokens=100))
    if n == 0:
        {step}
async def gathered():
    await asyncio.gather(cell(0), cell(1))
mapped = lambda: ledger.amap(cell, [dict(n=n) for n in range(2)], concurrency=2)
asyncio.run(mapped() if os.path.exists("ledger.toml") else gathered())
"""


@pytest.mark.parametrize(
    ("step", "protocol", "code"),
    [
        ("ledger.restart()", None, 0),
        ("ask('over the ceiling')", "[budget]\ncalls = 2", 3),
        ("ask('fits only later', max_tokens=150)", "[budget]\noutput_tokens = 200", 3),
    ],
)
def test_a_stop_that_blocks_the_event_loop_lets_the_other_cells_calls_end(project, provider, step, protocol, code):
    def handler(request, reply):
        provider.wait_for(2)
        provider.release.wait(0.5 * int(request.prompt))
        reply.chat("kept")

    provider.handler = handler
    project.study(BLOCKS_THE_LOOP.format(step=step), protocol=protocol)
    project.run(code=code)
    calls = project.show()["calls"]
    assert (len(provider.requests), calls["returns"], calls["ambiguous"]) == (2, 2, 0)
    project.replay()


def test_a_cancellation_inside_a_cell_ends_only_that_cell(project):
    project.study(
        """
        import asyncio, ledger
        async def cell(n):
            helper = asyncio.create_task(asyncio.sleep(0))
            if n == 0:
                helper.cancel()
            await helper
            ledger.score("s", n)
        print([each.status for each in asyncio.run(ledger.amap(cell, [{"n": 0}, {"n": 1}]))])
        """,
        start="",
    )
    assert project.run().stdout == "['failed', 'completed']\n"


@pytest.mark.parametrize(("divisors", "code"), [([0, 0], 3), ([0, 1], 0)])
def test_a_run_in_which_every_cell_fails_has_no_result(project, divisors, code):
    project.study(
        f"ledger.map(lambda n, by: len(ask(str(n))) / by, [dict(n=n, by=by) for n, by in enumerate({divisors})])"
    )
    assert ("Every cell failed" in project.run(code=code).stderr) == bool(code)
