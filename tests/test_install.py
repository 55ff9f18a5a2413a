"""The commands work from an installed copy, outside the checkout."""

import site
import subprocess
import sys
import venv
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]

STUDY = """
import json, os, sys, urllib.request
import ledger, replay, seals

assert all(package.__file__.startswith(sys.prefix) for package in (ledger, replay, seals))
body = json.dumps({"model": "m", "messages": [{"role": "user", "content": "first"}]}).encode()
url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
with ledger.task(n=1), urllib.request.urlopen(url, body) as reply:
    ledger.score("length", len(json.load(reply)["choices"][0]["message"]["content"]))
"""


def call(*command, code=0, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == code, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    call(sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", folder, ROOT)
    return next(folder.glob("sealtrail-*.whl"))


def install(folder, *arguments):
    venv.create(folder, symlinks=True)
    call(sys.executable, "-m", "pip", "--python", folder / "bin/python", "install", "--quiet", *arguments, cwd=folder)
    return folder


def use(environment, project):
    def command(program, *arguments, code=0):
        return call(environment / "bin" / program, *arguments, code=code, cwd=project.folder, env=project.env)

    project.study(STUDY, start="")
    command("ledger", "run", "study.py")
    project.edit("first", "second")
    command("seals", "check", code=1)
    command("ledger", "run", "study.py")
    command("ledger", "verify")
    command("replay", "--provider-disabled")
    assert "study.py changed" in command("ledger", "diff", "r1", "r2", code=1)
    command("ledger", "report", "-o", "report.html")
    assert "second" in (project / "report.html").read_text(encoding="utf-8")
    command("seals", "check")


def test_the_wheel_holds_everything_that_the_commands_need(wheel, project, tmp_path):
    environment = install(tmp_path / "env", "--no-deps", "--no-index", wheel)
    # A folder named in a .pth file lends its packages, but not its own .pth files, which lead to the checkout.
    (packages,) = environment.glob("lib/*/site-packages")
    (packages / "borrowed.pth").write_text("\n".join(site.getsitepackages()))
    use(environment, project)


@pytest.mark.heavy
def test_the_wheel_declares_its_dependencies(wheel, project, tmp_path):
    use(install(tmp_path / "env", wheel), project)


@pytest.mark.heavy
def test_the_last_commit_installs_from_a_git_url(project, tmp_path):
    if not (ROOT / ".git").exists():
        pytest.skip("This copy of the sources is no git repository.")
    use(install(tmp_path / "env", f"git+{ROOT.as_uri()}"), project)
