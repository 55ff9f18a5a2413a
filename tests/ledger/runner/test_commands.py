"""Any command is one revision, and every Python process in it is recorded with its own variables."""

import sys
import venv
from itertools import islice

import pytest

from tests.support.project import ASK, LIGHT, codes, finish

ARM = """
    from concurrent.futures import ThreadPoolExecutor
    import sys, time
    arm = os.environ.get("ARM") or sys.argv[1]
    with ThreadPoolExecutor(2) as pool:
        replies = list(pool.map(ask, [f"{arm} 1", f"{arm} 2"]))
    print(replies, time.time())
    open(f"{arm}.txt", "w").write(f"{replies} {time.time()}")
"""


def test_a_shell_script_runs_children_in_series_and_side_by_side(project, provider):
    project.study(ARM, LIGHT)
    project.write(
        "run_all.sh",
        """\
        set -e
        python study.py "$FIRST"
        for arm in b c; do ARM=$arm STAMP=$$ python study.py > "$arm.out" & done
        wait
        """,
    )
    project.ledger("run", "run_all.sh", env=project.env | {"FIRST": "a"})
    assert sorted(provider.prompts) == ["a 1", "a 2", "b 1", "b 2", "c 1", "c 2"]
    assert project.events("registration")[0].body["command"] == ["bash", "./run_all.sh"]
    assert project.replay()["reconstructed_llm_requests"] == 6
    project.edit("b c", "b d", "run_all.sh")
    assert codes(project.replay(code=1)) == ["source_changed", "request_differs"]


def test_a_resumed_make_pays_for_nothing_twice_and_leaves_the_files_of_an_unbroken_run(project, provider, tmp_path):
    crash = tmp_path / "crash"
    crash.touch()
    project.study(
        f"""
        import sys
        open("log.txt", "a").write(ask(os.environ["ARM"] + os.environ["MODEL"]) + "\\n")
        if os.environ["ARM"] == "b" and os.path.exists({str(crash)!r}):
            sys.exit(1)
        open(sys.argv[1], "w").write("done")
        """,
        LIGHT,
    )
    project.write("Makefile", "all: a.txt b.txt c.txt\n%.txt:\n\tARM=$* python study.py $@\n")
    project.ledger("run", "--", "make", "all", code=2, env=project.env | {"MODEL": "1"})
    crash.unlink()
    project.ledger("run", "--", "make", "all", env=project.env | {"MODEL": "2", "ARM": "c"})
    assert provider.prompts == ["a1", "b1", "c1"]
    assert (project / "log.txt").read_text() == "re: a1\nre: b1\nre: c1\n"
    assert project.replay()["reconstructed_llm_requests"] == 3


@pytest.mark.parametrize("outer", [{}, {"ARM": "b"}])
def test_children_keep_their_own_variables_through_a_resume_and_a_replay(project, provider, tmp_path, outer):
    crash = tmp_path / "crash"
    crash.touch()
    project.write("child.py", LIGHT + 'ask(os.environ["ARM"])')
    project.study(
        f"""
        import os, subprocess, sys
        for arm in "abc":
            subprocess.run([sys.executable, "child.py"], env={{**os.environ, "ARM": arm}}, check=True)
            if os.path.exists({str(crash)!r}):
                os._exit(1)
        """,
        "",
    )
    project.run(code=1, env=project.env | {"ARM": "a"})
    crash.unlink()
    project.run(env=project.env | outer)
    assert provider.prompts == ["a", "b", "c"]
    assert project.replay()["reconstructed_llm_requests"] == 3


STARTS = {
    "spawn pool": 'os.environ["PYTHONPATH"] = "."; multiprocessing.get_context("spawn").Pool(1).map(ask, "a")',
    "isolated": 'subprocess.run([sys.executable, "-I", "worker.py"])',
    "shell": 'os.system(f"PYTHONPATH=. {sys.executable} worker.py")',
    "env -i": 'subprocess.run(f"env -i OPENAI_BASE_URL=$OPENAI_BASE_URL {sys.executable} worker.py", shell=True)',
}


def test_a_child_that_loses_the_path_is_recorded_and_a_replay_sends_nothing(project, provider):
    project.write("worker.py", LIGHT + 'ask("a")')
    lines = "".join(f"    {line}\n" for line in STARTS.values())
    project.study(f"import multiprocessing, subprocess, sys\nif __name__ == '__main__':\n{lines}", LIGHT)
    project.run()
    assert len(project.events("intent")) == len(provider.requests) == 4
    project.bare_env["SEALTRAIL_GUARD"] = "audit"
    assert project.replay()["reconstructed_llm_requests"] == len(provider.requests) == 4
    project.write("ledger.toml", "[budget]\ncalls = 1")
    project.run(code=3)
    assert len(provider.requests) == 5


def test_each_child_gets_what_its_own_dotenv_file_held_once_the_files_are_gone(project, provider):
    project.study("import dotenv, sys\ndotenv.load_dotenv(sys.argv[1])\nask(os.environ['MODEL'])", LIGHT)
    for name in "ab":
        project.write(f".env.{name}", f"MODEL={name}")
    project.ledger("run", "sh", "-c", "python study.py .env.a; python study.py .env.b")
    project.write(".env.b", "MODEL=c")
    project.ledger("run", "sh", "-c", "python study.py .env.a; python study.py .env.b")
    assert "variable MODEL" in project.ledger("diff", "r1", "r2", code=1).stdout
    for name in "ab":
        (project / f".env.{name}").unlink()
    assert provider.prompts == list("abac") and project.replay()["reconstructed_llm_requests"] == 2


