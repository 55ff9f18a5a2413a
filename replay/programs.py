"""What a receipt says about the programs that the study started."""

import shlex
from collections.abc import Callable
from pathlib import Path

from ledger.files.measuring import changed
from ledger.runner.command import evaluates, shell_text
from ledger.state import records as r
from ledger.state.revision import Revision
from ledger.wire.commands import Command
from replay.execution import Execution
from replay.launch import Launch
from replay.receipt import Receipt, unchecked
from seals.findings import Finding

_LEFT_BY_A_PROGRAM = ("print_differs", "output_differs", "output_missing", "request_differs")


def list_programs(
    revision: Revision, execution: Execution, launch: Launch, findings: list[Finding], receipt: Receipt
) -> list[Finding]:
    """Returns the findings. A file that the record couldn't supply is unchecked, not different."""
    programs, command = execution.programs, [shlex.join(revision.registration.command)] if launch.program else []
    if programs is None:
        receipt.programs = {"rerun": command, "recorded": [], "outputs": []}
        return findings
    outputs = sorted(programs.outputs.intersection(launch.layout.space.outputs))
    receipt.programs = {"rerun": [*command, *programs.rerun], "recorded": list(programs.recorded), "outputs": outputs}
    why = "The ledger doesn't hold all that `{}` wrote. To run it in a replay, list it under [programs] as `rerun`."
    lacking = [unchecked(name, why.format(line[:200])) for name, line in programs.lacking.items()]
    space = launch.layout.space
    if receipt.allow_changed_sources and not space.watched and space.has_actions and programs.recorded:
        why = "It has changed, and no watch saw whether a recorded program read it. Put it back, or record again."
        others = [file for name, file in space.sources.items() if name not in space.loaded and name not in space.writes]
        lacking += [unchecked(file.path, why) for file in changed(Path.cwd(), others)]
    if programs.cut_off and (doubtful := [each for each in findings if each.code in _LEFT_BY_A_PROGRAM]):
        why = "It was killed before its output and its files were recorded, and what the study made of them differs."
        lacking += [unchecked(line, f"{why} End it with a signal other than SIGKILL.") for line in programs.cut_off]
        findings = [each for each in findings if each not in doubtful]
    return [*lacking, *(finding for finding in findings if finding.path not in programs.lacking)]


def unfollowed(revision: Revision) -> list[Finding]:
    """The commands of a model's that nothing could keep from running again. With one, the study isn't started."""
    found = [each.command for each in revision.entries.records(r.Program) if each.role == "unfollowed"]
    why = "This came out of a model's reply, and ran unrecorded."
    unwatched = revision.rules >= 2 and not revision.registration.watch
    if unwatched and any(call.asks_model for call in revision.calls.values()):
        place = evaluates(shell_text(revision.registration.command)) or ""
        if place.startswith("eval") and not Command(["sh", "-c", place]).matches(revision.protocol.programs.rerun):
            found, why = [place], "No watch saw whether this ran a command out of a model's reply."
    advice = (
        ' It would run again, so the study wasn\'t started. Run such commands with `bash -c "$cmd"`, or list them under'
        " [programs] as `rerun`, and record again with `--reuse all`."
    )
    return [unchecked(line, why + advice) for line in dict.fromkeys(found)]


def in_service(revision: Revision) -> Callable[[int | None, str], bool]:
    """A test of whether a lane of a task is a service's. A replay starts no service, so such a lane prints nothing."""
    programs = ((entry.task, entry.record) for entry in revision.entries if isinstance(entry.record, r.Program))
    services = [(task, f"{program.lane}/") for task, program in programs if program.role == "service"]
    return lambda task, lane: any(task == its and f"{lane}/".startswith(start) for its, start in services)
