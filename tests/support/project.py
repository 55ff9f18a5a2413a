"""A project folder, and the real commands run in it."""

import json
import os
import subprocess
import sys
import textwrap
from pathlib import Path

from ledger.chain.store import Store

BIN = Path(sys.executable).parent
KEY = "sk-test-4f9a1c7e2b8d6053"

ASK = """\
import os, httpx, ledger
client = httpx.Client(verify=False, timeout=float(os.environ.get("TIMEOUT", 30)))
URL = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
def body(text, **more):
    return {"model": "m", "messages": [{"role": "user", "content": text}], **more}
def ask(text, **more):
    response = client.post(URL, json=body(text, **more))
    return response.raise_for_status().json()["choices"][0]["message"]["content"]
"""
"""Starts a study that has `ask(text)`. It loads several times faster than an SDK."""

LIGHT = """\
import json, os, urllib.request
def ask(text):
    body = json.dumps({"model": "m", "messages": [{"role": "user", "content": text}]}).encode()
    request = urllib.request.Request(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body)
    return json.load(urllib.request.urlopen(request))["choices"][0]["message"]["content"]
"""
"""The same through urllib, for a test that starts many processes."""

OPENAI = """\
import ledger, openai
client = openai.OpenAI()
def ask(text, **more):
    reply = client.chat.completions.create(model="m", messages=[{"role": "user", "content": text}], **more)
    return reply.choices[0].message.content
"""


class Project:
    def __init__(self, folder, url, home):
        self.folder = folder
        folder.mkdir(parents=True, exist_ok=True)
        inherited = ("PATH", "HOME", "LANG", "TMPDIR")
        self.bare_env = {name: os.environ[name] for name in inherited if name in os.environ}
        self.bare_env["SEALS_HOME"] = str(home)
        self.env = {**self.bare_env, "OPENAI_BASE_URL": url, "OPENAI_API_KEY": KEY}

    def __truediv__(self, name):
        return self.folder / name

    def write(self, name, text):
        (self / name).parent.mkdir(parents=True, exist_ok=True)
        (self / name).write_text(textwrap.dedent(text), encoding="utf-8")

    def study(self, code, start=ASK, protocol=None):
        self.write("study.py", start + textwrap.dedent(code))
        if protocol is not None:
            self.write("ledger.toml", protocol)

    def edit(self, old, new, name="study.py"):
        text = (self / name).read_text(encoding="utf-8")
        assert old in text
        (self / name).write_text(text.replace(old, new), encoding="utf-8")

    def start(self, program, *arguments, env=None, **options):
        """For a test that interrupts the command."""
        return subprocess.Popen(
            [BIN / program, *map(str, arguments)],
            cwd=self.folder,
            env=env or self.env,
            **{"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **options},
            encoding="utf-8",
        )

    def command(self, program, *arguments, code=0, env=None):
        """Asserts the exit code (unless it is None), and that none of our own code shows a traceback."""
        return finish(self.start(program, *arguments, env=env), code)

    def ledger(self, *arguments, **options):
        return self.command("ledger", *arguments, **options)

    def run(self, *options, code=0, env=None):
        return self.ledger("run", *options, "study.py", code=code, env=env)

    def verify(self, *arguments, code=0):
        return json.loads(self.ledger("verify", "--json", *arguments, code=code).stdout)

    def replay(self, *arguments, code=0):
        """The receipt, from an environment that has neither the provider's address nor its key."""
        done = self.command("replay", "--provider-disabled", "--json", *arguments, code=code, env=self.bare_env)
        return json.loads(done.stdout)

    def show(self, *arguments):
        return json.loads(self.ledger("show", "--json", *arguments, code=None).stdout)

    def events(self, kind=None):
        """Unchecked, with `.body` and `.payload`."""
        with Store(self / "study.ledger") as store:
            return [event for event in store.select() if kind in (None, event.kind)]

    def stored_bytes(self):
        """Every byte of the ledger and its seals, and every body unpacked."""
        files = [*self.folder.glob("study.ledger*"), *self.folder.glob("study.seals/*")]
        return b"".join([*(file.read_bytes() for file in files), *(event.data or b"" for event in self.events())])

    def snapshot(self):
        return {path: path.read_bytes() for path in self.folder.rglob("*") if path.is_file()}


def finish(process, code=0, timeout=90):
    try:
        stdout, stderr = process.communicate(timeout=timeout)
    finally:
        process.kill()
    assert code is None or process.returncode == code, f"exit {process.returncode}\n{stdout}\n{stderr}"
    assert "seals/console.py" not in stderr, stderr
    return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)


def codes(result):
    return [finding["code"] for finding in result["findings"]]
