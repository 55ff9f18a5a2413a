"""One study's way through its faults to its end, and what must hold all along."""

import json
import os
import re
import select
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import ledger
from ledger.evidence.verify import verify
from seals.envelope import open_seal
from tests.faults import studies
from tests.support.project import Project

PRODUCT = str(Path(ledger.__file__).parents[1])
RUN = ("ledger", "run", "study.py")


class Launcher:
    def __init__(self):
        self._process = subprocess.Popen(
            [sys.executable, "-P", Path(__file__).with_name("launcher.py")],
            env={**os.environ, "PYTHONPATH": PRODUCT},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            bufsize=0,
        )
        self.pid = None
        self.scratch = tempfile.TemporaryDirectory(dir="/tmp")  # for what killed runners leave; short, for a socket

    def run(self, project, command, kill=None):
        """The exit code, and all that was printed."""
        job = {"folder": str(project.folder), "env": project.env, "command": command, "kill": kill}
        self._process.stdin.write(json.dumps(job).encode() + b"\n")
        self.pid = int(self._process.stdout.readline())
        hung = not select.select([self._process.stdout], [], [], 90)[0]
        if hung:
            os.kill(self.pid, signal.SIGKILL)
        code, said = json.loads(self._process.stdout.readline())
        assert not hung, said
        return code, said

    def close(self):
        self._process.communicate()
        self.scratch.cleanup()


def kill(point, nth=1, victim="runner", delay_s=0):
    return {"point": point, "nth": nth, "victim": victim, "delay_s": delay_s}


class History:
    def __init__(self, folder, provider, launcher, study, calls):
        self.project = Project(folder, provider.url, folder.parent / "keys")
        self.project.env.update(PYTHONPATH=PRODUCT, TMPDIR=launcher.scratch.name)
        studies.set_up(self.project, study, calls)
        self._provider, self._launcher, self._first = provider, launcher, len(provider.requests)
        self._kill, self.said, self.completed = None, "", False
        provider.handler = lambda request, reply: studies.serve(request, reply, self._holding)

    def _holding(self):
        if self._kill and self._kill["point"] == "server":
            os.kill(self._launcher.pid, signal.SIGUSR1)
            time.sleep(0.02)

    @property
    def kills(self):
        """Each as (victim, point)."""
        return re.findall(r"^killed (\w+) at (.*)$", self.said, re.MULTILINE)

    @property
    def arrived(self):
        """A study that died between a request's headers and its body has asked for nothing."""
        return Counter(each.prompt for each in self._provider.requests[self._first :] if each.body)

    def command(self, command, kill=None):
        self._kill = kill
        code, said = self._launcher.run(self.project, command, kill)
        self._kill = None
        self.check(command, code, said)
        return code, said

    def run(self, kill=None, resolve_kill=None):
        """Runs the study as its user would, who agrees to send again whatever the run lists as ambiguous."""
        while True:
            before = len(self.kills)
            code, said = self.command(RUN, kill)
            if len(self.kills) > before or code == 0:
                return
            ambiguous = re.findall(r"^  intent (\d+):", said, re.MULTILINE)
            assert code == 3 and ambiguous and "Nothing was sent" in said, self.said
            code, said = self.command(("ledger", "resolve", "--resend", *ambiguous), resolve_kill)
            assert code == 0 or resolve_kill, self.said
            resolve_kill = None

    def check(self, command, code, said):
        """What holds after any command, however it ended."""
        self.said += f"\n$ {' '.join(command)}\n{said}\nexit {code}\n"
        assert "Traceback" not in said, self.said
        if not (self.project / "study.ledger").exists():
            assert not self.arrived, self.said
            return
        for file in self.project.folder.glob("study.seals/*.json"):
            open_seal(file.read_bytes())
        verdict = verify(self.project / "study.ledger", frozenset())
        assert not verdict.broken, (verdict.broken, self.said)
        assert list(verdict.statuses.items()) in ([], [("r1", "open")], [("r1", "completed")]), self.said
        # Once its last seal file is there the study is over, and another run would rightly begin r2.
        self.completed = any(self.project.folder.glob("study.seals/*-evidence.json"))

        events = self.project.events()
        asked = {event.seq: _subject(event) for event in events if event.kind == "intent"}
        returned = b"".join(event.payload for event in events if event.kind == "return")
        marks = {}
        for subject, mark in re.findall(r"^saw (\S+) (#\w{12})$", self.said, re.MULTILINE):
            assert mark.encode() in returned, f"the study saw {mark}, which the ledger lacks\n{self.said}"
            assert marks.setdefault(subject, mark) == mark, f"{subject} got two answers\n{self.said}"
        intents = Counter(asked.values())
        decisions = Counter(asked[event.ref] for event in events if event.kind == "decision")
        done = self.arrived + Counter(re.findall(r"^did (\S+)$", self.said, re.MULTILINE))
        for subject, times in done.items():
            assert times <= intents[subject], f"{subject} left without a stored intent\n{self.said}"
            assert times <= 1 + decisions[subject], f"{subject} was repeated with no decision\n{self.said}"

    def finish(self, expected=None):
        """Runs to the end, which is sealed, replays, and has the outputs `expected`. Returns the outputs."""
        if not self.completed:
            self.run()
        assert self.completed and "\nsaw " in self.said, self.said
        outputs, arrived = studies.outputs(self.project), self.arrived
        assert expected in (None, outputs), f"{outputs}\nand not\n{expected}\n{self.said}"
        for command in (("ledger", "verify"), ("replay", "--provider-disabled")):
            code, said = self._launcher.run(self.project, command)
            assert code == 0, f"{self.said}\n{said}"
        assert self.arrived == arrived
        return outputs


def _subject(intent):
    """The prompt of a request, or the one argument of an action."""
    return re.search(rb'"(?:content|name)": ?"([^"]+)"', intent.payload)[1].decode()
