"""Saying how two bodies differ: the fields, and the words in them."""

import json
import re
from difflib import SequenceMatcher
from itertools import takewhile
from typing import Any

CONTEXT_WORDS = 6
MAX_FIELDS = 3
MAX_WORDS = 2000


def changed_words(old: str, new: str) -> str:
    """The changed stretch as `… kept [-removed-]{+added+} kept …`."""
    before, after = re.findall(r"\s+|\w+|.", old, re.DOTALL), re.findall(r"\s+|\w+|.", new, re.DOTALL)
    same = sum(1 for _ in takewhile(bool, map(str.__eq__, before, after)))
    start = max(0, same - 2 * CONTEXT_WORDS)
    before, after = before[start : start + MAX_WORDS], after[start : start + MAX_WORDS]
    parts = ["…"] if start else []
    edits = SequenceMatcher(None, before, after).get_opcodes()
    for tag, i, j, k, m in edits[:9]:
        if tag == "equal":
            kept = before[i:j]
            if len(kept) > 4 * CONTEXT_WORDS:
                kept = [
                    *kept[: 2 * CONTEXT_WORDS],
                    "…",
                    *(kept[-2 * CONTEXT_WORDS :] if j < len(before) else []),
                ]
            parts += kept
        else:
            parts.append(_marked("[-", before[i:j], "-]") + _marked("{+", after[k:m], "+}"))
    return "".join([*parts, "…" if len(edits) > 9 else ""]).replace("\n", "\\n")


def _marked(opening: str, words: list[str], closing: str) -> str:
    return f"{opening}{_short(''.join(words))}{closing}" if words else ""


def _short(text: str) -> str:
    return text if len(text) <= 160 else f"{text[:159]}…"


def changed_fields(old: Any, new: Any) -> list[str]:
    """One line for each field of two JSON values that differs."""
    from deepdiff import DeepDiff

    lines = []
    for kind, levels in DeepDiff(old, new, view="tree", threshold_to_diff_deeper=0).items():
        for level in levels:
            steps = level.path(output_format="list")
            field = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in steps).lstrip(".")
            if kind.endswith("added"):
                change = f"added {_json(level.t2)}"
            elif kind.endswith("removed"):
                change = f"removed {_json(level.t1)}"
            elif isinstance(level.t1, str) and isinstance(level.t2, str):
                change = changed_words(level.t1, level.t2)
            else:
                change = f"{_json(level.t1)} became {_json(level.t2)}"
            lines.append(f"{field or 'the body'}: {change}")
    return lines


def _json(value: Any) -> str:
    return _short(json.dumps(value, ensure_ascii=False))


def describe_change(old: bytes, new: bytes) -> str:
    """By field if both are JSON with different values, and otherwise as text."""
    try:
        lines = changed_fields(json.loads(old), json.loads(new))
    except (ValueError, RecursionError):
        lines = []
    if not lines:
        return changed_words(old.decode(errors="backslashreplace"), new.decode(errors="backslashreplace"))
    more = f"; and {len(lines) - MAX_FIELDS} more fields" if len(lines) > MAX_FIELDS else ""
    return "; ".join(lines[:MAX_FIELDS]) + more
