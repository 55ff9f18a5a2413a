"""Turning what an execution did into a receipt's findings, notes and counts."""

from ledger.chain.store import Store
from ledger.state import records as r
from ledger.state.revision import Revision
from ledger.state.workspace import Workspace
from ledger.wire import messages as wire
from replay import causes
from replay.execution import Execution
from replay.outputs import Comparison
from replay.receipt import Receipt
from replay.scratch import Scratch
from seals.findings import Finding
from seals.paths import matcher


def judge(store: Store, revision: Revision, execution: Execution, scratch: Scratch, receipt: Receipt) -> None:
    history = execution.session.history
    failures = _failures(revision, execution)
    findings = [*history.findings, *failures, *_trespasses(revision, execution, receipt)]
    if _ran_through(revision) and execution.code == 0 and not history.has_diverged(revision.root):
        findings += _compare(store, revision, execution, scratch, receipt)
    elif not findings:
        receipt.notes.append("The recorded script didn't run to its end, so no output or printed text was compared.")
    _count(revision, execution, receipt)
    receipt.notes += [*history.notes, *execution.remarks("warning")]
    imported = " ".join(execution.remarks("imported")).split()
    receipt.findings += causes.explain(findings, execution.remarks("cause"), imported, revision)
    receipt.findings += execution.miscounted
    receipt.accounting = not execution.miscounted


def _ran_through(revision: Revision) -> bool:
    return revision.close is not None and revision.close.exit_code == 0


def _failures(revision: Revision, execution: Execution) -> list[Finding]:
    """How the study ended. If that explains nothing, the history says what was never asked for."""
    history, stopping, code = execution.session.history, execution.session.desk.stopping, execution.code
    if not execution.remarks("guard"):
        return [Finding("study_failed", f"The tap never started in the study.\n{execution.last_words}")]
    if stopping is not None and stopping.reason == "error":
        return [Finding("study_failed", stopping.message)]
    if stopping is not None and stopping.reason == "diverged":
        return []
    if code != 0 and (_ran_through(revision) or (history.playback.steps_left > 0 and stopping is None)):
        tail = "\n".join(execution.last_words.strip().splitlines()[-6:])
        how = "hung where the record ends" if code is None else f"exited with code {code}"
        return [Finding("study_failed", f"The study {how}, unlike the recorded run.\n{tail}")]
    history.finish()
    return []


def _trespasses(revision: Revision, execution: Execution, receipt: Receipt) -> list[Finding]:
    connections = [(task, each) for task, each in execution.session.seen if isinstance(each, r.Uncaptured)]
    writes = execution.remarks("denied")
    receipt.guard = {
        "mechanisms": " ".join(execution.remarks("guard")).split(),
        "denied": [*(each.address for _, each in connections), *writes],
        "redirected": execution.remarks("redirected"),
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
    message = "The study tried to write outside the project, which was denied. Write inside it, and record again."
    findings += [Finding("write_denied", message, path=path) for path in writes]
    if not connections and (uncaptured := Workspace(revision).uncaptured):
        message = (
            f"The run made a connection to {uncaptured[0].address} that wasn't recorded, and that a replay can't"
            " check. Put that code in a @ledger.action, and record again."
        )
        findings.append(Finding("uncaptured", message, inconclusive=True))
    return findings


def _compare(
    store: Store, revision: Revision, execution: Execution, scratch: Scratch, receipt: Receipt
) -> list[Finding]:
    seen = execution.session.seen
    comparison = Comparison(store, revision, scratch)
    written = {record.path for _, record in seen if isinstance(record, wire.Touch)}
    volatile = matcher([*revision.protocol.volatile, *receipt.volatile])
    comparison.files(written, volatile)
    comparison.unseen(scratch.changed_besides(written), volatile)
    comparison.printed([(task, record) for task, record in seen if isinstance(record, r.Printed)])
    receipt.outputs_compared = comparison.compared
    receipt.notes += comparison.notes
    return comparison.findings


def _count(revision: Revision, execution: Execution, receipt: Receipt) -> None:
    counts = execution.session.history.counts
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
