"""Nothing is paid for twice, and each item keeps its own reply."""

import json
import time

import pytest

from tests.support.project import Project

PRICES = "[prices.m]\ninput = 1000\n"
JUDGE = """
import time
from concurrent.futures import ThreadPoolExecutor
def judge(n):
    time.sleep(0.05 * (5 - n if "Now" in __doc__ else n))
    return ask("same")
print(list(ThreadPoolExecutor(6).map(judge, range(6))))
"""


def asking(project, *prompts):
    project.study(f"print([ask(prompt) for prompt in {list(prompts)!r}])")


def test_identical_requests_go_to_the_items_that_had_them_whoever_asks_first(project, provider):
    project.study(f"__doc__ = 'Then'{JUDGE}")
    first = project.run().stdout
    project.edit("'Then'", "'Now'")
    assert (project.run("--reuse", "r1").stdout, len(provider.requests)) == (first, 6)


STAGES = """
import time
from concurrent.futures import ThreadPoolExecutor, as_completed
with ThreadPoolExecutor(8) as pool:
    first = {pool.submit(time.sleep, 0.15 * (%s)): n for n in range(4)}
    second = {first[each]: pool.submit(ask, "judge") for each in as_completed(first)}
print([second[n].result() for n in range(4)])
"""


def test_a_second_stage_keeps_its_replies_in_another_order_of_completion(project):
    project.study(STAGES % "n")
    first = project.run().stdout
    project.replay()
    project.study(STAGES % "3 - n")
    assert project.run("--reuse", "r1", "--reuse-only").stdout == first


def test_a_header_that_picks_the_model_makes_it_another_request(project):
    study = "for arm in %r: print(client.post(URL, json=body('a'), headers={'azureml-model-deployment': arm}).text)"
    project.study(study % "AB")
    first = project.run().stdout.splitlines()
    project.study(study % "B")
    assert project.run("--reuse", "r1", "--reuse-only").stdout.splitlines() == first[1:]


WORKERS = """
import threading
out = {}
def work(items):
    for n in items:
        with ledger.task(item=n):
            out[n] = ask("same")
threads = [threading.Thread(target=work, args=(items,)) for items in %r]
[each.start() for each in threads], [each.join() for each in threads]
print(sorted(out.items()))
"""


def test_workers_that_trade_items_keep_their_replies_in_tasks(project):
    project.study(WORKERS % [[0, 1], [2, 3]])
    first = project.run().stdout
    project.study(WORKERS % [[3, 0], [1, 2]])
    assert project.run("--reuse", "r1").stdout == first


def test_a_smoke_test_and_a_return_to_an_old_prompt_pay_nothing_again(project, provider):
    asking(project, "a", "b", "a")
    full = project.run().stdout
    asking(project, "a")
    project.run("--reuse", "r1")
    asking(project, "a", "b", "a")
    assert project.run("--reuse", "r2").stdout == full
    asking(project, "c")
    project.run()
    asking(project, "a", "c", "a", "a")
    assert project.run("--reuse", "r3", "--reuse", "r4").stdout == "['draw 1', 'draw 4', 'draw 3', 'draw 5']\n"
    project.verify()


def test_a_rerun_pays_says_so_and_is_counted_as_drawn_again(project, provider):
    asking(project, "a", "b")
    project.write("ledger.toml", PRICES)
    project.run()
    said = project.run().stderr
    assert said.count("Paying for a request") == 1 and "would have saved 2 calls, and $0.02" in said
    assert project.run("--reuse", "all").stdout == "['draw 3', 'draw 4']\n"
    assert project.run("--reuse", "r1").stdout == "['draw 1', 'draw 2']\n"
    assert [project.show(name)["calls"]["redrawn"] for name in ("r1", "r2", "r3", "r4")] == [0, 2, 2, 2]
    project.ledger("export", "../public")
    assert project.show("--ledger", "../public/study.ledger")["calls"]["redrawn"] == 2


@pytest.mark.heavy
def test_the_same_answer_or_a_further_sample_is_no_redraw(project, provider):
    provider.handler = lambda request, reply: reply.chat(
        "same" if request.number < 3 else "new", id=f"g{request.number}"
    )
    asking(project, "a")
    project.run()
    project.run()
    asking(project, "a", "a", "a", "a")
    project.run("--reuse", "all")
    assert [project.show(name)["calls"]["redrawn"] for name in ("r2", "r3")] == [0, 0]


