"""Puts one real program through a record, its replays, a kill and a resume.

    python -m tests.programs.trial NAME [FOLDER]

The trial runs in a network namespace that has only loopback. It prints a line for each stage, and leaves its
projects in FOLDER. The variable STAGES picks some of them, as in STAGES="plain record replay".
"""

import fcntl
import json
import os
import resource
import shutil
import signal
import socket
import struct
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

from tests.programs import model
from tests.programs.catalog import PROGRAMS
from tests.programs.environments import environment
from tests.support.project import KEY
from tests.support.provider import Provider

ONLY_LOOPBACK = ("unshare", "--map-root-user", "--net")
NO_TELEMETRY = {
    **dict.fromkeys(("DO_NOT_TRACK", "HF_HUB_OFFLINE", "HF_HUB_DISABLE_TELEMETRY", "DEEPEVAL_TELEMETRY_OPT_OUT"), "1"),
    **dict.fromkeys(("OTEL_SDK_DISABLED", "LITELLM_LOCAL_MODEL_COST_MAP", "RAGAS_DO_NOT_TRACK"), "true"),
    **dict.fromkeys(("LANGSMITH_TRACING", "ANONYMIZED_TELEMETRY", "HAYSTACK_TELEMETRY_ENABLED"), "false"),
}


class Trial:
    def __init__(self, name, folder, provider):
        self.name, self.folder, self.provider, self.program = name, folder, provider, PROGRAMS[name]
        self.bin = environment(name, self.program.packages)
        self.command = self.program.command.format(url=provider.url).split()
        provider.handler = self.answer = model.handler(self.program.say)

    def project(self, place):
        return shutil.copytree(Path(__file__).parent / "studies" / self.name, self.folder / place / "project")

    def start(self, project, *command, online=True):
        (home := project.parent / "home").mkdir(exist_ok=True)
        variables = {"PATH": f"{self.bin}:/usr/bin:/bin", "HOME": str(home), "LANG": "C.UTF-8"}
        variables |= {"SEALS_HOME": str(self.folder / "keys"), **NO_TELEMETRY, **self.program.variables}
        if online:
            variables |= {"OPENAI_API_KEY": KEY, "OPENAI_BASE_URL": self.provider.url}
            variables |= {"OPENAI_API_BASE": self.provider.url}
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen(command, cwd=project, env=variables, text=True, start_new_session=True, **streams)

    def run(self, project, *command, online=True):
        """Returns the seconds of CPU that it took, and what it printed."""
        before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        process = self.start(project, *command, online=online)
        try:
            output, errors = process.communicate(timeout=600)
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)
            raise
        assert process.returncode == 0, f"exit {process.returncode}\n{_gist(output)}\n{errors[-3000:]}"
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before, output

    def plain(self):
        project = self.project("plain")
        seconds, _ = self.run(project, *(["python"] if self.command[0].endswith(".py") else []), *self.command)
        self.expected, self.calls = self.program.results(project), len(self.provider.requests)
        assert self.expected and self.calls > 1
        return f"{self.calls} calls, {seconds:.2f} s of CPU"

    def record(self):
        self.recorded, before = self.project("recorded"), len(self.provider.requests)
        seconds, _ = self.run(self.recorded, "ledger", "run", "--", *self.command)
        assert self.program.results(self.recorded) == self.expected, "the results aren't those of plain Python"
        assert len(self.provider.requests) - before == self.calls
        return f"{seconds:.2f} s of CPU"

    def replay(self, project=None):
        before = len(self.provider.requests)
        receipt = json.loads(self.run(project or self.recorded, "replay", "--json", online=False)[1])
        replayed = receipt["reconstructed_llm_requests"] + receipt["reconstructed_other_requests"]
        assert (replayed, len(self.provider.requests)) == (self.calls, before), f"{replayed} calls were replayed"
        return f"{receipt['outputs_compared']} outputs compared"

    def replay_again(self):
        return self.replay()

    def replay_elsewhere(self):
        """At another path, with an empty home folder, and with the first place gone."""
        project = shutil.copytree(self.recorded, self.folder / "elsewhere/a copy", symlinks=True)
        away = self.recorded.parent.rename(self.folder / "away")
        try:
            return self.replay(project)
        finally:
            away.rename(self.recorded.parent)

    def kill_and_resume(self):
        self.resumed, before, killed = self.project("resumed"), len(self.provider.requests), threading.Event()
        (self.resumed / "ledger.toml").write_text('[stop]\non_ambiguous = "resend"\n')

        def answer_half(request, reply):
            if request.number - before <= self.calls // 2:
                self.answer(request, reply)
            elif not killed.is_set():
                killed.set()
                os.killpg(process.pid, signal.SIGKILL)

        self.provider.handler = answer_half
        process = self.start(self.resumed, "ledger", "run", "--", *self.command)
        _, errors = process.communicate(timeout=600)
        self.provider.handler = self.answer
        assert killed.is_set(), errors[-3000:]
        sent = len(self.provider.requests)
        self.run(self.resumed, "ledger", "run", "--", *self.command)
        assert self.program.results(self.resumed) == self.expected, "the results aren't those of plain Python"
        verdict = json.loads(self.run(self.resumed, "ledger", "verify", "--json")[1])
        assert verdict["revisions"] == {"r1": "completed"}
        return f"{sent - before} calls before the kill, and {len(self.provider.requests) - sent} after it"

    def replay_resumed(self):
        return self.replay(self.resumed)


STAGES = ("plain", "record", "replay", "replay_again", "replay_elsewhere", "kill_and_resume", "replay_resumed")


def _gist(output):
    try:
        receipt = json.loads(output)
        return "\n".join(json.dumps(each)[:1500] for each in [*receipt["findings"], *receipt["unchecked"]][:6])
    except (ValueError, KeyError):
        return output[-1500:]


def _raise_loopback():
    set_flags, up = 0x8914, 1
    with socket.socket() as sock:
        fcntl.ioctl(sock, set_flags, struct.pack("16sH22x", b"lo", up))


def main(name, folder=None):
    if "IN_TRIAL" not in os.environ:
        environment(name, PROGRAMS[name].packages)  # while the package index can still be reached
        command = [*ONLY_LOOPBACK, sys.executable, "-m", __spec__.name, *sys.argv[1:]]
        return subprocess.run(command, env=os.environ | {"IN_TRIAL": "1"}).returncode
    _raise_loopback()
    with Provider() as provider:
        trial = Trial(name, Path(folder or tempfile.mkdtemp(prefix=f"{name}-")).resolve(), provider)
        for stage in os.environ.get("STAGES", " ".join(STAGES)).split():
            try:
                print(f"{name} {stage}: ok, {getattr(trial, stage)()}", flush=True)
            except AssertionError as error:
                print(f"{name} {stage}: FAILED in {trial.folder}\n{error}")
                return 1
    return 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
