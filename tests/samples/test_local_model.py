import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from samples.local_model import install, server
from seals.errors import Unusable

SAMPLE = Path(install.__file__).parent


def test_without_llama_cpp_or_micromamba_the_message_names_both(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(Unusable, match="Neither llama-server nor micromamba"):
        install.weights(tmp_path)
    assert not list(tmp_path.iterdir())


@pytest.mark.heavy
def test_the_converted_model_answers_and_its_replies_add_up_to_the_servers_count(tmp_path):
    with server.serve() as base_url:
        env = os.environ | server.environment(base_url)
        subprocess.run([sys.executable, SAMPLE / "study.py"], cwd=tmp_path, env=env, check=True)
        counted = server.counted_tokens(base_url)
    assert not server.is_up(base_url)
    results = json.loads((tmp_path / "results.json").read_text())
    assert results["tokens"] == counted
    assert any(row["correct"] for row in results["rows"])  # badly converted weights give noise


@pytest.mark.heavy
def test_a_real_models_run_replays_with_the_server_stopped_and_the_counts_agree(tmp_path):
    done = subprocess.run(
        [sys.executable, "-m", "samples.local_model", "--into", tmp_path],
        cwd=SAMPLE.parents[1],
        env=os.environ | {"SEALS_HOME": str(tmp_path / "keys")},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert len(re.findall(r"_tokens: ([1-9]\d*) in the ledger, \1 by the server", done.stdout)) == 2
