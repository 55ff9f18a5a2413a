"""What `ledger run` says when it ends."""

from pathlib import Path

from ledger.cli.options import counted, say
from ledger.cli.progress import usage
from ledger.runner import run as runner
from ledger.runner.refilling import can_refill, stuck_on
from ledger.state import resumption
from ledger.state.accounting import PICO, dollars
from ledger.state.admission import WITHDRAWN, out_of_retries
from ledger.state.completeness import cell_counts, missing_cells, shortfall
from ledger.state.entities import Call
from ledger.state.pipeline import made_by_hand, recorded_origins
from ledger.state.records import Refusal, Step
from ledger.state.revision import Revision
from ledger.state.workspace import Workspace
from seals.findings import HOLDS, INCONCLUSIVE

MAX_LISTED = 10


def conclude(outcome: runner.Outcome, where: str, study: str) -> int:
    """Says what happened, what may have been billed, and what to type next."""
    revision, stopping = outcome.revision, outcome.stopping
    name, resume = revision.name, f"`ledger run{where} {study}`"
    reuse = f"`ledger run{where} --reuse {name} {study}`"
    if stopping is not None and stopping.reason == "registered":
        say(f"{name} is registered. {f'Publish {outcome.seal}, then run' if outcome.seal else 'Run'} {resume}.")
        return HOLDS
    for each in Workspace.of(revision).uncaptured[:MAX_LISTED]:
        who = f" from {each.where}" if each.where else f" by {each.program}" if each.program else ""
        advice = "Put that code in a @ledger.action."
        if each.program and not each.program.startswith("python"):
            advice = "To record a program's model calls, set its base URL, such as OPENAI_BASE_URL, before the run."
        say(f"Uncaptured: a connection to {each.address}{who} wasn't recorded, so a replay will fail there. {advice}")
    for origin in [each for each in recorded_origins(revision).values() if each.edited][:MAX_LISTED]:
        advice = " A replay lists it as unchecked, unless `sources` in ledger.toml names it as made by hand."
        say(
            f"{name} read {origin.path}, which was edited since {origin.revision} wrote it."
            f"{'' if made_by_hand(revision, origin.path) else advice}"
        )
    if unanswered := revision.jobs.unanswered():
        say(f"{counted(unanswered, 'request')} in a batch got no answer. Check that the study scores none as wrong.")
    if (savings := outcome.savings) and savings.calls:
        cost = f", and {dollars(savings.usd)}" if savings.usd > 0 else ""
        saved = f"{counted(savings.calls, 'call')}{cost}"
        say(f'`--reuse all` would have saved {saved}. `reuse = "all"` in ledger.toml makes that a habit.')
    if revision.status == "completed":
        return _completed(revision, outcome.seal, resume if can_refill(revision) else reuse)
    if revision.status == "frozen":
        say(f"{name} is frozen and not estimable. {revision.freezing.message if revision.freezing else ''}")
        say(_summary(revision))
        if revision.freezing and revision.freezing.reason == "budget" and (held := revision.totals.held_picodollars):
            say(
                f"{dollars(held / PICO)} is only reserved, for calls whose cost is unknown. [prices] or"
                " cost_usd_per_call in ledger.toml sets how much a call reserves."
            )
        kept = revision.reuses or any(call.ok and call.reserved for call in revision.calls.values())
        then = f"{reuse} then keeps the admitted replies" if kept else f"{resume} then starts a new revision"
        say(f"`ledger show{where}` has the counts. Mend the cause; {then}.{_paid_again(revision)}")
        return INCONCLUSIVE

    code = stopping.exit_code if stopping else outcome.exit_code or INCONCLUSIVE
    if outcome.findings:
        finding = outcome.findings[0]
        task = f" in the task {finding.task}" if finding.task else ""
        say(f"{name} can't resume: the study left its record{task}. {finding.message}")
        say(f"Make it ask for the same again, or keep the replies that still fit with {reuse}.")
        return code
    if stopping is not None:
        say(f"{name} is stopped, and stays open. {stopping.message}")
    else:
        how = f"was ended by signal {-code}" if code < 0 else f"exited with code {code}"
        say(f"The study {how}, so {name} stays open.")
    say(_summary(revision))
    if waiting := resumption.to_decide(revision):
        _list_ambiguous(revision, waiting)
        say(
            f"Decide with `ledger resolve{where} --resend` or `ledger resolve{where} --abandon`,"
            f" then resume with {resume}."
        )
        if any(call.action is None for call in waiting):
            say(f"Or decide for these requests and any later ones: `ledger run{where} --on-ambiguous resend {study}`.")
    elif revision.calls or revision.reuses:
        _say_what_a_resume_meets(revision, where, reuse)
        say(f"Resume with {resume}. If you change the study first, use {reuse}.")
    else:
        say(f"Mend the cause, and run {resume} again.")
    return code if code > 0 else 128 - code


