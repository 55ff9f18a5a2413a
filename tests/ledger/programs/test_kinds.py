"""Which programs run again in a replay, and which come from the record."""

import json
import shutil
import socket
import subprocess

import pytest

from tests.support.project import codes

AGENT = """
import subprocess, sys
def act(command, **options):
    '''The provider echoes, so the command comes out of a reply.'''
    reply = ask(f"I will run this:\\n```bash\\n{command}\\n```")
    chosen = reply.split("```bash\\n")[1].split("\\n```")[0]
    done = subprocess.run(chosen, shell=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, **options)
    return done.returncode, done.stdout
"""

unwatched_is_heavy = pytest.mark.parametrize(
    "either", ["on", pytest.param("off", marks=pytest.mark.heavy)], indirect=True
)


def git(project, *arguments):
    identity = ["-c", "user.name=A", "-c", "user.email=a@example.org"]
    subprocess.run(["git", *identity, *arguments], cwd=project.folder, check=True, capture_output=True)


def test_an_agent_sees_its_own_fix_and_no_command_runs_in_a_replay(either):
    either.write("calc.py", "def add(a, b):\n    return a - b\n")
    either.write("notes.txt", "old\n")
    either.study(
        AGENT
        + """
check = '''python -c "import calc; print(calc.add(2, 3))"; exit 3'''
seen = [act(check), act("sed -i s/-/+/ calc.py"), act(check), act("date +%N"), act("ls")]
act("mkdir made; date +%N > made/now; rm notes.txt; printf '#!/bin/sh\\\\necho hi' > hi.sh; chmod +x hi.sh")
import calc
print(seen[0], seen[2], calc.add(2, 3), subprocess.check_output("./hi.sh"), os.path.exists("notes.txt"))
ask(repr(seen) + open("made/now").read())
"""
    )
    assert either.run().stdout == "(3, '-1\\n') (3, '5\\n') 5 b'hi\\n' False\n"
    receipt = either.replay()
    assert receipt["accepted_replays_inert"] == 6 and receipt["programs"]["rerun"] == ["./hi.sh"]
    assert {"sed -i s/-/+/ calc.py", "ls", "date +%N"} < set(receipt["programs"]["recorded"])
    assert receipt["programs"]["outputs"] == ["calc.py", "hi.sh", "made/now"]
    either.write("calc.py", "edited")
    assert "output_edited" in codes(either.replay(code=1))


@pytest.mark.heavy
def test_an_action_matches_by_the_files_that_it_read(either):
    either.write("data.txt", "1\n")
    either.write("util.py", "N = 1\n")
    either.study(AGENT + """print(act("cat data.txt"), act('python -c "import util; print(util.N)"'))""")
    either.run()
    for name in ("util.py", "data.txt"):
        before = (either / name).read_text()
        either.write(name, before.replace("1", "2"))
        receipt = either.replay("--allow-changed-sources", code=None)
        (finding,) = receipt["findings"]
        unseen = not either.watched and receipt["unchecked"] == ["util.py"]  # by a Python that has no tap
        assert unseen or f"read {name}, which is now different" in finding["message"]
        either.write(name, before)


@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
def test_what_only_looks_around_is_recorded_and_what_reads_the_data_runs_again(either):
    either.write("scores.txt", "1\n2\n")
    either.study(
        """
        import subprocess
        run = lambda command, **options: subprocess.run(command, capture_output=True, text=True, **options).stdout
        ask(run(["ls", "-la"]))
        try:
            run(["nvidia-smi"])
        except FileNotFoundError:
            pass
        assert os.system("date +%N") == 0
        with open("commit.txt", "w") as file:
            subprocess.run(["git", "rev-parse", "HEAD"], stdout=file, check=True)
        print(run(["git", "status", "--short"]), run(["awk", "{s += $1} END {print s}", "scores.txt"]))
        print(run(["sort"], input="b\\na\\n"))
        """
    )
    git(either, "init"), git(either, "add", "."), git(either, "commit", "-m", "first")
    either.run()
    git(either, "add", "."), git(either, "commit", "-m", "later")
    programs = either.replay()["programs"]
    assert programs["recorded"] == ["ls -la", "nvidia-smi", "date +%N", "git rev-parse HEAD", "git status --short"]
    assert [line.split()[0] for line in programs["rerun"]] == ["awk", "sort"]
    either.write("scores.txt", "1\n5\n")
    assert codes(either.replay("--allow-changed-sources", code=1)) == ["print_differs"]


