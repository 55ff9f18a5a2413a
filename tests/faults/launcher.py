"""Runs the real commands, and kills the runner, the study or both at a chosen point.

It reads one job a line and forks for each, so that a thousand runs import the product once. For each job it prints
the command's process id, and then its exit code and all that it and the study printed.
"""

import json
import os
import re
import signal
import sys
from importlib import import_module

import ledger.cli
import replay.cli
from ledger.chain.writer import Writer
from ledger.runner import processes

PRELOADED = (
    "ledger.cli.recording",
    "ledger.cli.amending",
    "ledger.state.protocol_file",
    "replay.run",
    "urllib.request",
    "cryptography.hazmat.primitives.serialization",
    "cryptography.hazmat.primitives.asymmetric.ed25519",
)
FILE_EVENTS = ("open", "os.link", "os.rename", "os.remove", "os.mkdir", "os.truncate", "os.chmod")


class Assassin:
    """Strikes at the `nth` point whose name matches `point`. SIGUSR1 is the point "server", and SIGALRM "timer"."""

    def __init__(self, point, nth, victim, delay_s):
        self._point, self._left, self._victim = re.compile(point), nth, victim
        self._study, self._kinds = None, []
        self._watch_commits()
        self._watch_study()
        sys.addaudithook(self._audit)
        signal.signal(signal.SIGUSR1, lambda *_: self.passing("server"))
        signal.signal(signal.SIGALRM, lambda *_: self.passing("timer"))
        signal.setitimer(signal.ITIMER_REAL, delay_s)

    def passing(self, point):
        if not self._left or not self._point.search(point):
            return
        self._left -= 1
        if self._left:
            return
        running = self._study is not None and self._study.returncode is None
        victim = self._victim if running else "runner"
        os.write(2, f"\nkilled {victim} at {point}\n".encode())
        if victim != "runner":
            os.killpg(self._study.pid, signal.SIGKILL)
        if victim != "study":
            os.kill(os.getpid(), signal.SIGKILL)

    def _watch_commits(self):
        append, commit = Writer.append, Writer.commit

        def appending(writer, event, **options):
            append(writer, event, **options)
            self._kinds.append(event.kind)
            self.passing(f"append {event.kind}")

        def committing(writer):
            kinds = " ".join(dict.fromkeys(self._kinds))
            self._kinds.clear()
            self.passing(f"before commit {kinds}")
            commit(writer)
            self.passing(f"after commit {kinds}")

        Writer.append, Writer.commit = appending, committing

    def _watch_study(self):
        launch, send = processes.Processes.__init__, processes._Connection.send

        def launching(study, *arguments, **options):
            launch(study, *arguments, **options)
            self._study = study.process

        def sending(connection, reply):
            send(connection, reply)
            self.passing("after reply")

        processes.Processes.__init__, processes._Connection.send = launching, sending

    def _audit(self, event, arguments):
        if event not in FILE_EVENTS or isinstance(arguments[0], int):
            return
        if event == "open" and not arguments[2] & (os.O_WRONLY | os.O_RDWR):
            return
        name = os.path.relpath(os.fsdecode(arguments[1 if event == "os.link" else 0]))
        if not name.startswith(("..", "study.ledger")) and sys._getframe(1).f_code.co_name != "_rmtree_safe_fd":
            phase = "sealing" if name.startswith("study.seals") else "creating" if ".tmp" in name else "rewinding"
            self.passing(f"{phase} {event} {name}")


def become(job, output):
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(output, 1)
    os.dup2(output, 2)
    os.chdir(job["folder"])
    os.environ.clear()
    os.environ.update(job["env"])
    sys.argv = job["command"]
    if job["kill"]:
        Assassin(**job["kill"])
    try:
        (replay.cli if sys.argv[0] == "replay" else ledger.cli).main()
    except SystemExit as end:
        sys.stdout.flush()
        os._exit(end.code or 0)


def main():
    for name in PRELOADED:
        import_module(name)
    signal.signal(signal.SIGUSR1, signal.SIG_IGN)
    child = None
    for line in sys.stdin:
        if child:  # only now, so that its id was nobody else's while the test could signal it
            os.waitpid(child, 0)
        source, output = os.pipe()
        if not (child := os.fork()):
            become(json.loads(line), output)
        os.close(output)
        print(child, flush=True)
        with open(source, errors="replace") as stream:
            said = stream.read()  # ends once the study is gone too
        end = os.waitid(os.P_PID, child, os.WEXITED | os.WNOWAIT)
        print(json.dumps([end.si_status if end.si_code == os.CLD_EXITED else -end.si_status, said]), flush=True)


if __name__ == "__main__":
    main()
