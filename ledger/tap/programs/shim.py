"""What a shim runs: the real program, from a Python process that has the tap."""

import os
import signal
import subprocess
import sys

from ledger.tap import recorder as recorders
from ledger.tap.position import here
from ledger.tap.programs.diverting import shim_for
from ledger.tap.programs.streams import is_piped
from ledger.wire import shims
from ledger.wire.commands import Command

_PASSED_ON = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGQUIT, signal.SIGUSR1, signal.SIGUSR2)


def _takes_input(words: list[str]) -> bool:
    """Input is copied only if it is meant for this program. In `while read`, it belongs to the loop."""
    named = any(word in ("-", "@-", "--stdin", "-i") for word in words)
    return named or words[0] in ("claude", "codex") or Command(words).takes_commands


def _may_be_action(words: list[str]) -> bool:
    """What a pipe will bring isn't known yet, so a shell that reads its commands from one is followed."""
    if recorders.active is None or here().quiet:
        return False
    return (Command(words).takes_commands and is_piped(0)) or shim_for(recorders.active, words) is not None


def main(words: list[str]) -> int:
    if words[0] == shims.ASK:
        return 0 if _may_be_action(words[1:]) else 1
    if recorders.active is None:  # the study has cleared the tap's variables
        for folder in os.get_exec_path():
            shims.remove(os.path.dirname(folder) if "sealtrail-" in folder else "\0", os.environ)
        os.execvp(words[0], words)
    try:
        program = subprocess.Popen(words, stdin=0 if _takes_input(words) else None, close_fds=False)
    except OSError as error:
        sys.stderr.write(f"{words[0]}: {error.strerror}\n")
        return 127
    for number in _PASSED_ON:
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, lambda number, frame: program.send_signal(number))
    code = program.wait()
    return code if code >= 0 else 128 - code


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
