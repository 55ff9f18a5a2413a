"""A line diff of two files."""

from ledger.views.changes import changed_words, short
from ledger.views.diff.alignment import common_ends, edits
from ledger.views.diff.likeness import reordered
from ledger.views.diff.result import counted

MAX_LINES = 40
_MAX_RUN = 10
_MAX_ALIGNED = 100_000
_LONG_LINE = 160


def changed_lines(old: bytes, new: bytes) -> tuple[str, list[str]]:
    """Where they differ, in a few words, and hunks as in a unified diff with no context."""
    if b"\0" in old[:4096] or b"\0" in new[:4096]:
        return f"({len(old):,} bytes, then {len(new):,})", []
    if old == new:
        return "only in a credential, which isn't stored", []
    if old.replace(b"\r\n", b"\n") == new.replace(b"\r\n", b"\n"):
        return "only in its line endings", []
    if parts := reordered(old, new):
        return f"only in the order of its {parts}", []
    start = old.rfind(b"\n", 0, common_ends(old, new)[0]) + 1
    skipped = old.count(b"\n", 0, start)
    before, after = (data[start:].split(b"\n", _MAX_ALIGNED) for data in (old, new))
    cut = max(len(before), len(after)) > _MAX_ALIGNED
    found = edits(before, after)
    lines: list[str] = []
    for number, (i, j, k, m) in enumerate(found):
        if len(lines) >= MAX_LINES:
            lines.append(f"… and {'at least ' if cut else ''}{counted(len(found) - number, 'more place')}")
            break
        lines.append(f"@@ -{_span(skipped + i, j - i)} +{_span(skipped + k, m - k)} @@")
        if j - i == m - k == 1 and max(len(before[i]), len(after[k])) > _LONG_LINE:
            lines.append(f"~{changed_words(_text(before[i]), _text(after[k]))}")
        else:
            lines += _run("-", before[i:j]) + _run("+", after[k:m])
    first = f"line {skipped + found[0][2] + 1:,}"
    return (f"at {first}" if len(found) == 1 else f"in {len(found):,} places, from {first}"), lines


def _text(line: bytes) -> str:
    return line.decode(errors="backslashreplace")


def _span(start: int, size: int) -> str:
    return str(start + 1) if size == 1 else f"{start + bool(size)},{size}"


def _run(sign: str, lines: list[bytes]) -> list[str]:
    listed = [sign + short(_text(line.removesuffix(b"\r")), _LONG_LINE) for line in lines[:_MAX_RUN]]
    return listed + ([f"… and {counted(len(lines) - _MAX_RUN, 'more line')}"] if len(lines) > _MAX_RUN else [])
