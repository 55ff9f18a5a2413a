import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from seals.digests import digest_file
from seals.envelope import FILES_TYPE, Statement, sign
from seals.keys import load_signer

REPO = Path(__file__).parents[2]
ACTION = yaml.safe_load((REPO / "action.yml").read_text())
WORKFLOW = re.search(r"```yaml\n(.*?)```", (REPO / "docs/ci.md").read_text(), re.DOTALL)[1]


def needs(program):
    return pytest.mark.skipif(not shutil.which(program), reason=f"{program} (conda-forge) is not on PATH")


@needs("cosign")
@pytest.mark.parametrize("kind", [FILES_TYPE, "urn:sealtrail:ledger:v1"])
def test_cosign_accepts_a_seal_but_not_another_file_or_key(kind, write, monkeypatch):
    def cosign(key, file):
        options = ["--key", key, "--insecure-ignore-tlog", "--type", kind, "--signature", "seal.json"]
        return subprocess.run(["cosign", "verify-blob-attestation", *options, file], timeout=60).returncode

    for name in "abc":
        write(name, data=name.encode())
    write("seal.json", data=sign(Statement({n: digest_file(n) for n in "ab"}, kind, {}), load_signer()))
    write("author.pem", data=load_signer().public_pem)
    monkeypatch.setenv("SEALS_HOME", "../stranger")
    write("stranger.pem", data=load_signer().public_pem)
    assert [cosign("author.pem", "b"), cosign("author.pem", "c"), cosign("stranger.pem", "b")] == [0, 1, 1]


@needs("actionlint")
def test_actionlint_accepts_the_action_and_the_documented_workflow(write):
    def lint(workflow):
        write(".github/workflows/seals.yml", data=workflow.encode())
        return subprocess.run(["actionlint"], capture_output=True, text=True, timeout=60)

    subprocess.run(["git", "init", "-q"], check=True)
    write("action/action.yml", data=(REPO / "action.yml").read_bytes())
    workflow = WORKFLOW.replace("OWNER/sealtrail@COMMIT", "./action")
    done = lint(workflow)
    assert done.returncode == 0, done.stdout
    assert 'missing input "trust"' in lint(workflow.replace("trust:", "seal:")).stdout
    # actionlint reads only an action's metadata, so its steps are linted as a workflow's.
    inputs = {name: {"type": "string"} for name in ACTION["inputs"]}
    job = {"runs-on": "ubuntu-latest", "steps": ACTION["runs"]["steps"]}
    done = lint(yaml.safe_dump({"on": {"workflow_call": {"inputs": inputs}}, "jobs": {"steps": job}}))
    assert done.returncode == 0, done.stdout


def test_the_actions_check_step_trusts_the_pinned_key_alone(sealed, tmp_path):
    def step(**inputs):
        env = os.environ | {"RUNNER_TEMP": str(tmp_path)} | dict.fromkeys(check["env"], "") | inputs
        return subprocess.run(["bash", "-eo", "pipefail", "-c", check["run"]], env=env).returncode

    check = ACTION["runs"]["steps"][-1]
    (tmp_path / "sealtrail").symlink_to(Path(sys.executable).parents[1])
    pin = load_signer().fingerprint
    assert (step(), step(SEALS_TRUST=pin)) == (3, 0)
    sealed.rename("my $(seal).json")
    assert step(SEALS_TRUST=pin, SEAL="my $(seal).json", JUNIT="a b.xml") == 0
    assert Path("a b.xml").exists()


def test_the_documented_workflow_pins_the_default_branchs_key_with_no_variable_or_secret(tmp_path):
    assert "vars." not in WORKFLOW and "secrets." not in WORKFLOW  # a fork's pull request gets neither
    (pin,) = (step for step in yaml.safe_load(WORKFLOW)["jobs"]["check"]["steps"] if step.get("id") == "pin")
    fork = r"""
        git init -q -b main upstream && cd upstream && mkdir .github
        printf 'first\r\nsecond\n' > .github/seals-trust && git add -A && git commit -qm keys
        git clone -q . ../fork && cd ../fork
        echo stranger > .github/seals-trust && git commit -qam mine
    """
    identity = {f"GIT_{who}_{what}": "test" for who in ("AUTHOR", "COMMITTER") for what in ("NAME", "EMAIL")}
    env = os.environ | identity | {"BRANCH": "main", "GITHUB_OUTPUT": str(tmp_path / "output")}
    subprocess.run(["bash", "-ec", fork + pin["run"]], cwd=tmp_path, env=env, check=True)
    assert (tmp_path / "output").read_text() == "trust=first  second\n"


def test_the_hooks_entry_fails_on_a_change(sealed, program, write):
    (hook,) = yaml.safe_load((REPO / ".pre-commit-hooks.yaml").read_text())
    name, *args = shlex.split(hook["entry"])
    assert (name, program(*args).returncode) == ("seals", 0)
    write("notes.md", data=b"other")
    assert program(*args).returncode == 1
