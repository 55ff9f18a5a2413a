"""What a check found, and the exit code that follows from it."""

from collections.abc import Iterable

import msgspec

HOLDS, FINDING, USAGE, INCONCLUSIVE = 0, 1, 2, 3


class Finding(msgspec.Struct, frozen=True, omit_defaults=True):
    """One failed check. If it is `inconclusive`, the check could neither pass nor fail."""

    code: str
    message: str
    seq: int | None = None
    task: str | None = None
    path: str | None = None
    inconclusive: bool = False


def exit_code(findings: Iterable[Finding]) -> int:
    """The exit code for these findings. A definite failure outranks an inconclusive one."""
    doubts = {finding.inconclusive for finding in findings}
    return FINDING if False in doubts else INCONCLUSIVE if doubts else HOLDS
