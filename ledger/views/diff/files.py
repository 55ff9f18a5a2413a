"""Sources, inputs, outputs and printed text."""

from collections.abc import Callable

from ledger.state import records as r
from ledger.state.entities import Task
from ledger.views import formats
from ledger.views.changes import short
from ledger.views.diff import likeness
from ledger.views.diff.lines import changed_lines
from ledger.views.diff.pairing import Pairing, lane_order
from ledger.views.diff.result import Diff, counted, presence
from ledger.views.diff.sides import Side, place
from ledger.views.formats.making import Making
from seals.paths import matcher


def _add(diff: Diff, section: str, path: str, left: Side, was: r.File | None, right: Side, now: r.File | None) -> None:
    change = presence(was is not None, now is not None)
    text, lines = f"{short(path)} is only in {(left if was else right).revision_name}", list[str]()
    if was and now and not diff.full(section):
        old, new = left.content(was), right.content(now)
        where = f"({was.size:,} bytes, then {now.size:,}; too large to be stored)"
        if old is not None and new is not None:
            where, lines = changed_lines(old, new)
        text = f"{short(path)} changed {where}"
    diff.add(section, change, text, lines, path=path, left=was and was.sha256, right=now and now.sha256)


def _differing(old: dict[str, r.File], new: dict[str, r.File]) -> list[str]:
    was, now = ({(path, file.blake3) for path, file in files.items()} for files in (old, new))
    return sorted({path for path, _ in was ^ now})


def _volatile(left: Side, right: Side) -> Callable[[str], bool]:
    """Each protocol's patterns on their own, since one may negate another."""
    matchers = [matcher(side.revision.protocol.volatile) for side in (left, right) if side.revision.protocol.volatile]
    return lambda path: any(matches(path) for matches in matchers)


def compare_sources(diff: Diff, left: Side, right: Side) -> None:
    a, b = left.workspace, right.workspace
    binding = {*a.binding_sources(), *b.binding_sources(), *a.loaded, *b.loaded}
    unloaded = 0
    for path in _differing(a.sources, b.sources):
        if path in binding or (path.endswith(".py") and not (_ran(left) and _ran(right))):
            _add(diff, "sources", path, left, a.sources.get(path), right, b.sources.get(path))
        else:
            unloaded += 1
    if unloaded:
        diff.note(f"Ignored: changes to {counted(unloaded, 'source')} that neither revision loaded.")


def _ran(side: Side) -> bool:
    """Of a revision that was only registered, nobody knows which files it would load."""
    return bool(side.revision.last_start)


def compare_inputs(diff: Diff, left: Side, right: Side) -> None:
    old, new = ({path: e.file for path, e in side.workspace.inputs.items() if e.file} for side in (left, right))
    for path in _differing(old, new):
        _add(diff, "inputs", path, left, old.get(path), right, new.get(path))


def compare_outputs(diff: Diff, left: Side, right: Side, *, any_order: bool) -> None:
    old, new = ({path: file for path, file in side.workspace.outputs.items() if file} for side in (left, right))
    volatile = _volatile(left, right)
    logs = {path for side in (left, right) for path, write in side.workspace.writes.items() if write.log}
    for path in _differing(old, new):
        was, now = old.get(path), new.get(path)
        if volatile(path):
            diff.note(f"{short(path)} is volatile, and wasn't compared.")
        elif path in logs or path.endswith(".log"):
            diff.note(f"{short(path)} differs, and is a log.")
        elif was and now and (excuse := _excuse(left, was, right, now, any_order)):
            diff.note(f"{short(path)} differs only in {excuse}.")
        else:
            _add(diff, "outputs", path, left, was, right, now)


def _excuse(left: Side, was: r.File, right: Side, now: r.File, any_order: bool) -> str | None:
    old, new = left.content(was), right.content(now)
    if old is None or new is None:
        return None
    if old == new:
        return "a credential"
    excuse = likeness.text_excuse(left.portable(old), right.portable(new), any_order=any_order)
    if excuse is None and formats.difference(was.path, old, new, Making()) is None:
        return "its packaging, or the time at which it was made"
    return excuse


def _printed(side: Side, task: Task) -> bytes:
    """A resumed study prints everything again, so only its last process counts."""
    entries = (entry for entry in side.entries(task, r.Printed) if entry.seq > side.revision.last_start)
    prints = [entry.record for entry in entries if isinstance(entry.record, r.Printed)]
    return "".join(each.text for each in sorted(prints, key=lambda each: lane_order(each.lane))).encode()


def compare_printed(diff: Diff, left: Side, right: Side, pairing: Pairing, *, any_order: bool) -> None:
    count, first = 0, None
    for a, b in pairing.pairs:
        old, new = _printed(left, a), _printed(right, b)
        if old == new:
            continue
        old, new = left.portable(old), right.portable(new)
        if excuse := likeness.text_excuse(old, new, any_order=any_order):
            diff.note(f"The printed text differs only in {excuse}.")
        else:
            count, first = count + 1, first or (a, old, new)
    if first:
        task, old, new = first
        where, lines = changed_lines(old, new)
        others = f", as did that of {counted(count - 1, 'more task')}" if count > 1 else ""
        text = f"the text printed by {place(task)} changed {where}{others}"
        diff.add("outputs", "printed", text, lines, path=None, count=count, task=task.name)
