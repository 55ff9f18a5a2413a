"""A paid call in flight survives every orderly end, and the study's own signal handlers run."""

import os
import pty
import signal
import subprocess
import time

import pytest

from tests.support.project import ASK, LIGHT, finish

THREADS = """
    from concurrent.futures import ThreadPoolExecutor
    def work(n):
        print(ask(str(n)), flush=True)
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, range(12)))
"""
TASKS = """
    import asyncio, sys
    async def main():
        {setup}
        async with httpx.AsyncClient(verify=False, timeout=60) as client:
            async def work(n):
                for again in range(2 if n < 4 else 1):
                    await client.post(URL, json=body(str(n + 8 * again)))
                    print(n, flush=True), print(n, file=sys.stderr)
            await asyncio.gather(*map(work, range(8)))
    asyncio.run(main())
"""


def start(project, provider, *command, flying=8, **options):
    """Returns once that many calls are in flight. They end one after another when `provider.release` is set."""

    def handler(request, reply):
        provider.release.wait(60)
        time.sleep(0.02 * request.number)
        reply.chat("ok")

    provider.handler = handler
    process = project.start("ledger", "run", *(command or ["study.py"]), **options)
    provider.wait_for(flying)
    return process


def signal_job(project, process, number):
    """As a batch system does: to the runner, and to each process of the study."""
    group = int((project / "../group").read_text())
    os.killpg(group, number)
    process.send_signal(number)


NOTE_GROUP = "\nimport os; open('../group', 'w').write(str(os.getpgrp()))\n"


def await_interrupt(process):
    assert "Waiting" in next(line for line in process.stderr if "Interrupted" in line)


def assert_all_kept(project, provider, flying=8, *command):
    calls = project.show()["calls"]
    assert calls["ambiguous"] == 0 and calls["returns"] == calls["intents"] >= flying
    project.ledger("run", *(command or ["study.py"]))
    assert sorted(provider.prompts, key=int) == list(map(str, range(12)))


def test_a_closed_terminal_loses_no_call(project, provider):
    project.study(TASKS.format(setup=""))
    terminal, inside = pty.openpty()
    process = start(project, provider, stdout=inside, stderr=inside)
    os.close(inside)
    os.close(terminal)
    for _ in ("from the kernel", "from the shell"):
        process.send_signal(signal.SIGHUP)
        time.sleep(0.1)
    provider.release.set()
    assert process.wait(60) == 3
    assert_all_kept(project, provider)


@pytest.mark.parametrize("ctrl_c", [True, False])
def test_a_broken_pipe_loses_no_call(project, provider, ctrl_c):
    project.study(TASKS.format(setup=""))
    process = start(project, provider, stderr=subprocess.STDOUT)
    process.stdout.close()
    if ctrl_c:
        process.send_signal(signal.SIGINT)
    provider.release.set()
    assert process.wait(60) == 3
    assert_all_kept(project, provider)


@pytest.mark.parametrize("command", [["study.py"], ["bash", "-c", "python study.py | cat"]])
def test_sigterm_to_every_process_loses_no_call(project, provider, command):
    project.study(THREADS, LIGHT + NOTE_GROUP)
    process = start(project, provider, *command)
    signal_job(project, process, signal.SIGTERM)
    await_interrupt(process)
    provider.release.set()
    finish(process, 3)
    assert_all_kept(project, provider, 8, *command)


@pytest.mark.parametrize("whole_job", [False, True])
def test_a_sigterm_handler_runs_once_and_at_once_and_its_exit_waits_for_the_call(project, provider, whole_job):
    project.study(
        """
        import ledger, signal, sys
        assert signal.getsignal(signal.SIGTERM) is signal.SIG_DFL
        def save(*_):
            print("saved", flush=True)
            sys.exit(0)
        signal.signal(signal.SIGTERM, save)
        ledger.map(lambda n: ask(str(n)), [{"n": n} for n in range(12)])
        """,
        LIGHT + NOTE_GROUP,
    )
    process = start(project, provider, flying=1)
    signal_job(project, process, signal.SIGTERM) if whole_job else process.terminate()
    assert process.stdout.readline() == "saved\n"
    provider.release.set()
    assert finish(process, 3).stdout == ""
    assert_all_kept(project, provider, 1)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_handler_on_the_event_loop_cancels_no_call(project, provider, number):
    handler = "lambda task=asyncio.current_task(): (print('handled'), task.cancel())"
    project.study(TASKS.format(setup=f"asyncio.get_running_loop().add_signal_handler({number:d}, {handler})"), ASK)
    process = start(project, provider)
    process.send_signal(number)
    await_interrupt(process)
    provider.release.set()
    assert finish(process, 3).stdout.count("handled") == 1
    assert_all_kept(project, provider)


def test_ctrl_c_reaches_the_study_once_its_call_is_stored(project, provider):
    project.study(
        """
        import signal
        signal.signal(signal.SIGINT, lambda *_: os.write(1, b"saved\\n"))
        for n in range(12): ask(str(n))
        """,
        LIGHT,
    )
    process = start(project, provider, flying=1)
    process.send_signal(signal.SIGINT)
    await_interrupt(process)
    provider.release.set()
    assert finish(process, 3).stdout == "saved\n"
    assert_all_kept(project, provider, 1)


def test_a_study_can_still_end_its_own_child_and_break_its_own_pipe(project):
    project.write("child.py", LIGHT + "import time\nprint(ask('a'), flush=True)\ntime.sleep(60)")
    project.study(
        """
        import subprocess, sys
        child = subprocess.Popen([sys.executable, "child.py"], stdout=subprocess.PIPE)
        child.stdout.readline()
        child.terminate()
        print(child.wait())
        done = subprocess.run(f"{sys.executable} -c 'while True: print(1)' | true", shell=True, capture_output=True)
        print(b"BrokenPipeError" in done.stderr)
        """,
        "",
    )
    assert project.run().stdout == "-15\nTrue\n"


def test_jobs_that_a_script_leaves_in_the_background_are_waited_for_but_a_server_is_not(project, provider):
    project.study("import sys, time\nfor n in range(2): time.sleep(0.2), ask(f'{sys.argv[1]}{n}')", LIGHT)
    project.write("server.py", "import socket\nsocket.create_server(('127.0.0.1', 0)).accept()")
    project.write("run.sh", "python server.py &\nfor arm in a b; do nohup python study.py $arm > $arm.log & done\n")
    assert "left programs running" in project.ledger("run", "run.sh").stderr
    assert sorted(provider.prompts) == ["a0", "a1", "b0", "b1"]
    assert project.replay()["reconstructed_llm_requests"] == 4


@pytest.mark.parametrize("call", ["ask('a')", "thread = Thread(target=ask, args='a'); thread.start(); thread.join()"])
def test_a_child_whose_calls_have_ended_is_ended_by_sigterm_even_inside_c_code(project, call):
    """A handler in Python would never run there. `Pool.terminate` would then wait for ever."""
    child = f"from threading import Thread\n{call}\nprint(flush=True), sum(range(1 << 60))"
    project.write("child.py", LIGHT + child)
    project.study(
        """
        import subprocess, sys, time
        child = subprocess.Popen([sys.executable, "child.py"], stdout=subprocess.PIPE)
        child.stdout.readline()
        time.sleep(0.1)
        child.terminate()
        print(child.wait(5))
        """,
        "",
    )
    assert project.run().stdout == "-15\n"
