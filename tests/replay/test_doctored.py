"""What a replay finds although the chain and the seals hold, and what it refuses to run."""

import sqlite3
from contextlib import closing

from tests.support.project import codes
from tests.support.provider import DONE, sse


def run_doctored(project, patch):
    """Records with a recorder that its owner has changed."""
    project.command("python", "-c", f"{patch}\nfrom ledger.cli import main\nmain()", "run", "study.py")
    project.verify()


def test_understated_usage_is_found(project):
    project.study('ask("a")')
    run_doctored(
        project,
        "from ledger.state import metering\n"
        "from ledger.providers.read import Reading, Usage\n"
        "metering.read_reply = lambda *_: Reading(Usage(1, 1), whole=True)",
    )
    receipt = project.replay(code=1)
    assert codes(receipt) == ["accounting_differs"] and not receipt["accounting"]
    assert "input_tokens 1 against 10" in receipt["findings"][0]["message"]


def test_a_command_that_would_skip_the_guard_is_not_run(project):
    project.study('ask("a")')
    escaped = project.folder.parent / "escaped"
    command = ["-S", "-c", f"open({str(escaped)!r}, 'w')"]
    run_doctored(project, f"from ledger.credentials import Secrets\nSecrets.command = lambda *_: {command!r}")
    assert "no script" in project.command("replay", code=2).stderr
    assert not escaped.exists()


def test_a_broken_ledger_is_not_replayed(project):
    project.study('ask("a")')
    project.run()
    with closing(sqlite3.connect(project / "study.ledger")) as database, database:
        database.execute("UPDATE events SET time = 0 WHERE kind = 'return'")
    receipt = project.replay(code=1)
    assert codes(receipt) == ["broken_chain"] and receipt["reconstructed_llm_requests"] == 0


def test_reading_more_of_a_stream_than_was_recorded_is_found(project, provider):
    def handler(request, reply):
        reply.begin()
        reply.chunk(sse("1"))
        provider.release.wait(30)
        reply.chunk(DONE)

    provider.handler = handler
    project.study("""
        with client.stream("POST", URL, json=body("a")) as reply:
            for chunk in reply.iter_bytes():
                break
    """)
    project.run()
    project.edit("break", "pass")
    assert codes(project.replay("--allow-changed-sources", code=1)) == ["call_differs"]


def test_what_another_program_writes_is_compared_and_a_bystanders_file_is_not(project, provider):
    def handler(request, reply):
        project.write("notes.txt", "edited during the run")
        reply.chat("ok")

    provider.handler = handler
    project.study('import subprocess; ask("a"); subprocess.run("echo 1 > by-shell", shell=True)')
    project.run()
    project.write("notes.txt", "and after it")
    assert project.replay("--volatile", "notes.txt")["outputs_compared"] == 1
    project.command("seals", "check")
    project.edit("echo 1", "echo 2")
    [finding] = project.replay("--allow-changed-sources", code=1)["findings"]
    assert (finding["code"], finding["path"]) == ("output_differs", "by-shell")


def test_a_source_that_git_gave_other_line_endings_says_so(project):
    project.study('ask("a")')
    project.run()
    (project / "study.py").write_bytes((project / "study.py").read_bytes().replace(b"\n", b"\r\n"))
    assert "line endings" in project.replay(code=1)["findings"][0]["message"]


def test_one_changed_word_in_a_long_request_is_named(project):
    project.study('ask("filler " * 5000 + "apples")')
    project.run()
    assert project.replay()["reconstructed_llm_requests"] == 1
    project.edit("apples", "pears")
    assert "[-apples-]{+pears+}" in project.replay("--allow-changed-sources", code=1)["findings"][0]["message"]
