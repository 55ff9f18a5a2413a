"""What a comparison found."""

from collections import Counter
from typing import Any

SECTIONS = (
    *("sources", "protocol", "environment", "inputs"),
    *("cells", "requests", "facts", "scores", "outputs", "accounting"),
)
MAX_LISTED = 50
MAX_EXAMPLES = 3

Item = dict[str, Any]
"""One difference. Each has `change`, a sentence as `text`, and lines to show under it as `detail`."""


class Diff:
    def __init__(self, left: str, right: str, *, arms: bool) -> None:
        self.left, self.right, self.arms = left, right, arms
        self.sections: dict[str, list[Item]] = {name: [] for name in SECTIONS}
        self.left_out: Counter[str] = Counter()
        self.pairs = 0
        self.doubts: list[str] = []
        """What couldn't be compared. With any, the two are never the same."""
        self.notes: list[str] = []

    def full(self, section: str) -> bool:
        return len(self.sections[section]) >= MAX_LISTED

    def add(self, section: str, change: str, text: str, detail: list[str] | None = None, **more: Any) -> None:
        if self.full(section):
            self.left_out[section] += 1
        else:
            self.sections[section].append({"change": change, **more, "text": text, "detail": detail or []})

    def note(self, text: str) -> None:
        if text not in self.notes and len(self.notes) < MAX_LISTED:
            self.notes.append(text)

    @property
    def verdict(self) -> str:
        return "different" if any(self.sections.values()) else "inconclusive" if self.doubts else "same"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def differ(number: int) -> str:
    return "differs" if number == 1 else "differ"


def presence(in_left: bool, in_right: bool) -> str:
    return "changed" if in_left and in_right else "removed" if in_left else "added"
