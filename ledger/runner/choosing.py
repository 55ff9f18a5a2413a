"""Whether a run resumes the open revision or begins another. It never pays again for that one's replies unasked."""

from typing import Literal

from ledger.evidence.writing import WritableLedger
from ledger.files.measuring import changed
from ledger.files.project import Project
from ledger.runner.reusing import spelled
from ledger.runner.start import Options
from ledger.state import records as r
from ledger.state.revision import Revision
from ledger.state.workspace import Workspace
from seals.errors import Unusable

Choice = Literal["resume", "take over", "supersede", "begin", "announce"]
"""To take over is to supersede the open revision and reuse it. To announce is only to say how the last run ended."""


def choose(
    writable: WritableLedger, project: Project, command: list[str], options: Options, named: list[r.Offered]
) -> Choice:
    """`command` is as it is registered. `named` is what to reuse, by the options or by the project's habit."""
    if (revision := writable.open_revision) is None:
        ended = None if options.new else _unannounced(writable)
        if ended is not None and _asks_the_same(ended, options, named) and not changes_since(ended, project, command):
            return "announce"
        return "begin"
    changes = changes_since(revision, project, command)
    if not changes and not options.new and _asks_the_same(revision, options, named):
        return "resume"
    name, registered = revision.name, " and ".join(spelled(revision.reuses))
    if any(each.path is None and each.revisions in ([], [name]) for each in named):
        return "take over"
    paid = any(call.reserved for call in revision.calls.values())
    if named and paid and (not options.reuse or spelled(named) == spelled(revision.reuses)):
        raise Unusable(
            f"{name} is open and has sent requests of its own, which reusing only {' and '.join(spelled(named))} would"
            f" pay for again. `--reuse {name}` keeps its replies as well as all that it could reuse. To drop them,"
            " `ledger freeze` it first."
        )
    if (revision.calls or registered) and not options.new and not named:
        raise Unusable(
            f"{name} is open and holds {len(revision.calls)} intents"
            f"{f' and the use of the returns of {registered}' if registered else ''}, and since then"
            f" {'; '.join(changes[:5])}. Undo that to resume it, or choose: `--reuse {name}`"
            " starts a new revision that answers identical requests from its returns, and `--new`"
            " starts one that pays for everything again."
        )
    return "supersede"


def _asks_the_same(revision: Revision, options: Options, named: list[r.Offered]) -> bool:
    return not options.reuse or spelled(named) == spelled(revision.reuses)


def _unannounced(writable: WritableLedger) -> Revision | None:
    """The last revision, if its run died between its last commit and its seal's file. Its user saw a crash."""
    seals = writable.verdict.seals
    if len(seals) < 2 or writable.verdict.sealed_events != seals[-2].seq or seals[-1].predicate.purpose != "evidence":
        return None
    revision = writable.revision(writable.names[-1])
    return revision if revision.status == "completed" or revision.freezing is not None else None


def changes_since(revision: Revision, project: Project, command: list[str]) -> list[str]:
    registered, workspace = revision.registration, Workspace(revision)
    sources = workspace.binding_sources() if revision.last_start else workspace.sources
    files = [*sources.values(), *workspace.binding_inputs().values()]
    changes = [f"{file.path} changed" for file in changed(project.root, files)]
    made = {*workspace.sources, *workspace.writes, *workspace.inputs}
    changes += [
        f"{name} was added"
        for name in project.sources
        if name not in made and not (revision.last_start and name.endswith(".py"))
    ]
    if registered.command != command:
        changes.append(f"the command changed from `{' '.join(registered.command)}`")
    return changes
