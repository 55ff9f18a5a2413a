"""A command that a model chose never runs in a replay, however the study starts it."""

import shutil

import pytest

from tests.support.project import LIGHT, codes

heavy = pytest.mark.heavy
pytestmark = pytest.mark.skipif(not shutil.which("bash"), reason="needs bash")

SHELL = "od -An -N8 -tx8 /dev/urandom | tee made.txt"
PYTHON = "print(open('/dev/urandom', 'rb').read(8).hex(), file=open('made.txt', 'w'))"
"""Each gives something else whenever it runs, so a replay that holds hasn't run it."""


def asking(reply):
    """The provider echoes, after a first word of its own."""
    return f"ask(chr(10) + {reply!r}).partition(chr(10))[2]"


def shell_agent(project, script, reply):
    project.write("ask.py", LIGHT + f"print({asking(reply)})")
    project.write("agent.sh", f"set -e\ncmd=$(python ask.py)\n{script}\n")
    return project.ledger("run", "bash", "agent.sh")


def comes_from_the_record(project):
    assert len((project / "made.txt").read_text().strip()) == 16
    receipt = project.replay()
    assert receipt["accepted_replays_inert"] == 1 and receipt["programs"]["outputs"] == ["made.txt"]


@pytest.mark.parametrize(
    ("script", "reply"),
    [
        ('bash -c "$cmd"', SHELL),
        pytest.param('timeout 60 sh -c "cd . && $cmd"', SHELL, marks=heavy),
        pytest.param('echo "$cmd" | sh', SHELL, marks=heavy),
        pytest.param('echo "$cmd" > step.sh; bash step.sh', SHELL, marks=heavy),
        pytest.param('printf "#!/usr/bin/env bash\\n$cmd" > s.sh; chmod +x s.sh; ./s.sh', SHELL, marks=heavy),
        pytest.param('echo "$cmd" > step.sh; /bin/sh -c "bash step.sh"', SHELL, marks=heavy),
        pytest.param('echo "$cmd" > step.sh; bash < step.sh', SHELL, marks=heavy),
        pytest.param('f=$(mktemp); echo "$cmd" > $f; sh $f; rm $f', SHELL, marks=heavy),
        pytest.param('python -c "$cmd"', PYTHON, marks=heavy),
        pytest.param('echo "$cmd" | python', PYTHON, marks=heavy),
        pytest.param('echo "$cmd" > solution.py; python solution.py', PYTHON, marks=heavy),
    ],
)
def test_what_a_shell_script_hands_to_an_interpreter_is_an_action(watched, script, reply):
    shell_agent(watched, script, reply)
    comes_from_the_record(watched)


@heavy
def test_that_needs_no_watch(either):
    shell_agent(either, 'bash -c "$cmd"', SHELL)
    comes_from_the_record(either)


@pytest.mark.parametrize(
    ("code", "reply"),
    [
        ("write('step.sh', f'set -e\\n{cmd}\\n'); run(['bash', 'step.sh'])", SHELL),
        *(
            pytest.param(*case, marks=heavy)
            for case in [
                ("write('step', f'#!/bin/sh\\n{cmd}'); os.chmod('step', 0o755); os.system('./step')", SHELL),
                ("run([sys.executable, write(tempfile.mkdtemp() + '/s.py', cmd)])", PYTHON),
                ("run([sys.executable], input=cmd.encode())", PYTHON),
                ("os.environ['C'] = cmd; run(['sh', write('../helper', '/bin/sh -c \"$C\"')])", SHELL),
                ("os.execlp('sh', 'sh', '-c', cmd)", SHELL),
                ("os.waitpid(os.posix_spawn('/bin/sh', ['sh', '-c', cmd], os.environ), 0)", SHELL),
                ("os.spawnlp(os.P_WAIT, 'bash', 'bash', '-c', cmd)", SHELL),
                ("import pty; pty.spawn(['sh', '-c', cmd])", SHELL),
                ("import pexpect; print(pexpect.run(f'sh -c {cmd!r}'))", SHELL),
            ]
        ),
    ],
)
def test_so_is_what_python_starts_in_any_way(watched, code, reply):
    start = "import sys, tempfile\nfrom subprocess import run\n"
    start += "def write(path, text):\n    with open(path, 'w') as file:\n        file.write(text)\n    return path\n"
    watched.study(f"{start}cmd = {asking(reply)}\n{code}\n", start=LIGHT)
    watched.run()
    comes_from_the_record(watched)


@heavy
@pytest.mark.parametrize("folder", ["'.'", "tempfile.mkdtemp()"])
def test_a_change_to_the_tests_around_generated_code_is_a_finding(watched, folder):
    watched.study(
        f"""
        import subprocess, sys, tempfile
        with open(path := {folder} + "/check.py", "w") as file:
            file.write(ask("def add(a, b):\\n    return a + b")[4:] + "\\nassert add(1, 2) == 3")
        print(subprocess.run([sys.executable, path]).returncode)
        os.remove(path)
        """,
        start=LIGHT,
    )
    watched.run()
    assert watched.replay()["accepted_replays_inert"] == 1
    watched.edit("== 3", "== 4")
    assert codes(watched.replay("--allow-changed-sources", code=1))


