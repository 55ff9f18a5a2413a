"""A sample's copy that a test may edit, record against any loopback provider, and replay."""

import os
import shutil
import subprocess
import sys
import sysconfig
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace

import ledger
from samples.simulated_provider import SimulatedProvider
from tests.support.sample_runs import ROOT, DemoRun


class StudyCopy(DemoRun):
    def __init__(self, scratch, name):
        self.name = name
        self.folder = shutil.copytree(ROOT / "samples" / name, scratch / name)
        self.env = {k: v for k, v in os.environ.items() if not k.startswith(("OPENAI_", "SEALS_"))}
        self.env["SEALS_HOME"] = str(scratch / "keys")

    def edit(self, file, old, new):
        text = (self.folder / file).read_text()
        assert text.count(old) == 1
        (self.folder / file).write_text(text.replace(old, new))

    def record_with(self, variables, *args, expect=0):
        """With no time limit of its own, because a real model on one core takes minutes."""
        command = [Path(sysconfig.get_path("scripts"), "ledger"), "run", *args]
        env = self.env | variables | {"no_proxy": "127.0.0.1"}
        done = subprocess.run(command, cwd=self.folder, env=env, capture_output=True, text=True)
        assert done.returncode == expect, done.stdout + done.stderr

    def record(self, *args, expect=0):
        """Against the simulated provider; returns how many chats reached it."""
        with SimulatedProvider() as provider:
            variables = {
                "OPENAI_BASE_URL": provider.base_url,
                "OPENAI_API_KEY": "dummy-key-for-the-simulated-provider",
                "MODEL": f"simulated/{self.name}",
            }
            self.record_with(variables, *args, expect=expect)
        return provider.chats


def groups_by_condition(study):
    groups = study.json("ledger", "show", "--by", "condition")["groups"]
    return {group["labels"]["condition"]: group for group in groups if group["labels"].get("condition")}


def score(group, name):
    (found,) = (entry for entry in group["scores"] if entry["name"] == name)
    return found


def exported_bytes(study):
    """Everything in an export: its files, and its ledger's events as anyone can read them."""
    study.run("ledger", "export", "public")
    study.run("ledger", "verify", "--ledger", "public/study.ledger")
    files = [path.read_bytes() for path in (study.folder / "public").rglob("*") if path.is_file()]
    log = study.run("ledger", "log", "--bodies", "--ledger", "public/study.ledger")
    return b"\n".join([*files, log.encode()])


@contextmanager
def modules_of(name, *modules):
    """A sample's modules, imported by their bare names as its script does, and forgotten afterwards."""
    folder = ROOT / "samples" / name
    sys.path.insert(0, str(folder))
    try:
        yield SimpleNamespace(**{module: import_module(module) for module in modules})
    finally:
        sys.path.remove(str(folder))
        for path in folder.glob("*.py"):
            sys.modules.pop(path.stem, None)


def revision(study):
    return ledger.Ledger(study.folder / "study.ledger").revision("r1")


def named(records, name):
    return [record.value for record in records if record.name == name]
