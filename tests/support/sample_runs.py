"""Running the demo and the commands on a sample's copy, with a key of the test's own."""

import json
import os
import subprocess
import sys
import sysconfig
from pathlib import Path

ROOT = Path(__file__).parents[2]


class DemoRun:
    """Runs a sample's demo against the simulated provider, and then commands in the folder it leaves."""

    def __init__(self, scratch, name, *study_args):
        self.folder = scratch / name
        self.env = {k: v for k, v in os.environ.items() if not k.startswith(("OPENAI_", "SEALS_"))}
        self.env["SEALS_HOME"] = str(scratch / "keys")
        demo = [sys.executable, "-m", "samples.demo", name, "--into", str(scratch), *study_args]
        self.output = self._run(demo, ROOT, 0)

    def run(self, program, *args, expect=0):
        return self._run([Path(sysconfig.get_path("scripts"), program), *args], self.folder, expect)

    def json(self, *command, expect=0):
        return json.loads(self.run(*command, "--json", expect=expect))

    def _run(self, command, cwd, expect):
        done = subprocess.run(command, cwd=cwd, env=self.env, capture_output=True, text=True, timeout=300)
        assert done.returncode == expect, done.stdout + done.stderr
        return done.stdout
