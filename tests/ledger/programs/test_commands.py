"""What a command line says by itself, and whether it came out of a reply."""

import json

import pytest

from ledger.runner.programs.chosen import searchable, stands_in_reply
from ledger.wire.commands import Command


def shell(script):
    return ["sh", "-c", script]


def tool_call(**arguments):
    return f"[tool call] bash({json.dumps(arguments)})"


@pytest.mark.parametrize(
    ("reply", "words"),
    [
        ("```bash\nls\n```", shell("ls")),
        ("Run `make` first.", ["make"]),
        ("Action: cat a.txt\nObservation:", ["cat", "a.txt"]),
        ("<execute_bash>pwd</execute_bash>", ["bash", "-lc", "pwd"]),
        ("$ wc -l 'a b'", ["wc", "-l", "a b"]),
        (tool_call(command='echo "a\nb" > f', timeout=5), shell('echo "a\nb" > f')),
        (tool_call(command=["bash", "-lc", "ls -a"]), ["bash", "-lc", "ls -a"]),
        (tool_call(command="ls"), shell("cd /repo && ls")),
        (tool_call(command="ls"), shell("ls 2>&1")),
        (tool_call(command="ls -l"), ["timeout", "10", "ls", "-l"]),
        (tool_call(command="ls"), ["docker", "exec", "box", "bash", "-c", "ls"]),
        (
            "def add(a, b):\n    return sum([a, b], start=0)",
            ["python", "-c", "def add(a, b):\n    return sum([a, b], start=0)\nassert add(1, 2)"],
        ),
    ],
)
def test_a_command_came_out_of_a_reply(reply, words):
    assert stands_in_reply(words, [searchable(reply)])


@pytest.mark.parametrize(
    ("reply", "words"),
    [
        ("I would make a table, and date it.", ["make"]),
        ("The tools are false friends.", shell("ls")),
        (
            "A long answer that is only data to the next step.",
            ["python", "judge.py", "A long answer that is only data to the next step."],
        ),
        ("4", ["head", "-c", "4", "data.txt"]),
        ("Paris", ["grep", "-c", "Paris", "gold.txt"]),
        ("```\nsort a.txt\n```", ["sort", "b.txt"]),
    ],
)
def test_a_reply_that_only_resembles_the_command_did_not_choose_it(reply, words):
    assert not stands_in_reply(words, [searchable(reply)])


@pytest.mark.parametrize(
    ("words", "is_study"),
    [
        (["python3.12", "-m", "x"], True),
        (shell("A=1 timeout 5 make -j2 | tee log"), True),
        (shell("cd sub && Rscript --vanilla analyze.R"), True),
        (["./analyze.R"], True),
        (["cat", "analyze.R"], False),
        (shell("echo 'python is only a word'"), False),
        (["node", "/opt/tool/cli.js"], False),
    ],
)
def test_python_make_and_the_projects_scripts_are_part_of_the_study(words, is_study):
    assert Command(words).is_study(lambda word: word.endswith("analyze.R")) == is_study


def test_a_pattern_fits_any_program_of_a_script():
    assert Command(shell("cd out; /usr/bin/aws s3 sync . s3://b")).matches(["aws *"])
    assert not Command(shell("echo aws s3")).matches(["aws *"])
