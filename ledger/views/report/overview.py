"""What the page says of the ledger as a whole, and of one revision at a glance."""

import shlex
from collections import Counter

from msgspec import structs

from ledger.chain.event import now
from ledger.evidence.pipeline import current_revisions
from ledger.evidence.reading import Reader
from ledger.files.tracking import changed
from ledger.state import records as r
from ledger.state.revision import UNCHECKED_IF_PUBLIC
from ledger.views import tally
from ledger.views.export.folder import SIMULATED_MODELS
from ledger.views.report.wording import Data, figure, summed_use, used
from ledger.views.revision import RevisionView

_DEFAULT_LEDGER = "study.ledger"


def ledger_overview(reader: Reader, trust: frozenset[str]) -> Data:
    """Of a broken ledger it holds only the findings."""
    verdict = reader.check()
    found = {
        "name": reader.path.name,
        "checked": now(),
        "verdict": "broken" if verdict.broken else "unproven" if verdict.findings else "holds",
        "findings": [{"code": each.code, "message": each.message, "path": each.path} for each in verdict.findings],
        "revisions": [],
    }
    if verdict.broken:
        return found
    withheld = "SELECT kind, count(*) FROM events WHERE body IS NULL GROUP BY kind ORDER BY min(seq)"
    return found | {
        **{name: getattr(verdict, name) for name in ("events", "sealed_events", "head")},
        "signers": [[signer, signer in trust] for signer in dict.fromkeys(seal.signer for seal in verdict.seals)],
        "stamps": [structs.asdict(stamp) for stamp in verdict.stamps],
        "seals": [
            {"name": each.predicate.file_name, "events": each.predicate.size, "time": each.predicate.time}
            | {"digest": each.digest}
            for each in verdict.seals
        ],
        "withheld": reader.store.connection.execute(withheld).fetchall() if verdict.withheld else [],
        "unchecked": UNCHECKED_IF_PUBLIC if verdict.withheld else [],
        "revisions": _revisions(reader),
    }


def _revisions(reader: Reader) -> list[Data]:
    """Read from each revision's first and last events, so that none has to be folded."""
    found: dict[str | None, Data] = {}
    current, uncaptured = current_revisions(reader), tally.with_uncaptured(reader.store)
    for header in reader.store.landmarks("registration", "start", "stop", "close"):
        event = reader.store.event(header.seq)
        record = None if event.data is None else r.decode(event.kind, event.data)
        if event.kind == "registration":
            found[event.revision] = {
                "name": event.revision,
                "status": reader.check().statuses[event.revision or ""],
                "current": event.revision in current,
                "retired": event.revision in reader.check().retired,
                "time": event.time,
                "command": shlex.join(record.command) if isinstance(record, r.Registration) else None,
            }
        elif isinstance(record, r.Stop | r.Close):
            use = used(record.totals, event.revision in uncaptured)
            reason = getattr(record, "message", None) or record.reason
            found[event.revision] |= {"reason": reason, "requests": record.totals.intents, "used": use}
        else:  # it was resumed, so the figures of its last stop are out of date
            found[event.revision] |= {"reason": None, "requests": None, "used": None}
    return list(found.values())


def revision_overview(view: RevisionView, figures: Data, groupings: list[list[str]]) -> Data:
    """`figures` are its summary."""
    state = view.state
    limitations = view.protocol.limitations or []
    models = sorted(state.models | {fetch.model for fetch in state.jobs.fetches.values() if fetch.model})
    return {
        **{key: each for key, each in figures.items() if key not in ("scores", "quarantined", "inputs")},
        "edited_inputs": [each for each in figures["inputs"] if each["edited"]],
        "used": summed_use(figures),
        "why": _why_stopped(view),
        "groupings": groupings,
        "models": models,
        "labels": tally.label_names(state),
        "simulated": _simulated(view, models),
        "registered": state.first_time,
        "hypothesis": view.protocol.hypothesis,
        "methods": view.protocol.methods,
        "limitations": [limitations] if isinstance(limitations, str) else limitations,
        "stop_rules": [rule for rule in structs.asdict(view.protocol.stop).items() if rule[1] is not None],
        "attest": [
            {"via": each.via, "host": each.host, "poll": each.poll, "models": list(each.models.items())}
            for each in view.protocol.attest
        ],
        "budget": {name: figure(ceiling) for name, ceiling in figures["budget"].items()},
        **({} if view.public else _private(view)),
    }


def _simulated(view: RevisionView, models: list[str]) -> bool:
    manifest = view.reader.check().manifest
    if manifest and view.name in manifest.simulated:  # a public copy names no model
        return True
    named = [*models, *(model for route in view.protocol.attest for model in route.models)]
    named += {str(labels["model"]) for labels in view.state.archive.labels if "model" in labels}
    return any(model.startswith(SIMULATED_MODELS) for model in named)


def _why_stopped(view: RevisionView) -> list[str]:
    """The rule that froze a revision, and how many calls were quarantined for each reason."""
    state = view.state
    if view.estimable:
        return []
    endings = view.reader.store.of_revision(view.name, "kind = 'terminal'")
    records = (r.read(r.Terminal, event.data or b"") for event in endings) if state.totals.quarantined else ()
    reasons = Counter(record.reason for record in records if record.status == "quarantined" and record.reason)
    found = [f"{count:,} quarantined: {reason}." for reason, count in reasons.items()]
    if state.freezing and not (found and state.freezing.reason == "attestation"):
        found.insert(0, state.freezing.message)
    if (end := state.close or state.stop) and end.exit_code and not found:
        found.append(f"The study exited with code {end.exit_code}.")
    return found


def _private(view: RevisionView) -> Data:
    """What a public copy withholds."""
    registration, space = view.state.registration, view.workspace
    return {
        "command": shlex.join(registration.command),
        "replay": None if view.status == "open" else _replay_command(view),
        "environment": {name: getattr(registration, name) for name in ("python", "platform", "git_commit")}
        | {"reuse": ", ".join(each.spelled for each in registration.offered()) or None}
        | {"watched": space.watched, "seed": str(registration.seed), "packages": list(registration.packages.items())},
        "uncaptured": sorted({f"{each.address} ({each.program})".removesuffix(" ()") for each in space.uncaptured}),
    }


def _replay_command(view: RevisionView) -> str:
    """It asks for the sealed sources unless the project is still as this revision left it."""
    reader, words = view.reader, ["replay", "--provider-disabled"]
    if view.name not in current_revisions(reader) or changed(
        reader.path.parent, view.workspace.sealed_files().values()
    ):
        words.append("--sealed-sources")
    if reader.check().manifest:  # an export, whose reader isn't its author
        words += ["--key", "author.pem"]
    if reader.path.name != _DEFAULT_LEDGER:
        words += ["--ledger", reader.path.name]
    return shlex.join([*words, view.name])
