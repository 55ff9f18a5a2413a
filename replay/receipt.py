"""What a replay showed."""

import re
import shlex
from typing import Any

from msgspec import Struct, json

from seals.findings import Finding

UNCHECKED = "unchecked"
STDOUT = "<stdout>"


def unchecked(what: str, why: str, seq: int | None = None) -> Finding:
    """A part of the study that was neither reproduced nor taken from the record. It makes the replay exit 3.

    `what` is a file's name, `STDOUT` or a command line. `why` ends with what would settle or excuse it.
    """
    return Finding(UNCHECKED, why, seq, path=what, inconclusive=True)


def excuse(name: str) -> str:
    """The sentence that gives the line which would excuse a file, or `STDOUT`."""
    glob = re.sub(r"[][*?\\]|^[#!]", r"\\\g<0>", name)
    line = f"volatile = [{json.encode(glob).decode()}]"
    return f"If it can't be the same twice, put `{line}` in ledger.toml, or pass `--volatile {shlex.quote(glob)}`."


class Receipt(Struct, kw_only=True):
    """`guard` has the `mechanisms` that held, and what was `denied` and `redirected`.

    `unchecked` names the subject of each finding with that code. `outside` names the data that the replay needed and
    the ledger doesn't hold. `programs` lists those that were `rerun`, those that were `recorded`, and the `outputs`
    that came from the record with them.
    """

    revision: str | None = None
    status: str | None = None
    verified_at: str
    provider_disabled: bool = True
    guard: dict[str, list[str]] = {}
    reconstructed_llm_requests: int = 0
    reconstructed_other_requests: int = 0
    accepted_replays_inert: int = 0
    rejections_recomputed: int = 0
    recalls_recomputed: int = 0
    scientific_facts_recomputed: int = 0
    facts_exact: int = 0
    facts_within_tolerance: int = 0
    scores_recomputed: int = 0
    outputs_compared: int = 0
    scheduled_rows: int = 0
    restarts: int = 0
    source_and_evidence_seals: bool = False
    accounting: bool = False
    checks: dict[str, Any] = {}
    audit: dict[str, str] | None = None
    allow_changed_sources: bool = False
    sealed_sources: bool = False
    recorded_packages: bool = False
    volatile: list[str] = []
    watch: bool = False
    programs: dict[str, list[str]] = {}
    outside: list[str] = []
    unchecked: list[str] = []
    notes: list[str] = []
    findings: list[Finding] = []

    def conclude(self) -> None:
        """Fills in what follows from the findings."""
        self.unchecked = list(dict.fromkeys(each.path or "" for each in self.findings if each.code == UNCHECKED))
