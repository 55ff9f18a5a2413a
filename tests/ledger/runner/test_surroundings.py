"""What happens around a run: git, a ledger that is moved, exports, and unusual systems."""

import os
import signal
import subprocess

import pytest

from tests.support.project import LIGHT, finish

IDENTITY = ("-c", "user.name=test", "-c", "user.email=test@example.org")


def git(project, *words):
    return subprocess.check_output(["git", *IDENTITY, *words], cwd=project.folder, text=True)


def stall_second(provider):
    def handler(request, reply):
        if request.number == 2:
            provider.release.wait(60)
        reply.chat("ok")

    provider.handler = handler


@pytest.mark.parametrize("checkout_first", [True, False])
def test_git_ignores_a_new_ledger_and_what_a_resume_set_aside(project, checkout_first):
    project.study('open("out.txt", "w").write(ask("private")); raise SystemExit(4)', LIGHT)
    if checkout_first:
        git(project, "init", "-q")
    project.run(code=4)
    project.run(code=4)
    assert (project / "study.aside").is_dir()
    git(project, "init", "-q")
    git(project, "add", "-A")
    staged = {name.partition("/")[0] for name in git(project, "ls-files").split()}
    assert staged - {".gitignore"} == {"study.py", "out.txt", "study.seals"}
    assert (".gitignore" in staged) != checkout_first


def stash_and_pop(project):
    git(project, "stash", "-u")
    git(project, "stash", "pop")


def delete(project):
    for path in project.folder.glob("study.ledger*"):
        path.unlink()


@pytest.mark.parametrize(
    "mishap", [stash_and_pop, delete, lambda project: (project / "study.ledger").rename(project / "x")]
)
def test_a_ledger_that_is_moved_or_deleted_during_the_run_loses_nothing(project, provider, mishap):
    stall_second(provider)
    project.study("for n in range(4): ask(str(n))", LIGHT)
    project.write(".gitignore", "!study.ledger*")
    git(project, "init", "-q")
    git(project, "add", "-A")
    git(project, "commit", "-qm", "study")
    process = project.start("ledger", "run", "study.py")
    provider.wait_for(2)
    mishap(project)
    provider.release.set()
    said = finish(process).stderr
    assert "was moved or deleted" in said and "at study.ledger again" in said
    assert [path.name for path in project.folder.glob("study.ledger*")] == ["study.ledger"]
    project.verify()
    assert len(project.events("return")) == 4


@pytest.mark.parametrize("source", ["an earlier copy", "an empty file", "another ledger"])
def test_a_ledger_that_is_overwritten_during_the_run_loses_nothing(project, provider, source):
    project.study('ask("first")', LIGHT)
    project.run(*(["--ledger", "other.ledger"] if source == "another ledger" else []))
    other = b"" if source == "an empty file" else next(project.folder.glob("*.ledger")).read_bytes()

    def handler(request, reply):
        if request.number == 5:
            (project / "study.ledger").write_bytes(other)
        reply.chat(os.urandom(400_000).hex())  # large enough to leave the log for the file

    provider.handler = handler
    project.study("for n in range(5): ask(str(n))", LIGHT)
    assert "was overwritten. Nothing is lost" in project.run().stderr
    if source != "an earlier copy":  # what is there now isn't ours to replace
        assert (project / "study.ledger").read_bytes() == other
        (project / "study.ledger-rescued").replace(project / "study.ledger")
    project.verify()
    assert len(project.events("return")) == 5 + (source != "another ledger")


def test_a_rescued_ledger_is_found_after_a_kill(project, provider):
    stall_second(provider)
    project.study(
        "import time\nfor n in range(2): ask(str(n))\nprint(flush=True); os.path.exists('../go') or time.sleep(60)",
        LIGHT,
    )
    process = project.start("ledger", "run", "study.py")
    provider.wait_for(2)
    delete(project)
    provider.release.set()
    process.stdout.readline()
    assert "Another process is writing" in project.run(code=2).stderr
    os.kill(process.pid, signal.SIGKILL)
    finish(process, None)
    (project / "../go").touch()
    project.run()
    assert provider.prompts == ["0", "1"]


def test_nothing_private_is_written_into_an_export(project):
    project.study('ask("private")', LIGHT)
    project.run()
    project.ledger("export", "public")
    (project / "link").symlink_to("public")
    before = project.snapshot()
    for words in (
        ["report", "-o", "public/index.html"],
        ["report", "-o", "link/deep/index.html"],
        ["restore", "r1", "public/sources"],
    ):
        assert "inside the export" in project.ledger(*words, code=2).stderr
    assert project.snapshot() == before


def test_a_run_works_without_serialize_or_folder_syncs_and_with_temporary_files_in_the_project(project):
    project.study("import tempfile\nwith tempfile.TemporaryFile() as file: print(ask('a'))", LIGHT)
    (project / "tmp").mkdir()
    odd_system = """if True:
        import errno, os, sqlite3, stat
        class Connection(sqlite3.Connection):
            serialize = property()
        connect, sync = sqlite3.connect, os.fsync
        sqlite3.connect = lambda *arguments, **options: connect(*arguments, **options, factory=Connection)
        def fsync(fd):
            if stat.S_ISDIR(os.fstat(fd).st_mode):
                raise OSError(errno.EINVAL, "Invalid argument")
            sync(fd)
        os.fsync = fsync
        from ledger.cli import main
        main()
    """
    project.env["TMPDIR"] = project.bare_env["TMPDIR"] = str(project / "tmp")
    project.command("python", "-c", odd_system, "run", "study.py")
    project.replay()


@pytest.mark.parametrize("name", ["ledger", "seals"])
def test_a_module_with_the_name_of_ours_is_refused_only_when_it_is_imported(project, provider, name):
    project.write(f"{name}.py", "ENTRIES = []")
    project.study('ask("a")', LIGHT)
    project.run()
    project.study(f'from {name} import ENTRIES\nask("a")', LIGHT)
    said = project.run(code=2).stderr
    assert f"{name}.py has the name" in said and "Traceback" not in said and len(provider.requests) == 1


def test_a_module_with_the_name_of_one_that_the_tap_uses_is_the_studys_own(project):
    project.write("platform.py", "NAME = 'a'")
    project.write("numbers/__init__.py", "FIRST = '1'")
    project.study("import numbers, platform\nprint(ask(platform.NAME + numbers.FIRST))", LIGHT)
    assert project.run().stdout == project.command("python", "study.py").stdout == "re: a1\n"
    project.replay()


def test_a_request_built_in_pieces_on_a_kept_connection_is_recorded(project, provider):
    project.study(
        """
        import http.client, json, os, urllib.parse
        url = urllib.parse.urlsplit(os.environ["OPENAI_BASE_URL"])
        connection = http.client.HTTPConnection(url.hostname, url.port)
        def body(text):
            return json.dumps({"model": "m", "messages": [{"role": "user", "content": text}]}).encode()
        connection.request("POST", "/v1/chat/completions", body("whole"))
        connection.getresponse().read()
        for text in "ab":
            connection.putrequest("POST", "/v1/chat/completions")
            connection.putheader("Content-Length", len(body(text)))
            connection.endheaders()
            connection.send(body(text)[:9])
            connection.send(body(text)[9:])
            print(json.load(connection.getresponse())["choices"][0]["message"]["content"])
        """,
        "",
    )
    assert project.run().stdout == "re: a\nre: b\n"
    assert project.replay()["reconstructed_llm_requests"] == len(provider.requests) == 3
