"""The first thing that a run does, before its own slow imports: it starts the study's interpreter."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Literal, Self

from msgspec import Struct

from ledger.runner.command import as_registered, is_program, scripts
from ledger.runner.environment import study_environment
from ledger.runner.server import Study
from seals.errors import Unusable


class Options(Struct, kw_only=True):
    new: bool = False
    reuse: tuple[str, ...] = ()
    reuse_only: bool = False
    keys: tuple[Path, ...] = ()
    on_ambiguous: Literal["resend", "abandon"] | None = None
    register_only: bool = False
    scheduler: str | None = None


class HeadStart:
    """Fresh seeds, and a process that waits with them in case this turns out to be a new revision.

    The seeds are for `random` and NumPy, and for PYTHONHASHSEED. One that the user set stays.
    """

    def __init__(self, command: Sequence[str], options: Options) -> None:
        self.command = as_registered(command)
        self.scripts = scripts(self.command)
        self.program = is_program(self.command, self.scripts)
        if self.program and options.scheduler is not None:
            raise Unusable("--scheduler needs a Python script or -m MODULE, which the workers import.")
        chosen, drawn = os.environ.get("PYTHONHASHSEED", ""), str(int.from_bytes(os.urandom(4)))
        self.seeds = int.from_bytes(os.urandom(4)), chosen if chosen.isdecimal() else drawn
        self._study = None
        if not options.register_only and not options.reuse and not self.program:
            environment = study_environment(self.seeds[1], {}, replay=False)
            self._study = Study(self.command, os.getcwd(), environment, watched=True)

    def take(self) -> Study | None:
        study, self._study = self._study, None
        return study

    def cancel(self) -> None:
        if (study := self.take()) is not None:
            study.__exit__()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.cancel()
