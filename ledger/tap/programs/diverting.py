"""Programs that start without `subprocess`: from a shell, by `os.exec*` or by `os.posix_spawn`.

Such a program is left alone unless it is an action. Then a shim starts in its place, and records or replays it.
"""

import errno
import os
import sys
from contextlib import suppress
from typing import Any

from ledger.tap.position import MUTED, at, here
from ledger.tap.programs.describing import describe
from ledger.tap.programs.streams import is_piped
from ledger.tap.recorder import Recorder
from ledger.wire import shims
from ledger.wire.commands import Command


def shim_for(recorder: Recorder, arguments: list[Any]) -> list[str] | None:
    """The command that is to start in place of this one, if this one is an action."""
    words = [os.fsdecode(word) for word in arguments]
    launch = describe(recorder, here(), words, None, {}, 0 if Command(words).takes_commands else -1)
    launch.only_asks = True
    try:
        launched = recorder.ask(launch, here())
    except OSError as error:
        if error.errno != errno.EBADF:
            raise
        with suppress(OSError):  # a fork has closed all of its descriptors, as it may before `exec`
            recorder.link.abandon()
        recorder.reconnect()
        launched = recorder.ask(launch, here())
    return [sys.executable, "-P", "-m", shims.MODULE, *words] if launched.role == "action" else None


def shim_for_this_python(recorder: Recorder) -> list[str] | None:
    """Python reads all of a piped program before it runs any, so that is first put into a file."""
    words = [sys.executable, *sys.orig_argv[1:]]
    if Command(words).takes_commands and is_piped(0) and not sys.flags.interactive:
        import tempfile

        with at(MUTED), tempfile.TemporaryFile() as file:
            while block := os.read(0, 1 << 16):
                file.write(block)
            file.seek(0)
            os.dup2(file.fileno(), 0)
    return shim_for(recorder, words)