@pytest.mark.heavy
def test_the_protocol_overrules_the_default(either):
    either.study(
        AGENT
        + "print(act('echo chosen'), subprocess.check_output(['shuf'], input=bytes(range(99)).hex('\\n').encode()))",
        protocol='[programs]\nrerun = ["echo *"]\nrecord = ["shuf"]',
    )
    either.run()
    assert either.replay()["programs"] == {"rerun": ["echo chosen"], "recorded": ["shuf"], "outputs": []}
    for old, new in [("range(99)", "range(100)"), ("range(100)", "range(1, 99)")]:
        either.edit(old, new)
        (finding,) = either.replay("--allow-changed-sources", code=1)["findings"]
        assert "input than was recorded" in finding["message"]


def test_a_program_that_connects_is_an_action(watched):
    with socket.create_server(("127.0.0.1", 0)) as server:
        send = f"echo sent > /dev/tcp/127.0.0.1/{server.getsockname()[1]}; date +%N | tee receipt.txt"
        watched.study(f"import subprocess\nask(subprocess.check_output(['bash', '-c', {send!r}], text=True))")
        assert "Uncaptured" not in watched.run().stderr
        receipt = watched.replay()
        assert receipt["accepted_replays_inert"] == 1 and receipt["programs"]["outputs"] == ["receipt.txt"]
        server.accept()[0].close()
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


@unwatched_is_heavy
def test_a_resume_repeats_no_action_and_one_that_was_cut_short_is_ambiguous(either):
    either.study(
        AGENT
        + """
os.environ["RUNNER"] = str(os.getppid())
act("date +%N >> log.txt")
print(open("log.txt").read().count("\\n"), flush=True)
act("test -e ../mended || { kill -9 $(ps -o ppid= -p $PPID); sleep 60; }")
"""
    )
    either.run(code=None)
    written = (either / "log.txt").read_text()
    (either / "../mended").touch()
    assert "ambiguous" in either.run(code=3).stderr
    either.ledger("resolve", "--resend", either.events("intent")[-1].seq)
    assert either.run().stdout == "1\n" and (either / "log.txt").read_text() == written
    either.replay()


@pytest.mark.heavy
def test_a_command_that_timed_out_times_out_again_and_asyncio_programs_replay(watched):
    watched.study(
        AGENT
        + """
import asyncio
try:
    act("echo begun; sleep 60", timeout=1)
except subprocess.TimeoutExpired as late:
    print("timed out", late.output)
async def one(command):
    process = await asyncio.create_subprocess_shell(command, stdout=-1)
    return (await process.communicate())[0], process.returncode
async def both():
    return await asyncio.gather(one(commands[0]), one(commands[1]))
commands = ask("\\n`date +%N; exit 4`\\n`head -c 200000 /dev/urandom`").split("`")[1::2]
import hashlib
print(hashlib.sha256(repr(asyncio.run(both())).encode()).hexdigest())
"""
    )
    assert "timed out b'begun\\n'" in watched.run().stdout
    assert watched.replay()["accepted_replays_inert"] == 3


@pytest.mark.heavy
def test_a_shell_that_is_fed_a_models_commands_is_an_action(watched):
    watched.study(
        """
        import subprocess
        shell = subprocess.Popen(["bash"], stdin=-1, stdout=-1, text=True, bufsize=1)
        seen = ""
        for _ in range(2):
            shell.stdin.write(ask(f"{seen}`date +%N`").split("`")[1] + "\\n")
            seen = shell.stdout.readline()
        shell.stdin.close()
        print(seen, shell.wait())
        """
    )
    watched.run()
    assert watched.replay()["programs"]["recorded"] == ["bash"]


@unwatched_is_heavy
def test_a_service_is_not_started_by_a_replay_and_is_by_a_resume(either):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    either.write(
        "server.py",
        """
        import http.server, os, sys
        class Handler(http.server.BaseHTTPRequestHandler):
            def do_POST(self):
                print("served", os.urandom(4).hex(), flush=True)
                self.send_response(200), self.send_header("content-length", "8"), self.end_headers()
                self.wfile.write(os.urandom(4).hex().encode())
        server = http.server.HTTPServer(("127.0.0.1", int(sys.argv[1])), Handler)
        print("ready", file=sys.stderr, flush=True)
        server.serve_forever()
        """,
    )
    either.study(
        f"""
        import subprocess, sys
        server = subprocess.Popen([sys.executable, "server.py", "{port}"], stderr=-1)
        try:
            assert server.stderr.readline() == b"ready\\n"
            print(client.post("http://127.0.0.1:{port}/1").text)
            assert os.path.exists("../mended")
            print(client.post("http://127.0.0.1:{port}/2").text)
        finally:
            server.terminate(), server.wait()
        """
    )
    either.run(code=1)
    (either / "../mended").touch()
    either.run()
    assert either.replay()["programs"]["recorded"] == [f"python server.py {port}"]


