"""Other programs that the study starts. A replay says that it can't see inside them."""

import os
import re
from typing import Any

from ledger.tap.frames import called_by_study, study_line
from ledger.tap.hooks import when_audited
from ledger.tap.position import here
from ledger.tap.recorder import Recorder

_STARTERS = (
    "subprocess",
    "os",
    *(f"asyncio.{name}" for name in ("subprocess", "base_events", "base_subprocess", "unix_events")),
)
_TAPPED = r"\s*(?:\S*/)?python[0-9.]*\s+(?!(?:-\w+\s+)*-[a-zA-Z]*[IES])"


def install(recorder: Recorder) -> None:
    told: set[str] = set()

    def started(command: str) -> None:
        if not called_by_study(*_STARTERS) or here().quiet:
            return
        command = re.sub("['\"]", "", command)
        where = study_line()
        if where not in told and not re.match(_TAPPED, command):
            told.add(where)
            program = os.path.basename(command.split()[0]) if command.strip() else "a shell"
            recorder.remark("warning", f"{where} runs {program}, whose own calls and files aren't checked.")

    def opened(executable: Any, arguments: Any, *_: Any) -> None:
        words = [os.fsdecode(word) for word in arguments]
        through_shell = len(words) > 2 and words[1] == "-c" and words[0].endswith("sh")
        plain = [os.path.basename(words[0]), *(word for word in words[1:] if re.fullmatch(r"[\w./-]+", word)), ""]
        started(words[2] if through_shell else " ".join(plain))

    when_audited("subprocess.Popen", opened)
    when_audited("os.system", lambda command: started(os.fsdecode(command)))
