"""Where the kernel doesn't block connections, only a tap does. A study with a process that has none isn't replayed."""

import os
import re

from ledger.runner.command import shell_text
from ledger.state.records import Uncaptured
from ledger.state.revision import Revision
from ledger.wire.config import WITHOUT_SITE
from seals.errors import Unusable

NO_SITE = os.path.join(os.path.dirname(__file__), "no_site")
"""A folder for PYTHONPATH, for the `python -S` that nothing gave away beforehand."""


def refuse_untapped(revision: Revision, *, program: bool) -> None:
    """The run's watch names each program that connected by itself. With no watch, the scripts' text has to do."""
    records = (entry.record for entry in revision.entries)
    if found := next((each for each in records if isinstance(each, Uncaptured) and each.program), None):
        why = f"In {revision.name}, {found.program} connected to {found.address} unrecorded"
    elif program and re.search(
        WITHOUT_SITE, re.sub(r"(?m)^\s*#(?!!).*", "", shell_text(revision.registration.command))
    ):
        why = f"{revision.name} starts `python -S`, whose requests aren't recorded"
    else:
        return
    raise Unusable(
        f"{why}, and nothing here would keep a replay from sending. Replay it on Linux with user namespaces or"
        " Landlock, and without SEALTRAIL_GUARD."
    )
