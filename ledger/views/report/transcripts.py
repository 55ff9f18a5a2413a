"""Calls as conversations, as many as a browser opens with ease."""

import json

from msgspec import Struct

from ledger.providers.messages import Message
from ledger.state.entities import Call, Entry
from ledger.state.records import Rejection
from ledger.values import plain, to_tree
from ledger.views.report.selection import at_most
from ledger.views.report.timeline import state_of
from ledger.views.report.wording import text
from ledger.views.revision import RevisionView
from ledger.views.tasks import ActionView, RequestView

MAX_TRANSCRIPTS = 1000
MAX_CHARS = 6_000_000
MAX_TURNS = 40


class Transcript(Struct):
    """`repeated` messages are left out, because the call `follows` in the same task shows them."""

    seq: int
    task: int | None
    title: str
    state: str
    asked: list[Message]
    answered: list[Message]
    request: RequestView | None = None
    hidden: bool = False
    repeated: int = 0
    follows: int | None = None


def transcripts(view: RevisionView) -> tuple[list[Transcript], int]:
    """Those that fit, and the number of all. A rejected action counts as a call here."""
    rejections = [entry for entry in view.state.entries if isinstance(entry.record, Rejection)]
    sources: list[Call | Entry] = [*view.state.calls.values(), *rejections]
    sources.sort(key=lambda source: source.seq)
    chosen = at_most(MAX_TRANSCRIPTS, sources, _troubled)
    found, room = [], MAX_CHARS
    latest: dict[int | None, tuple[int, set[int]]] = {}
    for source in sorted(chosen, key=lambda source: not _troubled(source)):
        if isinstance(source, Call) and source.action is None:
            each = _request(RequestView(view, source))
            _drop_repeats(each, latest)
        else:
            each = _action(ActionView(view, source), source.task)
        each.asked, each.answered = _shortened(each.asked), _shortened(each.answered)
        room -= sum(len(message.text) for message in (*each.asked, *each.answered))
        if room < 0:
            break
        found.append(each)
    return sorted(found, key=lambda each: each.seq), len(sources)


def _troubled(source: Call | Entry) -> bool:
    return isinstance(source, Call) and state_of(source) != "returned"


def _request(request: RequestView) -> Transcript:
    call = request.call
    hidden = request.hidden or call.state in ("quarantined", "held")  # a page travels, so also after --unblind
    asked = request.messages or _raw("request", request.body)
    answered = [] if hidden else request.reply or _raw("response", request.reply_body)
    if not hidden and (error := request.error):
        answered.append(Message("error", error))
    title = request.model or f"{request.method} {request.url}"
    return Transcript(call.seq, call.task, title, state_of(call), asked, answered, request, hidden)


def _raw(role: str, body: bytes | None) -> list[Message]:
    return [Message(role, body.decode(errors="backslashreplace"))] if body else []


def _action(action: ActionView, task: int | None) -> Transcript:
    def message(role: str, value: object) -> Message:
        return Message(role, json.dumps(plain(to_tree(value)), ensure_ascii=False))

    answered = [message("result", action.result)] if action.accepted else []
    if error := action.error:
        answered.append(Message("error", error))
    state = state_of(action.call) if action.call else action.state
    return Transcript(action.seq, task, f"action {action.name}", state, [message("arguments", action.args)], answered)


def _drop_repeats(each: Transcript, latest: dict[int | None, tuple[int, set[int]]]) -> None:
    """Leaves out the opening messages that the task's last call had too, but never the last message."""
    marks = [hash((message.role, message.text)) for message in (*each.asked, *each.answered)]
    each.follows, known = latest.get(each.task, (None, set[int]()))
    latest[each.task] = each.seq, set(marks)
    while each.repeated < len(each.asked) - 1 and marks[each.repeated] in known:
        each.repeated += 1
    del each.asked[: each.repeated]


def _shortened(messages: list[Message]) -> list[Message]:
    if len(messages) > MAX_TURNS:
        gap = Message("…", f"[{len(messages) - MAX_TURNS:,} messages left out]")
        messages = [*messages[: MAX_TURNS // 2], gap, *messages[-MAX_TURNS // 2 :]]
    return [Message(text(message.role, 40), text(message.text)) for message in messages]