def test_a_variable_that_a_changed_script_no_longer_sets_is_not_fed_back(project):
    project.study("ask(os.environ.get('ARM', 'none'))", LIGHT)
    project.write("run.sh", "ARM=a python study.py")
    project.ledger("run", "run.sh")
    project.edit("ARM=a ", "", "run.sh")
    assert "request_differs" in codes(project.replay("--allow-changed-sources", code=1))


def test_a_replay_that_no_kernel_guards_refuses_a_python_that_skips_site(project, provider):
    project.write("worker.py", LIGHT + 'ask("a")')
    project.study("import subprocess, sys\nask('b'), subprocess.run([sys.executable, '-I', '-S', 'worker.py'])", LIGHT)
    project.run(code=None)
    sent = len(provider.requests)
    project.bare_env["SEALTRAIL_GUARD"] = "audit"
    assert not project.replay(code=None)["ok"] and len(provider.requests) == sent


@pytest.mark.parametrize("watch", ["on", pytest.param("off", marks=pytest.mark.heavy)])
def test_a_console_script_is_recorded(project, watch):
    project.env["SEALTRAIL_WATCH"] = watch
    project.write("test_model.py", ASK + 'def test_it(): assert ask("a") == "re: a"')
    project.ledger(
        "run", "pytest", "-qq", "-p", "no:cacheprovider", env=project.env | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    )
    assert len(project.events("return")) == 1


def test_an_analysis_with_no_request_completes_and_replays(project):
    project.write("analyze.py", 'open("table1.tex", "w").write("1 & 2")')
    project.ledger("run", sys.executable, "analyze.py")
    assert project.events("registration")[0].body["command"] == ["analyze.py"]
    project.replay()


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["no-such-program"], "no script or program named no-such-program"),
        (["make all"], "Leave out the quotes"),
        (["absent.sh"], "no script at absent.sh"),
        (["plot.R"], "Put the program that runs it first"),
        (["--scheduler", "tcp://127.0.0.1:1", "make"], "needs a Python script"),
    ],
)
def test_a_command_that_cannot_run_registers_nothing(project, words, said):
    project.write("plot.R", "print(1)")
    assert said in project.ledger("run", *words, code=2).stderr
    assert not (project / "study.ledger").exists()


def test_a_python_without_sealtrail_may_compute_but_stops_the_run_before_it_sends(project, provider, tmp_path):
    venv.create(tmp_path / "other", symlinks=True)
    other = tmp_path / "other/bin/python"
    project.study("ask('a')", LIGHT)
    assert project.ledger("run", other, "-c", "print(1 + 1)").stdout == "2\n"
    project.write("direct.py", LIGHT.replace('os.environ["OPENAI_BASE_URL"]', repr(provider.url)) + "ask('a')")
    said = project.ledger("run", "sh", "-c", f"{other} direct.py; echo done", code=2).stderr
    assert f"can't record {other}" in said and "stays open" in said and not provider.requests
    project.ledger("run", other, "study.py")  # this one takes its address from the environment: the gateway's
    assert len(project.events("return")) == len(provider.requests) == 1


def test_a_pipe_between_two_steps_is_read_again_in_a_replay(project):
    project.study("print(ask('a'))", LIGHT)
    project.write("count.py", "import sys\nprint(len(sys.stdin.read()))")
    project.ledger("run", "sh", "-c", "python study.py | python count.py")
    project.replay()
    project.edit("ask('a')", "ask('a'), 'and more'")
    assert "print_differs" in codes(project.replay("--allow-changed-sources", code=1))


@pytest.mark.parametrize("watch", ["on", "off"])
def test_a_killed_parallel_make_resumes_although_its_shells_left_half_written_files(project, provider, tmp_path, watch):
    project.study(
        f"""
        import sys, time
        print(ask(sys.argv[1] + "1"), flush=True)
        print("waiting", file=sys.stderr, flush=True)
        time.sleep(60 * (sys.argv[1] != "a" and not os.path.exists({str(tmp_path / "go")!r})))
        print(ask(sys.argv[1] + "2"))
        """,
        LIGHT,
    )
    project.write("Makefile", "all.txt: a.out b.out c.out\n\tcat $^ >> $@\n%.out:\n\tpython study.py $* > $@\n")
    project.env["SEALTRAIL_WATCH"] = watch
    process = project.start("ledger", "run", "make", "-j2")
    assert len(list(islice((line for line in process.stderr if "waiting" in line), 3))) == 3
    process.kill()
    finish(process, None)
    (tmp_path / "go").touch()
    project.ledger("run", "make", "-j2")
    assert sorted(provider.prompts) == ["a1", "a2", "b1", "b2", "c1", "c2"]
    assert (project / "all.txt").read_text() == "".join(f"re: {arm}{n}\n" for arm in "abc" for n in "12")
