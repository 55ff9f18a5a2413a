"""What can be added to a ledger between runs: decisions, a freeze, a retirement, notes and lookups."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from msgspec import structs

from ledger.credentials import Secrets
from ledger.evidence.journal import Journal
from ledger.evidence.pipeline import read_pipeline
from ledger.evidence.sealing import Sealer
from ledger.evidence.verify import unknown_revision
from ledger.evidence.writing import WritableLedger
from ledger.files.tracking import seal_after_crash
from ledger.runner import closing
from ledger.runner.lookup import Function, load_function, look_up
from ledger.state import records as r
from ledger.state import resumption
from ledger.state.entities import Call
from ledger.state.pipeline import Pipeline
from ledger.state.revision import Revision
from ledger.text import storable
from ledger.values import dumps
from seals.errors import Unusable


def _journal(writable: WritableLedger, verb: str) -> Journal:
    if writable.open_revision is None:
        raise Unusable(f"No revision is open, so there is nothing to {verb}. `ledger run` starts the next one.")
    return Journal(writable.writer, writable.open_revision)


def resolve(ledger: Path, choice: Literal["resend", "abandon"], seqs: Sequence[int]) -> tuple[Revision, list[Call]]:
    """Records the decision on the named intents, or on all that hold up a resume. Returns those decided."""
    with WritableLedger(ledger) as writable:
        journal = _journal(writable, "resolve")
        revision = journal.revision
        waiting = resumption.to_decide(revision)
        raised = [call for call in resumption.still_failing(revision) if call.action and not call.decision]
        allowed = {call.seq: call for call in (*waiting, *(raised if choice == "resend" else ()))}
        if unknown := [seq for seq in seqs if seq not in allowed]:
            listed = f"Those are: {', '.join(map(str, allowed))}." if allowed else "None is."
            raise Unusable(f"Event {unknown[0]} is no intent that is waiting for a decision. {listed}")
        chosen = [allowed[seq] for seq in dict.fromkeys(seqs)]
        chosen = chosen or [call for call in waiting if choice == "abandon" or call.action is None]
        if not chosen and waiting:
            raise Unusable(
                f"An action is run again only by its number, since it may have had its effect:"
                f" `ledger resolve --resend {waiting[0].seq}`."
            )
        if not chosen:
            raise Unusable(f"No intent of {revision.name} is waiting for a decision. Resume it with `ledger run`.")
        record_decisions(journal, writable.sealer, Path.cwd(), choice, chosen)
        return revision, chosen


def record_decisions(
    journal: Journal, sealer: Sealer, root: Path, choice: Literal["resend", "abandon"], calls: list[Call]
) -> None:
    seal_after_crash(journal, root)
    for call in calls:
        journal.record(r.Decision(choice=choice), call.task, call.seq)
    closing.seal(journal, sealer, "decision", root)


def freeze(ledger: Path, reason: str) -> tuple[Revision, Path]:
    with WritableLedger(ledger) as writable:
        journal = _journal(writable, "freeze")
        seal_after_crash(journal, Path.cwd())
        message = storable(Secrets(os.environ).scrub_text(reason))
        return journal.revision, closing.close(journal, writable.sealer, Path.cwd(), reason="user", message=message)


def retire(ledger: Path, name: str, reason: str | None) -> tuple[list[str], Path | None]:
    """Returns the revisions that are current afterwards, and the seal. There is none if it was retired already."""
    with WritableLedger(ledger) as writable:
        if name not in writable.names:
            raise unknown_revision(name, writable.names, ledger)
        if writable.open_revision is not None and writable.open_revision.name == name:
            raise Unusable(f"{name} is open. End it first, with `ledger freeze --reason TEXT`.")
        before = read_pipeline(writable.writer)
        if name in before.retired:
            return before.current, None
        after = Pipeline(before.footprints.values(), {*before.retired, name})
        record = r.Retirement(revision=name, reason=reason and storable(Secrets(os.environ).scrub_text(reason)))
        return after.current, writable.append_outside(record.kind, r.encode(record), pipeline=after)


def note(ledger: Path, text: str) -> Path:
    with WritableLedger(ledger) as writable:
        about = writable.names[-1] if writable.names else None
        return writable.append_outside("note", dumps({"text": Secrets(os.environ).scrub_text(text), "after": about}))


def lookup(ledger: Path, seq: int) -> r.Lookup:
    """Asks once what served a call, and records the answer outside its revision."""
    with WritableLedger(ledger) as writable:
        store = writable.writer
        event = store.event(seq) if 0 < seq <= store.size else None
        if event is not None and event.kind in ("return", "failure", "metadata") and event.ref:
            event = store.event(event.ref)
        if event is None or event.kind != "intent" or event.revision is None:
            raise Unusable(f"Event {seq} is no call. `ledger log --kind intent` lists them.")
        revision, intent = writable.revision(event.revision), r.read(r.Intent, event.data or b"")
        call, route = revision.calls[event.seq], revision.protocol.route(intent.url)
        if call.end is None or call.status is None:
            raise Unusable(f"Intent {call.seq} got no response, so it has no generation to look up.")
        via: str | Function = route.via if route else "ollama" if intent.format == "ollama" else "openrouter"
        if route is not None and ":" in route.via:
            via = load_function(route.via, lambda path: None)
        key = os.environ.get(intent.credential) if intent.credential else None
        if intent.credential and not key and via == "openrouter":
            raise Unusable(f"The lookup needs the key that the call used. Set {intent.credential}.")
        ending = store.event(call.end)
        record, body = look_up(
            via,
            intent,
            r.decode(ending.kind, ending.data or b""),  # type: ignore[arg-type]
            ending.payload,
            {"authorization": f"Bearer {key}"} if key else {},
            Secrets(os.environ),
        )
        found = r.Lookup(**structs.asdict(record))
        writable.append_outside("lookup", r.encode(found, body), call.seq)
        return found
