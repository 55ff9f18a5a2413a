"""What a shim runs: the real program, from a Python process that has the tap."""

import os
import signal
import subprocess
import sys

from ledger.tap import recorder as recorders
from ledger.wire import shims

_PASSED_ON = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGQUIT, signal.SIGUSR1, signal.SIGUSR2)


def _takes_input(words: list[str]) -> bool:
    """Input is copied only if it is meant for this program. In `while read`, it belongs to the loop."""
    return words[0] in ("claude", "codex") or any(word in ("-", "@-", "--stdin", "-i") for word in words)


def main(words: list[str]) -> int:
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
