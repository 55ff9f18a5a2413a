"""A ledger that a release wrote opens whole in every later one. Never record these folders again."""

import json
import shutil
from pathlib import Path

from tests.support.project import Project


def test_format_1_verifies_replays_and_takes_a_new_revision(tmp_path, provider):
    folder = shutil.copytree(Path(__file__).parent / "format-1", tmp_path / "kept")
    project = Project(folder, provider.url, tmp_path / "keys")
    trust = ["--key", next(folder.glob("study.seals/*.pem"))]
    verdict = project.verify(*trust)
    assert verdict["revisions"] == {"r1": "frozen", "r2": "completed"}
    assert verdict["events"] == verdict["sealed_events"]
    project.command("seals", "check", *trust)

    assert project.replay("r1", "--sealed-sources", *trust)["reconstructed_llm_requests"] == 2
    receipt = project.replay(*trust)
    counts = "reconstructed_llm_requests", "accepted_replays_inert", "scientific_facts_recomputed", "restarts"
    assert [receipt[name] for name in (*counts, "outputs_compared")] == [9, 2, 4, 1, 1]
    shown = project.show()
    assert (shown["cells"], shown["accounting"]["actual"]["input_tokens"]) == ({"completed": 3}, 90)
    assert not json.loads(project.ledger("diff", "r1", "r2", "--json", code=1).stdout)["same"]

    project.run()
    project.verify(*trust)


def test_an_open_format_1_revision_is_finished_without_paying_twice_and_replays(tmp_path, provider):
    kept = Path(__file__).parent / "format-1-open"
    folder = shutil.copytree(kept, tmp_path / "kept", ignore=shutil.ignore_patterns(".gitattributes"))
    project = Project(folder, provider.url, tmp_path / "keys")
    trust = ["--key", next(folder.glob("study.seals/*.pem"))]
    project.run(env=project.bare_env | {"http_proxy": provider.url.removesuffix("/v1")})
    sent = sorted(prompt.rpartition(" ")[0].strip() for prompt in provider.prompts)
    assert sent == ["second pool 0 gases", "second pool 1 gases", "second-direct second", "second-popen"]
    assert len((project / "results.txt").read_text().splitlines()) == 2
    assert project.verify(*trust)["revisions"] == {"r1": "completed"}
    assert project.replay(*trust)["reconstructed_llm_requests"] == 9


def test_format_2_verifies_replays_and_takes_a_new_revision(tmp_path, provider):
    folder = shutil.copytree(Path(__file__).parent / "format-2", tmp_path / "kept")
    project = Project(folder, provider.url, tmp_path / "keys")
    trust = ["--key", next(folder.glob("study.seals/*.pem"))]
    assert project.verify(*trust)["revisions"] == {"r1": "completed", "r2": "completed"}
    project.command("seals", "check", *trust)
    receipt = project.replay(*trust)
    counts = "reconstructed_llm_requests", "accepted_replays_inert", "restarts", "outputs_compared"
    assert [receipt[name] for name in counts] == [9, 2, 1, 2]
    assert project.show("r1")["retired"] and project.show()["calls"]["reused"] == 9

    project.ledger("run", "bash", "run.sh")
    project.verify(*trust)