@pytest.mark.parametrize(
    ("script", "reply", "named"),
    [
        ('eval "$cmd"', "cd . && cp ./*.py copy.txt", "cp "),
        pytest.param('eval "$cmd"', "echo $RANDOM >> made.txt", "> made.txt", marks=heavy),
        pytest.param("$cmd", "touch made.txt", "touch made.txt", marks=heavy),
        pytest.param('/bin/sh -c "$cmd"', SHELL, SHELL, marks=heavy),
        pytest.param('echo "$cmd" > step.sh; . ./step.sh', SHELL, "", marks=heavy),
    ],
)
def test_one_that_cannot_be_kept_from_running_is_unchecked_and_nothing_starts(watched, script, reply, named):
    assert "came out of a model's reply" in shell_agent(watched, script, reply).stderr
    receipt = watched.replay(code=3)
    assert receipt["unchecked"][0].startswith(named) and receipt["reconstructed_llm_requests"] == 0


@heavy
def test_a_wrapper_that_evaluates_its_argument_is_unchecked(watched):
    watched.write("run.sh", 'eval "$1"')
    watched.study(f"import subprocess\nsubprocess.run(['bash', 'run.sh', {asking(SHELL)}])", start=LIGHT)
    watched.run()
    assert watched.replay(code=3)["unchecked"][0].partition(" ")[0] in ("od", "tee")


@heavy
def test_a_script_that_an_earlier_run_left_is_not_taken_for_the_studys_own(watched):
    watched.write("step.sh", SHELL)
    shell_agent(watched, 'echo "$cmd" > step.sh; bash step.sh', SHELL)
    comes_from_the_record(watched)


@heavy
def test_a_resume_does_not_run_a_shells_action_again(watched):
    watched.write("ask.py", LIGHT + f"print({asking(SHELL)})")
    watched.write("agent.sh", 'bash -c "$(python ask.py)"; test -e ../mended')
    first = watched.ledger("run", "bash", "agent.sh", code=1).stdout
    (watched / "../mended").touch()
    assert watched.ledger("run", "bash", "agent.sh").stdout == first == (watched / "made.txt").read_text()


@heavy
def test_one_that_was_killed_before_its_outcome_was_recorded_is_unchecked(watched):
    reply = "echo begun; sleep 0.2; kill -9 $PPID"
    assert shell_agent(watched, 'bash -c "$cmd" || true', reply).stdout == "begun\n"
    assert watched.replay(code=3)["unchecked"] == [reply]


@heavy
def test_without_a_watch_an_eval_is_unchecked_unless_the_protocol_allows_it(project):
    project.env["SEALTRAIL_WATCH"] = "off"
    shell_agent(project, 'eval "$cmd"', "echo 4")
    assert project.replay(code=3)["unchecked"] == ['eval "$cmd"']
    project.write("ledger.toml", '[programs]\nrerun = ["eval *"]')
    project.ledger("run", "bash", "agent.sh")
    project.replay()


@heavy
def test_the_scripts_own_commands_run_again_even_if_a_reply_has_them_too(watched):
    watched.write("score.py", "print(len(open('out/reply.txt').read()))")
    script = """
eval "$(echo true) # shell hook"
OUT=out; mkdir -p "$OUT"
cat <<END > out/reply.txt
$cmd
END
python score.py
twice() { echo "$0 $1$1"; }; export -f twice
echo a b | xargs -n1 bash -c 'twice $1' zero
bash -c 'echo $0'
"""
    done = shell_agent(watched, script, "cat\nmkdir -p out\npython score.py")
    assert done.stdout == "33\nzero aa\nzero bb\nbash\n"
    assert watched.replay()["programs"]["recorded"] == []


MENTIONS = "wc -l data.txt\nsort data.txt > sorted.txt\nrm -f old.txt\npython score.py"
WITH_VARIABLES = """\
DATA=data.txt; PY=${PYTHON:-python}; REMOVE="rm -f"
$PY ask.py > reply.txt
for file in *.txt; do if wc -l "$file"; then $REMOVE old.txt; fi; done
$PY score.py
"""
MAKEFILE = """\
PY := python
DATA = data.txt
all: sorted.txt
\t@wc -l $(DATA)
\t$(RM) old.txt
\t$(PY) score.py
sorted.txt: $(DATA) reply.txt
\tsort $< > $@
reply.txt:
\t$(PY) ask.py > $@
"""


@pytest.mark.parametrize(
    ("name", "text", "command"),
    [("run.sh", WITH_VARIABLES, ["bash", "run.sh"]), pytest.param("Makefile", MAKEFILE, ["make"], marks=heavy)],
    ids=["shell", "make"],
)
def test_so_do_those_that_it_spells_with_variables(watched, name, text, command):
    if not shutil.which(command[0]):
        pytest.skip(f"needs {command[0]}")
    watched.write("ask.py", LIGHT + f"print({asking(MENTIONS)})")
    watched.write("score.py", "print(len(open('reply.txt').read()))")
    watched.write("data.txt", "b\na\n")
    watched.write(name, text)
    watched.ledger("run", *command)
    assert watched.replay()["programs"]["recorded"] == []


@heavy
def test_a_default_for_the_variable_that_holds_a_models_command_hides_nothing(watched):
    watched.write("ask.py", LIGHT + f"print({asking('touch made.txt')})")
    watched.write("agent.sh", "cmd=true\ncmd=$(python ask.py)\n${cmd:-true}")
    watched.ledger("run", "bash", "agent.sh")
    assert watched.replay(code=3)["unchecked"] == ["touch made.txt"]
