"""Real programs from PyPI, used as their own quick starts show, record, replay and resume unchanged."""

import shutil
import subprocess
import sys

import pytest

from tests.programs.catalog import PROGRAMS
from tests.programs.environments import ROOT
from tests.programs.trial import ONLY_LOOPBACK, STAGES


@pytest.mark.heavy
@pytest.mark.parametrize("name", PROGRAMS)
def test_a_real_program_records_replays_anywhere_and_resumes(name, tmp_path):
    if not shutil.which("unshare") or subprocess.run([*ONLY_LOOPBACK, "true"], capture_output=True).returncode:
        pytest.skip("the programs run only where a network namespace can keep them to loopback")
    command = [sys.executable, "-m", "tests.programs.trial", name, tmp_path]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    print(done.stdout)  # each stage, with its CPU time
    assert done.returncode == 0 and done.stdout.count(": ok, ") == len(STAGES), done.stderr
