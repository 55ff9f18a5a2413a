"""A comparison as one sentence, as JSON, and as lines for a terminal."""

import textwrap
from collections.abc import Iterator
from typing import Any

from ledger.views.changes import short
from ledger.views.diff.result import Diff, Item, counted
from seals.console import inert

_CAUSES = {"sources": "source", "protocol": "protocol setting", "environment": "environment setting", "inputs": "input"}
_EFFECTS = ("requests", "scores", "cells", "facts", "accounting")


def _listed(diff: Diff, section: str) -> list[Item]:
    items = diff.sections[section]
    if section == "sources" and diff.sections["protocol"]:  # which says it better
        return [item for item in items if item["path"] != "ledger.toml"]
    return items


def summary(diff: Diff) -> str:
    """The output files that changed, or else the printed text; then the causes, and their other effects."""
    if diff.verdict == "same":
        return f"{diff.left} and {diff.right} are the same."
    if diff.verdict == "inconclusive":
        return f"Can't tell whether {diff.left} and {diff.right} are the same. {diff.doubts[0]}"
    outputs = [item for item in diff.sections["outputs"] if item["path"] is not None] or diff.sections["outputs"]
    changed = len(outputs) + diff.left_out["outputs"]
    parts = [item["text"] for item in outputs] if changed <= 2 else [f"{counted(changed, 'output')} changed"]
    for section, noun in _CAUSES.items():
        items = _listed(diff, section)
        count = len(items) + diff.left_out[section]
        parts += [item["text"] for item in items] if count <= 2 else [f"{counted(count, noun)} changed"]
    for item in diff.sections["requests"][:1]:
        parts.append(f"first requests, {item['text']}" if diff.arms and item.get("stage") == "first" else item["text"])
    parts += [item["text"] for item in diff.sections["cells"] if item["change"] != "value"][:2]
    parts += [item["text"] for item in diff.sections["scores"][:2]]
    if not diff.sections["scores"]:
        values = [item for item in diff.sections["cells"] if item["change"] == "value"]
        effects = [*diff.sections["facts"], *values, *([] if outputs else diff.sections["accounting"])]
        parts += [item["text"] for item in effects[:1]]
    return f"{diff.left} and {diff.right} differ: {'; '.join(short(part, 200) for part in parts)}."


def as_json(diff: Diff) -> dict[str, Any]:
    return {
        "same": diff.verdict == "same",
        "verdict": diff.verdict,
        "summary": summary(diff),
        "left": diff.left,
        "right": diff.right,
        "pairs": diff.pairs,
        **diff.sections,
        "left_out": dict(diff.left_out),
        "not_compared": diff.doubts,
        "notes": diff.notes,
    }


def as_lines(diff: Diff, width: int) -> Iterator[tuple[str, str]]:
    """Each line with its role: heading, removed, added, or none. Users' text can't start a line of its own."""

    def wrapped(role: str, text: str, indent: int, hanging: int = 2) -> Iterator[tuple[str, str]]:
        text = inert(text.replace("\n", "\\n").replace("\t", "    "))
        margins = " " * indent, " " * (indent + hanging)
        wrapper = textwrap.TextWrapper(width, *margins, break_on_hyphens=False)
        for line in wrapper.wrap(text):
            yield role, inert(line)

    yield from wrapped("heading", summary(diff), 0, 0)
    for section in ("outputs", *_CAUSES, *_EFFECTS):
        items = _listed(diff, section)
        if items:
            only_first = section == "requests" and all(item.get("stage") == "first" for item in items)
            yield from (("", ""), ("heading", "First requests" if diff.arms and only_first else section.capitalize()))
        for item in items:
            yield from wrapped("", item["text"], 2)
            for line in item["detail"]:
                role = {"-": "removed", "+": "added"}.get(line[:1], "") if "path" in item else ""
                yield from wrapped(role, line, 4)
        if diff.left_out[section]:
            yield "", f"  … and {diff.left_out[section]:,} more, not listed"
    doubts = diff.doubts[1:] if diff.verdict == "inconclusive" else diff.doubts
    for heading, texts in (("Not compared", doubts), ("Notes", diff.notes)):
        if texts:
            yield from (("", ""), ("heading", heading))
        for text in texts:
            yield from wrapped("", text, 2)
