"""Turning what an execution did into a receipt's findings, notes and counts."""

import re

from ledger.chain.store import Store
from ledger.state import records as r
from ledger.state.revision import Revision
from replay import causes
from replay.downloads import not_fetched, unrepeated
from replay.execution import Execution, recorded_exit
from replay.guard.start import SOCKET
from replay.launch import Launch
from replay.outputs import Outputs
from replay.outside import needed_from_outside
from replay.printed import compare_printed
from replay.programs import list_programs
from replay.receipt import STDOUT, Receipt, unchecked
from replay.world import paths
from seals.findings import Finding
from seals.paths import matcher


def judge(store: Store, revision: Revision, execution: Execution, launch: Launch, receipt: Receipt) -> None:
    changes = launch.world.changes()
    findings = [*_read_unsealed(launch), *execution.findings, *_trespasses(revision, execution, launch, receipt)]
    if execution.derailed and _denied_by_kernel(launch):  # which is then why the study failed, and left steps out
        findings = [each for each in findings if each.code != "study_failed" and not each.code.endswith("_missing")]
    receipt.guard["redirected"] = [
        name for name in changes if not paths.under(name, launch.layout.project) and "/__pycache__/" not in name
    ]
    if not execution.derailed and (revision.close is not None or recorded_exit(revision) is not None):
        findings += _compare(store, revision, execution, launch, changes, receipt)
    _count(revision, execution, receipt)
    findings = list_programs(revision, execution, launch, findings, receipt)
    receipt.outside = [*needed_from_outside(launch.layout), *execution.downloads]
    receipt.notes += execution.remarks("warning")
    imported = " ".join(execution.remarks("imported")).split()
    suspects = [*execution.remarks("cause"), *causes.in_world(launch, findings)]
    receipt.findings += causes.explain(findings, suspects, imported, revision)
    receipt.findings += execution.miscounted
    receipt.accounting = not execution.miscounted


def _read_unsealed(launch: Launch) -> list[Finding]:
    message = (
        "The study reads this file, which has changed since it was recorded. No watch saw it read then, so there is no"
        " sealed copy. Put it back, or pass --allow-changed-sources to test today's."
    )
    return [Finding("input_changed", message, path=path) for path in launch.layout.emptied_and_read()]


def _trespasses(revision: Revision, execution: Execution, launch: Launch, receipt: Receipt) -> list[Finding]:
    connections = [(task, each) for task, each in execution.seen if isinstance(each, r.Uncaptured)]
    denied = execution.remarks("denied")
    receipt.guard = {
        "mechanisms": launch.mechanisms,
        "denied": [*(each.address for _, each in connections), *(each.removeprefix(SOCKET) for each in denied)],
    }
    findings = [
        Finding(
            "outgoing_connection",
            f"The study tried to reach {each.address}{f' from {each.where}' if each.where else ''}, which was"
            " denied. Put that code in a @ledger.action, and record again.",
            task=revision.tasks[task].name,
        )
        for task, each in connections
    ]
    for path in denied:
        if path.startswith(SOCKET):
            why = "The study was denied this Unix socket. Put that code in a @ledger.action, and record again."
            findings.append(unchecked(path.removeprefix(SOCKET), why))
        else:
            why = "The study was denied a write to this real file. Write inside the project, and record again."
            findings.append(Finding("write_denied", why, path=path))
    if not denied:
        findings += _denied_by_kernel(launch)
    if not connections and (uncaptured := launch.layout.space.uncaptured):
        message = (
            f"The run made a connection to {uncaptured[0].address} that wasn't recorded, and that a replay can't"
            " check. Put that code in a @ledger.action, and record again."
        )
        findings.append(Finding("uncaptured", message, inconclusive=True))
    return findings


def _denied_by_kernel(launch: Launch) -> list[Finding]:
    """With no mounts, Landlock denies a program's write to a real file, and only that program's complaint shows it."""
    if not launch.world.prefix or "landlock" not in launch.mechanisms:
        return []
    launch.errors.seek(0)
    complaints = (
        line for line in launch.errors if re.search(rb"(?i)(create|write|touch|line \d+:).*Permission denied", line)
    )
    if (line := next(complaints, None)) is None:
        return []
    why = "A program was denied a write, since this system allows no mounts. Replay on Linux with user namespaces."
    return [unchecked(launch.as_recorded(line).decode(errors="replace").strip()[:200], why)]


def _compare(
    store: Store, revision: Revision, execution: Execution, launch: Launch, changes: list[str], receipt: Receipt
) -> list[Finding]:
    volatile = matcher([*revision.protocol.volatile, *receipt.volatile])
    outputs = Outputs(store, revision, launch, changes)
    findings = outputs.compare(volatile)
    receipt.outputs_compared = outputs.compared
    excused = outputs.excused
    if volatile(STDOUT):
        excused.append(STDOUT)
    else:
        printed = [(task, record) for task, record in execution.seen if isinstance(record, r.Printed)]
        findings += compare_printed(revision, printed, outputs.writers)
    for url, seq in unrepeated(store, revision, execution.skipped_gets).items():
        if volatile(url):
            excused.append(url)
        else:
            findings.append(not_fetched(url, seq))
    receipt.notes += [f"{name} is volatile, and wasn't compared." for name in excused]
    return findings


def _count(revision: Revision, execution: Execution, receipt: Receipt) -> None:
    counts = execution.counts
    receipt.reconstructed_llm_requests = counts["requests"]
    receipt.reconstructed_other_requests = counts["safe_requests"]
    receipt.accepted_replays_inert = counts["actions"]
    receipt.rejections_recomputed = counts["rejections"]
    receipt.recalls_recomputed = counts["recalls"]
    receipt.facts_exact, receipt.facts_within_tolerance = counts["facts_exact"], counts["facts_within"]
    receipt.scientific_facts_recomputed = counts["facts_exact"] + counts["facts_within"]
    receipt.scores_recomputed = counts["scores_exact"]
    receipt.restarts = counts["restarts"]
    receipt.scheduled_rows = sum(task.scheduled for task in revision.tasks.values())
    stated = (entry.record for entry in revision.entries if isinstance(entry.record, r.Fact | r.Score))
    if skipped := sum(record.within is not None for record in stated):
        receipt.notes.append(f"Facts and scores stated inside an action's body weren't recomputed: {skipped}.")
