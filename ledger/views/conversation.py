"""One call, with the context as it stood before its dispatch."""

from typing import Any

from msgspec import structs, to_builtins

from ledger.evidence.reading import Reader
from ledger.state import attestation
from ledger.state import records as r
from ledger.state.revision import Revision
from ledger.values import plain, to_tree
from ledger.views import tally
from ledger.views.log import readable
from ledger.views.revision import RevisionView
from ledger.views.tasks import ActionView, RequestView
from seals.errors import Unusable

_OF_AN_ITEM = ("name", "model", "answered", "messages", "reply", "input_tokens", "output_tokens", "cost_usd")


def locate(reader: Reader, seq: int, name: str | None = None) -> tuple[RevisionView, int]:
    """The revision and the intent of a call, from the seq of any of its events."""
    event = next(reader.store.select("seq = ?", seq, bodies=False), None) if 0 < seq <= reader.store.size else None
    if event is not None and event.kind != "intent" and event.ref is not None:
        event = next(reader.store.select("seq = ?", event.ref, bodies=False), None)
    if event is None or event.kind != "intent" or event.revision is None:
        reader.verdict()
        raise Unusable(f"Event {seq} is no call. `ledger log --kind intent` lists them.")
    view = RevisionView(reader, event.revision)
    if view.public:
        raise Unusable(f"{reader.path} is a public copy, which holds no calls. Use the original.")
    if name not in (None, view.name):
        raise Unusable(f"Call {event.seq} belongs to {view.name}, not to {name}. Leave the revision out.")
    return view, event.seq


def conversation(view: RevisionView, seq: int) -> dict[str, Any]:
    call = view.state.calls[seq]
    task = view.state.tasks[call.task]
    found = {
        "seq": seq,
        "revision": view.name,
        "task": call.task,
        "labels": plain(task.label_trees()),
        "time": call.time,
        "state": call.state,
        "before": _before(view, seq),
    }
    return found | (_action(ActionView(view, call)) if call.action else _request(view, RequestView(view, call)))


def _shown(value: Any) -> Any:
    return plain(to_tree(value))


def _action(action: ActionView) -> dict[str, Any]:
    return {
        "seq": action.seq,
        "action": action.name,
        "args": _shown(action.args),
        "accepted": action.accepted,
        "result": _shown(action.result),
        "error": action.error,
    }


def _before(view: RevisionView, seq: int) -> dict[str, Any]:
    """What had happened before a call was sent: the steps of the tasks around it, and the revision's totals."""
    state = view.state
    around = [view.task(task.id) for task in state.tasks[state.calls[seq].task].lineage()]
    recalls = sorted((each for task in around for each in task.recalls if each.seq < seq), key=lambda each: each.seq)
    actions = sorted((each for task in around for each in task.actions if each.seq < seq), key=lambda each: each.seq)
    prefix = Revision(view.name, detailed=False)
    for event in view.reader.store.select("seq >= ? AND seq < ? AND revision = ?", state.first_seq, seq, view.name):
        prefix.apply(event)

    def as_it_stood(action: ActionView) -> dict[str, Any]:
        running = action.seq in prefix.pending
        return _action(action) | ({"accepted": None, "result": None, "error": None} if running else {})

    return {
        "recalls": [
            {
                "seq": recall.seq,
                "action": recall.name,
                "labels": plain(recall.label_trees),
                "results": [_action(ActionView(view, state.calls[each])) for each in recall.results],
            }
            for recall in recalls
        ],
        "actions": [as_it_stood(action) for action in actions],
        "requests": [call.seq for call in around[0].state.calls if call.action is None and call.seq < seq],
        "accounting": tally.amounts(prefix.totals),
        "unknown_usage": prefix.totals.unknown_usage,
        "lower_bounds": tally.lower_bounds(prefix.totals),
        "budget": tally.ceilings(state),
    }


def _request(view: RevisionView, request: RequestView) -> dict[str, Any]:
    call, reader = request.call, view.reader
    later = list(reader.store.select("seq > ? AND ref = ? AND kind IN ('return', 'lookup')", call.seq, call.seq))
    returned = next((reader.visible(event) for event in later if event.kind == "return"), None)
    verdict = None if call.attested is None else attestation.verdict(call, view.protocol.attest[call.attested])
    lookups = [r.read(r.Lookup, event.data or b"") for event in later if event.kind == "lookup"]
    ending = returned or (reader.event(call.end) if call.end else None)  # a late return follows a failure
    messages, reply = request.messages, request.reply
    return {
        **{name: getattr(request, name) for name in ("method", "url", "model", "status", "retry_of", "reused")},
        **{name: getattr(request, name) for name in ("input_tokens", "output_tokens", "seconds", "cost_usd")},
        **{name: getattr(request, name) for name in ("standalone_usd", "lower_bound", "rates")},
        "items": [{name: to_builtins(getattr(item, name)) for name in _OF_AN_ITEM} for item in request.items],
        "served_by": r.read(r.Return, returned.data).model if returned and returned.data else None,
        "reserved": call.reserved and structs.asdict(call.reserved),
        "request": _payload(readable(reader.event(call.seq))),
        "messages": to_builtins(messages),
        "hidden": request.hidden,
        "response": _payload(readable(ending)) if ending and ending.data else None,
        "reply": to_builtins(reply),
        "error": request.error,
        "quarantine": verdict[1] if verdict else None,
        "metadata": [structs.asdict(record) for record in request.metadata],
        "lookups": [structs.asdict(record) for record in lookups],
    }


def _payload(body: dict[str, Any]) -> Any:
    return {"base64": body["payload_base64"]} if "payload_base64" in body else body.get("payload")