def _say_what_a_resume_meets(revision: Revision, where: str, reuse: str) -> None:
    """Of the calls that the study was stuck on, those that a resume pays for again, or doesn't try again."""
    last = next((each.record for each in reversed(revision.entries) if isinstance(each.record, Step)), None)
    if isinstance(last, Refusal) and last.reason == WITHDRAWN.reason:
        say(f"{last.message} A resume meets the same. {reuse} sends it.")
    if (stuck := stuck_on(revision)) and not can_refill(revision):
        say(
            f"The provider turned down {counted(len(stuck), 'request')}, and a resume meets the same."
            f" {reuse} asks again, and pays too for any request that has changed.{_paid_again(revision)}"
        )
    retried = set(resumption.next_start(revision).superseded)
    for call in resumption.still_failing(revision)[:MAX_LISTED]:
        if call.seq in retried:
            if call.state == "late":
                say(f"A resume sends intent {call.seq} again, and pays for it again.")
        elif call.decision == "abandon":
            say(f"Intent {call.seq} was abandoned, so a resume gets the same error. Have the study catch it.")
        elif call.action is not None and call.decision is None:
            say(
                f"The action {call.action} raised, and a resume raises that again. To run its body again, first"
                f" type `ledger resolve{where} --resend {call.seq}`."
            )
        elif out_of_retries(call, revision.protocol):
            say(f"max_retries allows no more tries of intent {call.seq}, so a resume meets the same. {reuse} sends it.")


def _paid_again(revision: Revision) -> str:
    calls = [call for task in revision.tasks.values() for call in task.unanswered() if call.doubtful and call.reserved]
    abandoned = sum(call.decision == "abandon" for call in calls)
    if doubtful := len(calls) - abandoned:
        return f" That repeats {counted(doubtful, 'ambiguous request')}, which may be billed twice."
    refusals = (each.record for each in revision.entries if isinstance(each.record, Refusal))
    return " What you abandoned stays unsent." * bool(abandoned or any("abandoned" in each.reason for each in refusals))


def _completed(revision: Revision, seal: Path | None, reuse: str) -> int:
    say(f"{revision.name} completed. {_summary(revision)} Seal: {seal}")
    match shortfall(revision):
        case None:
            return HOLDS
        case "nothing recorded":
            say("Nothing was recorded: no HTTP request, action or result. Put other clients in a @ledger.action.")
        case "every cell failed":
            say(f"Every cell failed, so it has no result. Mend the study; {reuse} keeps the replies.")
        case lack:
            missing = counted(missing_cells(revision), "cell")
            what = f"{missing} missing" if lack == "missing cells" else "a model request that went unanswered"
            say(f"It is incomplete, with {what}. {reuse} asks only for what is lacking.{_paid_again(revision)}")
    return INCONCLUSIVE


def _summary(revision: Revision) -> str:
    totals, cells = revision.totals, cell_counts(revision)
    text = usage(revision, bool(Workspace.of(revision).uncaptured))
    if totals.reused:
        text += f" ({totals.reused:,} of the calls reused, at no cost)"
    if totals.redrawn:
        text += f", {totals.redrawn:,} answered otherwise in an earlier revision"
    if totals.actions:
        text += f", {counted(totals.actions, 'action')}"
    if cells:
        text += f"; cells: {', '.join(f'{number:,} {status}' for status, number in cells.items())}"
    doubts = {"ambiguous": totals.ambiguous, "quarantined": totals.quarantined, "late": totals.late}
    if billed := " and ".join(f"{number:,} {state}" for state, number in doubts.items() if number):
        text += f". Undelivered, and possibly billed: {billed}"
    return f"{text}."


def _list_ambiguous(revision: Revision, calls: list[Call]) -> None:
    say("These are ambiguous: each may have been carried out and billed, and has no whole return.")
    for call in calls[:MAX_LISTED]:
        what = f"the action {call.action}" if call.action else f"a request for {call.model or 'an unknown model'}"
        task = revision.tasks[call.task].name
        say(f"  intent {call.seq}: {what}{f' in the task {task}' if task else ''}")
    if len(calls) > MAX_LISTED:
        say(f"  and {len(calls) - MAX_LISTED:,} more")
