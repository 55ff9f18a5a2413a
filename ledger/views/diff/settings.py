"""The protocol, the environment and the accounting: named values on each side."""

import shlex
from collections.abc import Iterable, Iterator
from typing import Any

from msgspec import Struct, structs, to_builtins

from ledger.state import records as r
from ledger.state.accounting import accounting, call_counts
from ledger.views.changes import changed_words, short, shown
from ledger.views.diff.result import Diff, presence
from ledger.views.diff.sides import Side

Named = dict[str, Any]


def _compare(diff: Diff, section: str, old: Named, new: Named, absent: str = "unset") -> None:
    for name in {**old, **new}:
        was, now = old.get(name), new.get(name)
        if was == now:
            continue
        if isinstance(was, str) and isinstance(now, str) and max(len(was), len(now)) > 30:
            text = changed_words(was, now)
        else:
            text = " → ".join(absent if value is None else _value(value) for value in (was, now))
        change = presence(was is not None, now is not None)
        diff.add(section, change, f"{short(name)}: {text}", name=name, left=was, right=now)


def _value(value: Any) -> str:
    return f"{value:,}" if type(value) is int else shown(value)


def _flat(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    """With defaults spelled out."""
    if isinstance(value, Struct):
        value = structs.asdict(value)
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _flat(f"{name}.{key}" if name else key, item)
    elif isinstance(value, tuple) and value and isinstance(value[0], Struct):
        for index, item in enumerate(value):
            yield from _flat(f"{name}[{index}]", item)
    elif value != () or name != "attest":
        yield name, to_builtins(value)


def compare_protocol(diff: Diff, left: Side, right: Side) -> None:
    _compare(diff, "protocol", dict(_flat("", left.revision.protocol)), dict(_flat("", right.revision.protocol)))


def _set_by_study(side: Side) -> dict[str, str]:
    """The variables that processes got from the study itself, as from a `.env` file, with every value that each had."""
    values: dict[str, set[str]] = {}
    for entry in side.revision.entries.of(r.Ambient):
        if isinstance(entry.record, r.Ambient) and entry.record.name == "variable":
            for pair in entry.record.values:
                if isinstance(pair, list) and len(pair) == 2:
                    values.setdefault(str(pair[0]), set()).add(str(pair[1]))
    return {name: ", ".join(sorted(each)) for name, each in values.items()}


def _environment(side: Side) -> Named:
    registration = side.revision.registration
    variables = {name: value for name, value in side.workspace.variables.items() if name != "PYTHONHASHSEED"}
    variables |= _set_by_study(side)
    workers = list(side.revision.entries.records(r.Worker))

    def portable(text: str) -> str:
        return side.portable(text.encode()).decode()

    def versions(own: str | None, others: Iterable[str | None]) -> str | None:
        """A cluster's workers count only where they differ from the runner."""
        extra = sorted({other for other in others if other and other != own})
        return f"{own or 'none'} (workers: {', '.join(extra)})" if extra else own

    packages = sorted({*registration.packages, *(name for worker in workers for name in worker.packages)})
    return {
        "command": shlex.join(map(portable, registration.command)),
        **{f"variable {name}": value and portable(value) for name, value in sorted(variables.items())},
        "python": versions(registration.python, (worker.python for worker in workers)),
        "platform": versions(registration.platform, (worker.platform for worker in workers)),
        "timezone": registration.timezone,
        "import path": registration.python_path,
        **{
            f"package {name}": versions(registration.packages.get(name), (w.packages.get(name) for w in workers))
            for name in packages
        },
    }


def compare_environment(diff: Diff, left: Side, right: Side) -> None:
    _compare(diff, "environment", _environment(left), _environment(right), "none")
    commits = [side.revision.registration.git_commit for side in (left, right)]
    if commits[0] != commits[1]:
        diff.note("The git commit went from {} to {}.".format(*((commit or "none")[:12] for commit in commits)))


def _amounts(totals: r.Totals) -> Named:
    amounts = accounting(totals)
    held = {f"outstanding {name}": value for name, value in amounts["outstanding"].items()}
    counts = {**call_counts(totals), "actions": totals.actions, "accepted_actions": totals.accepted_actions}
    left_out = dict.fromkeys(("seconds", "outstanding seconds", "reused", "redrawn"))
    return {**amounts["actual"], **held, **counts, **left_out}


def compare_accounting(diff: Diff, old: r.Totals, new: r.Totals) -> None:
    was, now = _amounts(old), _amounts(new)
    for name in ("intents", "returns"):  # where they only repeat `calls`
        if (was[name], now[name]) == (was["calls"], now["calls"]):
            del was[name], now[name]
    _compare(diff, "accounting", was, now, "unknown")
