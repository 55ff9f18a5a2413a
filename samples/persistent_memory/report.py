"""The study's tables and its break-even plot, from the ledger alone: `python report.py [REVISION]`."""

import argparse
import struct
from collections import Counter
from typing import Any

from break_even import Trade, plot
from rich.console import Console
from rich.table import Table

import ledger

TIMES = ("provider", "actions", "recall", "recorder", "rest")  # exclusive; they sum to the wall time


def ulps_apart(a: float, b: float) -> int:
    """For positive floats, whose bit patterns are in the order of their values."""
    first, second = struct.unpack("<2q", struct.pack("<2d", a, b))
    return int(abs(first - second))


def copies(task: ledger.TaskView) -> list[str]:
    """Grade each interval that the model wrote against the last one that it was given."""
    grades, given = [], None
    for fact in task.facts:
        if fact.name == "interval":
            given = fact.value
        elif fact.name == "copied_interval" and given is None:
            grades.append("intervals made up")
        elif fact.name == "copied_interval" and given is not None:
            off = max(map(ulps_apart, given, fact.value))
            grades.append("copies exact" if off == 0 else "copies within 8 ULPs" if off <= 8 else "copies beyond")
    return grades


def tally(tasks: list[ledger.TaskView]) -> dict[str, float]:
    """One condition's column. Results count completed rows; costs count every row."""
    done = [task for task in tasks if task.status == "completed"]
    requests = [request for task in tasks for request in task.requests]
    grades = Counter(grade for task in tasks for grade in copies(task))

    def scores(name: str, visit: str | None = None) -> list[float]:
        chosen = [task for task in done if visit in (None, task.labels["visit"])]
        return [score.value for task in chosen for score in task.scores if score.name == name]

    return {
        "rows": len(tasks),
        "correct": scores("correct").count(+1),
        "wrong": scores("correct").count(-1),
        "abstentions": sum(task.abstained for task in done),
        "missing terminals": sum(scores("missing_terminal")),
        "failures": len(tasks) - len(done),
        "score": sum(scores("correct")),
        "calibrations": sum(scores("calibrations")),
        "  on first visits": sum(scores("calibrations", "first")),
        "  on revisits": sum(scores("calibrations", "revisit")),
        "requests": len(requests),
        "input tokens": sum(request.input_tokens or 0 for request in requests),
        "output tokens": sum(request.output_tokens or 0 for request in requests),
        "rejections": sum(action.rejected for task in tasks for action in task.actions),
        **{k: grades[k] for k in ("copies exact", "copies within 8 ULPs", "copies beyond", "intervals made up")},
        "wall s": sum(task.time["wall"] for task in tasks),
        **{f"  {name} s": sum(task.time[name] for task in tasks) for name in TIMES},
        "loading s, within provider": sum(task.time["loading"] for task in tasks),
    }


def references(fixtures: list[dict[str, Any]]) -> list[str]:
    """What controllers that never measure would get."""
    labels = [label for fixture in fixtures for label in fixture["labels"].values()]
    copied = sum(fixture["labels"]["first"] == fixture["labels"]["revisit"] for fixture in fixtures)
    return [
        *(f"Always '{label}': {labels.count(label)} of {len(labels)} correct." for label in ("shrinks", "holds")),
        f"Copying the first visit's true label: {copied} of {len(fixtures)} revisits correct.",
    ]


def trade(persistent: dict[str, float], episodic: dict[str, float]) -> Trade:
    provider_s = persistent["  provider s"] - episodic["  provider s"]
    other_s = persistent["wall s"] - episodic["wall s"] - provider_s
    return Trade(provider_s, other_s, saved=episodic["calibrations"] - persistent["calibrations"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("revision", nargs="?", default="r1")
    parser.add_argument("--plot", default="break_even.png")
    args = parser.parse_args()
    revision = ledger.Ledger("study.ledger").revision(args.revision)
    if not revision.estimable:
        parser.exit(3, f"{revision.name} is {revision.status} and not estimable. `ledger show` has its counts.\n")

    conditions = sorted({task.labels["condition"] for task in revision.cells})
    columns = {c: tally([task for task in revision.cells if task.labels["condition"] == c]) for c in conditions}
    models = ", ".join(sorted({str(request.model) for task in revision.cells for request in task.requests}))
    console = Console(width=110, markup=False, highlight=False)
    table = Table("", *conditions, title=f"{revision.name}: {models}")
    for name in columns[conditions[0]]:
        table.add_row(name, *(f"{round(column[name], 3):,}" for column in columns.values()))
    console.print(table)
    fixtures = [fact.value for fact in revision.facts if fact.name == "fixture"]
    console.print(*references(fixtures), sep="\n")

    trades = {}
    for controller in ("LLM", "RULE"):
        persistent, episodic = columns[f"{controller}_PERSISTENT"], columns[f"{controller}_EPISODIC"]
        if persistent["failures"] or episodic["failures"]:
            console.print(f"{controller}: no break-even cost, because rows are missing.")
        elif (found := trade(persistent, episodic)).saved <= 0:
            console.print(f"{controller}: no break-even cost, because memory saved no calibration.")
        else:
            trades[controller] = found
            console.print(
                f"{controller}: memory added {found.added_s():.6f} s and saved {found.saved:g} calibrations, "
                f"so it breaks even at {found.break_even_s():.6f} s a calibration."
            )
    if trades:
        plot(trades, models, args.plot)
        console.print(f"Wrote {args.plot}")


if __name__ == "__main__":
    main()
