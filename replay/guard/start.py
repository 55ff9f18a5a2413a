"""What each process of a replay runs first."""

import os
import sys

from ledger.tap.recorder import Recorder
from ledger.wire.config import FOLDER_VARIABLE
from replay.guard import kernel, writes


def start(recorder: Recorder, first_process: bool) -> None:
    config = recorder.config
    home = config.home or config.root
    if first_process:  # its children inherit the kernel's part
        held = kernel.enter([home, os.environ[FOLDER_VARIABLE]])
        recorder.remark("guard", " ".join(["audit-hook", *held]))

    def report(what: str, path: str) -> None:
        recorder.remark("redirected" if what == "redirected" else "denied", path)

    writes.install(config.project, config.root, home, report)
    for name in [name for name in sys.modules if name.partition(".")[0] == "replay"]:
        del sys.modules[name]  # the study may have a `replay.py` of its own