@pytest.mark.heavy
def test_a_habit_takes_over_an_open_revision_and_new_overrules_it(project, provider):
    project.study("ask('a'); 1 / 0", protocol='reuse = "all"')
    project.run(code=1)
    asking(project, "a", "b")
    assert "--reuse-only pays for none" in project.run("--reuse-only", code=3).stderr
    assert provider.prompts == ["a"]
    assert "Resuming r2" in project.run().stderr
    project.run("--new")
    assert provider.prompts == ["a", "b", "a", "b"]


def test_a_stream_that_was_closed_at_its_finish_and_a_users_id_are_no_obstacle(project, provider):
    def handler(request, reply):
        reply.begin()
        reply.chunk(b'data: {"choices": [{"delta": {"content": "a"}, "finish_reason": "stop"}]}\n\n')
        provider.release.wait(30)

    provider.handler = handler
    project.study(
        """
        import uuid
        with client.stream("POST", URL, json=body("a", stream=True, user=str(uuid.uuid4()))) as stream:
            print(next(stream.iter_lines()))
        """
    )
    project.run()
    project.edit("next(", "list(")
    assert "finish_reason" in project.run("--reuse", "r1").stdout
    assert len(provider.requests) == 1
    project.replay()


@pytest.mark.heavy
def test_an_action_that_asks_for_it_is_reused_while_its_code_is_the_same(project, provider):
    project.study(
        """
        @ledger.action(reuse=True)
        def pure(text):
            return client.get(URL).json()["choices"][0]["message"]["content"] + text
        @ledger.action
        def plain():
            return client.get(URL).status_code
        @ledger.action(reuse=True)
        def writes():
            return open("out.txt", "w").write(client.get(URL).text)
        print(pure("!")); plain(); writes()
        """
    )
    project.run()
    project.edit("def pure(text):", "def pure(text):  # a remark")
    assert (project.run("--reuse", "all").stdout, len(provider.requests)) == ("draw 1!\n", 5)
    project.replay()
    project.edit("+ text", "+ text * 2")
    assert project.run("--reuse", "all").stdout == "draw 6!!\n"


@pytest.fixture
def coauthor(project, provider, tmp_path):
    other = Project(tmp_path / "coauthor", provider.url, tmp_path / "their keys")
    asking(other, "a", "b")
    other.run()
    return other


@pytest.mark.heavy
def test_another_ledger_is_reused_once_its_key_is_trusted(project, provider, coauthor):
    theirs, [key] = "../coauthor/study.ledger", (coauthor / "study.seals").glob("*.pem")
    asking(project, "a")
    assert "isn't proven" in project.run("--reuse", theirs, code=2).stderr
    project.run("--reuse", f"{theirs}:r9", "--key", key, code=2)
    project.run("--reuse", f"{theirs}:r1", "--key", key)
    asking(project, "a", "b", "a")
    assert project.run("--reuse", "r1").stdout == "['draw 1', 'draw 2', 'draw 3']\n"
    assert project.verify()["unchecked"] == [f"that 2 reused replies are as in {theirs}"]
    assert project.verify("--with", theirs)["unchecked"] == []

    (coauthor / "study.ledger").unlink()
    project.replay()
    done = project.run("--reuse", "all")
    assert "left out" in done.stderr and len(provider.requests) == 3


@pytest.mark.parametrize("name", ["nothing.ledger", "study.py", "r1"])
def test_a_name_that_is_no_source_changes_nothing(project, name):
    asking(project, "a")
    before = project.snapshot()
    assert name in project.run("--reuse", name, code=2).stderr
    assert project.snapshot() == before


def test_the_studys_clocks_show_the_recorded_durations(project, provider):
    provider.handler = lambda request, reply: time.sleep(float(request.prompt)) or reply.chat("ok")
    project.study(
        """
        import asyncio, json, time
        from concurrent.futures import ThreadPoolExecutor
        def timed(seconds):
            began = time.time(), time.perf_counter_ns()
            elapsed = client.post(URL, json=body(str(seconds))).elapsed.total_seconds()
            return [time.time() - began[0], (time.perf_counter_ns() - began[1]) / 1e9, elapsed]
        async def awaited():
            async with httpx.AsyncClient(verify=False) as own:
                began = time.monotonic()
                await asyncio.wait_for(own.post(URL, json=body("1.0")), 30)
                return [time.monotonic() - began]
        print(json.dumps([*ThreadPoolExecutor(4).map(timed, [2, 2, 2, 2]), asyncio.run(awaited())]))
        """
    )
    project.run()
    recorded = sorted(each.body["microseconds"] / 1e6 for each in project.events("return"))
    *pooled, [awaited] = json.loads(project.run("--reuse", "r1").stdout)
    assert awaited >= 1 and all(2 <= seconds < sum(recorded[1:]) for each in pooled for seconds in each)
    assert len(provider.requests) == 5
    project.replay()