@pytest.mark.heavy
def test_a_printed_token_is_never_stored_and_a_resume_gets_a_new_one(either, provider):
    either.write("../bin/gcloud", "#!/bin/sh\necho ya29.$(head -c 30 /dev/urandom | od -An -tx1 | tr -d ' \\n')\n")
    (either / "../bin/gcloud").chmod(0o755)
    either.env["PATH"] = f"{either.folder.parent / 'bin'}:{either.env['PATH']}"
    either.study(
        """
        import subprocess, sys
        token = subprocess.check_output(["gcloud", "auth", "print-access-token"], text=True).strip()
        print(token, file=sys.stderr)
        client.post(URL, json=body("a"), headers={"authorization": f"Bearer {token}"})
        assert os.path.exists("../mended")
        """
    )
    first = either.run(code=1).stderr.split()[0]
    (either / "../mended").touch()
    second = next(word for word in either.run().stderr.split() if word.startswith("ya29."))
    assert first.startswith("ya29.") and first != second and len(provider.requests) == 1
    assert first.encode() not in either.stored_bytes() and second.encode() not in either.stored_bytes()
    either.replay()


@pytest.mark.skipif(not shutil.which("curl"), reason="needs curl")
@pytest.mark.heavy
def test_the_model_calls_of_an_action_belong_to_it(watched, provider):
    watched.write("../bin/agent", "#!/bin/sh\nexec curl -s $OPENAI_BASE_URL/chat/completions --json @-\n")
    (watched / "../bin/agent").chmod(0o755)
    watched.env["PATH"] = f"{watched.folder.parent / 'bin'}:{watched.env['PATH']}"
    watched.study(
        "import json, subprocess\nprint(subprocess.check_output('agent', input=json.dumps(body('a')).encode()))"
    )
    watched.run()
    action, request = watched.events("intent")
    assert request.body["within"] == action.seq and watched.replay()["programs"]["recorded"] == ["agent"]
    assert len(provider.requests) == 1
    shown = json.loads(watched.ledger("show", "--call", action.seq, "--json").stdout)
    assert shown["args"]["command"] == ["agent"]


@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
@unwatched_is_heavy
def test_what_a_shell_script_looks_at_or_sends_is_recorded_too(either):
    either.write("../bin/upload", "#!/bin/sh\ndate +%N\n")
    (either / "../bin/upload").chmod(0o755)
    either.env["PATH"] = f"{either.folder.parent / 'bin'}:{either.env['PATH']}"
    either.write("ledger.toml", '[programs]\nrecord = ["upload *"]')
    either.write(
        "job.sh",
        """
        set -e
        git rev-parse HEAD > commit.txt
        printf 'a\\nb\\n' | while read item; do echo "$item $(date +%N)"; done
        upload commit.txt
        """,
    )
    git(either, "init"), git(either, "add", "."), git(either, "commit", "-m", "first")
    assert len(either.ledger("run", "bash", "job.sh").stdout.splitlines()) == 3
    git(either, "commit", "--allow-empty", "-m", "later")
    programs = either.replay()["programs"]  # where `upload` isn't installed
    assert programs["rerun"] == ["bash job.sh"]
    assert programs["recorded"] == ["git rev-parse HEAD", "date +%N", "upload commit.txt"]


@pytest.mark.heavy
def test_a_program_that_computes_from_a_variable_or_that_the_study_built_runs_again(watched):
    watched.study(
        """
        import shutil, subprocess, tempfile
        subprocess.run("echo $((${N} * 2))", shell=True, env={"N": "21"})
        with tempfile.TemporaryDirectory() as folder:
            print(subprocess.run([shutil.copy(shutil.which("true"), f"{folder}/built")]).returncode)
        """,
        start="",
    )
    watched.run()
    assert watched.replay()["programs"]["recorded"] == []
