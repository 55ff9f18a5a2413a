import os
import re
import shutil
import subprocess
import sys
import venv

import pytest

from samples.simulated_provider import SimulatedProvider
from tests.support.project import Project
from tests.support.sample_runs import ROOT, DemoRun


@pytest.mark.heavy
def test_the_demo_records_catches_an_edit_and_ends_as_a_reviewer(tmp_path):
    assert not [path for path in ROOT.glob("samples/paper/*.py") if "import ledger" in path.read_text()]
    demo = DemoRun(tmp_path, "paper")
    assert "The simulated provider took 48 chats" in demo.output
    assert "output_edited: results/table1.tex" in demo.output
    assert "2 of 2 revisions replayed." in demo.output
    readme = (tmp_path / "paper-export/README.md").read_text()
    assert "results are simulated" in readme and "`results/verdicts.parquet` from r1" in readme
    assert re.search(r"paper\\_large( & \d+\.\d\d){4}", (tmp_path / "paper-export/results/table1.tex").read_text())


def environment(folder, *requirements):
    venv.create(folder, symlinks=True)
    pip = [sys.executable, "-m", "pip", "--python", folder / "bin/python", "install", "--quiet", *requirements]
    subprocess.run(pip, check=True)
    return folder / "bin"


@pytest.mark.heavy
def test_a_reviewer_who_has_only_sealtrail_replays_it_in_the_recorded_packages(tmp_path):
    subprocess.run([sys.executable, "-m", "build", "-w", "--no-isolation", "-o", tmp_path, ROOT], check=True)
    (wheel,) = tmp_path.glob("*.whl")
    theirs, ours = environment(tmp_path / "author-env", f"{wheel}[paper]"), environment(tmp_path / "bare-env", wheel)
    with SimulatedProvider() as provider:
        author = Project(shutil.copytree(ROOT / "samples/paper", tmp_path / "paper"), provider.base_url, tmp_path / "k")
        author.command(theirs / "ledger", "run", "make", "all", env={**author.env, "PATH": f"{theirs}:{os.defpath}"})
    author.command(theirs / "ledger", "export", "--replayable", "../download")
    reviewer = Project(tmp_path / "download", "", tmp_path / "reviewer-keys")
    reviewer.write("author.pem", author.command("seals", "fingerprint", "--pem").stdout)
    shutil.rmtree(tmp_path / "author-env")
    shutil.rmtree(author.folder)

    (tmp_path / "home").mkdir()
    index = {name: value for name, value in os.environ.items() if re.match(r"(?i)UV_|PIP_INDEX|SSL_|\w+_PROXY", name)}
    variables = {**reviewer.bare_env, **index, "HOME": str(tmp_path / "home"), "PATH": f"{ours}:{os.defpath}"}

    def replay(*options, code):
        done = subprocess.run([ours / "replay", *options], cwd=reviewer.folder, env=variables, capture_output=True)
        assert done.returncode == code, done
        return (done.stdout + done.stderr).decode()

    assert "No module named 'pandas'" in replay("--all", "--key", "author.pem", code=1)
    said = replay("--all", "--key", "author.pem", "--recorded-packages", code=0)
    assert re.search(r"Installing cpython .* pandas==", said) and "1 of 1 revision replayed" in said
    reviewer.edit("All", "Mean", "results/table1.tex")
    said = replay("--key", "author.pem", "--recorded-packages", code=1)
    assert "output_edited" in said and "Installing" not in said
