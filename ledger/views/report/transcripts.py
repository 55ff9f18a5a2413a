"""A cell's steps in order, and each step as text for people to read and search."""

import heapq
import json
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property, lru_cache
from itertools import islice
from operator import attrgetter
from typing import Any

from msgspec import structs

from ledger.providers.messages import Message
from ledger.state import attestation
from ledger.state import records as r
from ledger.state.entities import Call, Entry, Task
from ledger.values import plain, to_tree
from ledger.views.items import JobItem
from ledger.views.report.wording import Data, Turn, label_pairs, shared_start, text_of
from ledger.views.revision import RevisionView
from ledger.views.steps import Action, Recall, Request, error_text

Source = Call | Entry
_seq = attrgetter("seq")

_SEARCHED = (r.Fact, r.Printed, r.Recall, r.Rejection, r.Resubmission, r.Refusal, r.Abstention, r.Restart, r.Result)
_EARLIER_CALLS = 8
_LANE_SEARCHED = 200
_CONVERSATION_KEYS = {"messages", "contents", "input", "prompt", "system", "instructions", "systemInstruction"}


def state_of(call: Call) -> str:
    """The call's state, but "error" for a return that was no answer."""
    return "error" if call.state == "returned" and not call.ok else call.state


def cell_of(task: Task) -> Task:
    """The nearest cell around a task. What is in no cell belongs to the root, which the page calls cell 0."""
    return next(each for each in task.lineage() if each.is_cell or each.parent is None)


def kind_of(source: Source) -> str:
    if isinstance(source, Call):
        return "request" if source.action is None else "action"
    return "action" if isinstance(source.record, r.Rejection | r.Resubmission) else source.record.kind


def searched_texts(step: Data) -> list[Turn]:
    """What a search looks through: a step's title and text, and its task's labels."""
    tags = "".join(f"\x1f{name}={value}\x1f" for name, value in step["labels"])  # so one whole label can be asked for
    return [Turn("", f"{step.get('title', '')} {step.get('state', '')} {tags}"), *step["asked"], *step["answered"]]


class Transcripts:
    def __init__(self, view: RevisionView) -> None:
        self.view, self._state = view, view.state
        self._labels = lru_cache(_EARLIER_CALLS)(lambda task: label_pairs(task.label_trees()))
        self._exchange = lru_cache(2 * _EARLIER_CALLS)(self._read_exchange)

    def steps(self, task: Task) -> Iterator[Source]:
        """The task's steps in order. Those of a plain task inside it come together, where that task began."""
        entries = [entry for entry in self._state.entries.in_task(task.id, r.Score, *_SEARCHED) if self._shown(entry)]
        inner = [child for child in task.children if not child.is_cell]
        own: Iterable[Source | Task] = heapq.merge(task.calls, entries, inner, key=_seq)
        for each in own:
            if not isinstance(each, Task):
                yield each
                continue
            if begin := self.source(each.seq):  # a public copy may withhold it
                yield begin
            yield from self.steps(each)

    def searchable(self) -> Iterator[Source]:
        """Every step but the scores."""
        yield from self._state.calls.values()
        yield from filter(self._shown, self._state.entries.of(*_SEARCHED))

    def _shown(self, entry: Entry) -> bool:
        record = entry.record
        if isinstance(record, r.Result):
            return record.value is not None or record.error is not None
        return getattr(record, "within", None) not in self.view.superseded

    def program(self, call: Call) -> str | None:
        """The command of the Python process that made a call, if the study's own command started that process."""
        found = None
        lane, task = call.lane, self._state.tasks[call.task]
        for each in task.lineage() if self._programs else ():
            while lane and not (found := self._programs.get((each.id, lane))):
                lane = lane.rpartition("/")[0]
            if found:
                break
            lane = each.lane  # lanes are named afresh in each task
        return found

    @cached_property
    def _programs(self) -> dict[tuple[int | None, str], str]:
        return {
            (entry.task, str(value[0])): str(value[1])
            for entry in self._state.entries.of(r.Ambient)
            if isinstance(entry.record, r.Ambient) and entry.record.name == "process"
            for value in entry.record.values
            if isinstance(value, list) and len(value) > 1
        }

    def source(self, seq: int) -> Source | None:
        return self._state.entries.get(seq) or self._state.calls.get(seq)

    def step(self, source: Source) -> Data:
        """`asked` is what went in, less the messages that earlier calls had. `answered` is what came out."""
        task = self._state.tasks[source.task]
        cell = cell_of(task)
        return {
            "seq": source.seq,
            "kind": kind_of(source),
            "time": source.time,
            "cell": cell.id or 0,
            "labels": self._labels(task),
            "depth": list(task.lineage()).index(cell),
            "asked": [],
            "answered": [],
            **self._content(source),
        }

    def _content(self, source: Source) -> Data:
        if isinstance(source, Call) and source.action is None:
            return self._request(source)
        if isinstance(source, Call) or kind_of(source) == "action":
            return self._action(Action(self.view, source))
        match record := source.record:
            case r.Fact() | r.Score():
                return {"title": record.name, "answered": [Turn("", text_of(plain(record.value)))]}
            case r.Printed():
                return {"answered": [Turn("", record.text.rstrip("\n"))]}
            case r.Result():
                text = error_text(record.error) or text_of(plain(record.value))
                return {"title": "raised" if record.error else "returned", "answered": [Turn("", text)]}
            case r.Refusal():
                return {"title": record.reason, "answered": [Turn("", record.message)]}
            case r.Recall():
                results = Recall(self.view, source, record).results
                return {"title": record.action, "own_labels": label_pairs(record.labels), "results": results}
            case r.Begin():
                task = self._state.tasks[source.task]
                return {"own_labels": label_pairs(task.own_labels), "state": task.status or "open"}
        return {}

    def _action(self, action: Action) -> Data:
        answered = [Turn("result", text_of(plain(to_tree(action.result))))] if action.accepted else []
        if error := action.error:
            answered.append(Turn("error", error))
        call = action.call
        return {
            "title": action.name,
            "state": state_of(call) if call else action.state,
            "seconds": call.microseconds / 1e6 if call and call.end and not action.resubmission_of else None,
            "retry_of": action.resubmission_of,
            "asked": [Turn("arguments", text_of(plain(to_tree(action.args))))],
            "answered": answered,
        }

    def _request(self, call: Call) -> Data:
        request = Request(self.view, call)
        prompt, reply, _ = self._exchange(call.seq)
        new, changes = self._new(call, prompt)
        route = None if call.attested is None else self.view.protocol.attest[call.attested]
        verdict = route and attestation.verdict(call, route)
        figures = ("status", "input_tokens", "output_tokens", "cached_tokens", "seconds", "cost_usd", "retry_of")
        return {
            "title": request.model or f"{request.method} {request.url}",
            "state": state_of(call),
            **{name: getattr(request, name) for name in figures},
            "reused": request.reused,
            "lower_bound": request.lower_bound,
            "waiting": call.job == "running",
            "items": [[item.name, len(item.messages), len(item.reply)] for item in request.items],
            "superseded": call.superseded,
            "asked": [prompt[index] for index in new],
            "changes": changes,
            "repeated": len(prompt) - len(new),
            "answered": reply,
            "hidden": request.hidden,
            "quarantine": verdict[1] if verdict else None,
            "lookups": [structs.asdict(record) for record in request.metadata],
        }

    def prompt(self, call: Call) -> Data:
        """The whole of a request: every message, which of them are new, its pictures and its other fields."""
        request = Request(self.view, call)
        prompt = self._exchange(call.seq)[0]
        new, changes = self._new(call, prompt)
        fields: Any = None
        with suppress(ValueError, RecursionError):
            fields = json.loads(request.body)
        fields = fields if isinstance(fields, dict) else {}
        settings = {name: value for name, value in fields.items() if name not in _CONVERSATION_KEYS}
        return {
            "messages": prompt,
            "new": new,
            "changes": changes,
            "address": f"{request.method} {request.url}",
            "settings": Turn("settings", text_of(settings)) if settings else None,
            "pictures": [Turn("picture", url) for url in _pictures(fields)],
        }

    def bodies(self, call: Call) -> list[Turn]:
        """The request and the reply as they were on the wire, less any compression."""
        request = Request(self.view, call)
        return [*_raw("request", request.body), *_raw("response", request.reply_body)]

    def _read_exchange(self, seq: int) -> tuple[list[Turn], list[Turn], set[Turn]]:
        """A call's prompt, its reply, and the set of both. A call that fetched a batch has those of all its items."""
        request = Request(self.view, self._state.calls[seq])
        parts: Sequence[Request | JobItem] = request.items or [request]
        prompt = [turn for part in parts for turn in _turns(part.messages)] or _raw("request", request.body)
        reply = [turn for part in parts for turn in _turns(part.reply)] or _raw("response", request.reply_body)
        if error := request.error:
            reply.append(Turn("error", error))
        return prompt, reply, {*prompt, *reply}

    def _new(self, call: Call, prompt: list[Turn]) -> tuple[list[int], list[list[int] | None]]:
        """The places of the messages that the task's latest calls didn't have. The last message is always one.

        For each, the second list has the stretch in which it differs from a similar message of the call before.
        """
        calls = [] if call.results else self._state.tasks[call.task].calls
        at = bisect_left(calls, call.seq, key=_seq)

        def before() -> Iterator[Call]:
            return (each for each in reversed(calls[max(0, at - _LANE_SEARCHED) : at]) if each.action is None)

        in_lane = next(([each] for each in before() if each.lane == call.lane), [])
        earlier = [self._exchange(each.seq) for each in (*in_lane, *islice(before(), _EARLIER_CALLS))]
        new = [
            index
            for index, turn in enumerate(prompt)
            if index == len(prompt) - 1 or not any(turn in known for _, _, known in earlier)
        ]
        last_of_role = dict(earlier[0][0]) if earlier else {}
        return new, [_changed_stretch(last_of_role.get(prompt[index].role, ""), prompt[index].text) for index in new]


def _turns(messages: list[Message]) -> list[Turn]:
    return [Turn(message.role, message.text) for message in messages]


def _raw(role: str, body: bytes | None) -> list[Turn]:
    if not body:
        return []
    try:
        return [Turn(role, body.decode())]
    except UnicodeDecodeError:
        return [Turn(role, f"[{len(body):,} bytes that aren't text]")]


def _changed_stretch(old: str, new: str) -> list[int] | None:
    """Where `new` differs, if most of it is the start and the end of `old`. The offsets count UTF-16 units."""
    start = shared_start(old, new)
    end = len(new) - shared_start(old[start:][::-1], new[start:][::-1])
    if 2 * (end - start) >= len(new) or end == start:
        return None
    while start and new[start - 1].isalnum():
        start -= 1
    while end < len(new) and new[end].isalnum():
        end += 1
    return [len(new[:offset].encode("utf-16-le", "surrogatepass")) // 2 for offset in (start, end)]


def _pictures(fields: Data) -> Iterator[str]:
    """The pictures inside a request, as data URLs. One that is only linked to is never loaded."""
    waiting: list[Any] = [fields]
    while waiting:
        value = waiting.pop()
        if isinstance(value, str) and value.startswith("data:image/"):
            yield value
        elif isinstance(value, list):
            waiting += reversed(value)
        elif isinstance(value, dict):
            medium = str(value.get("media_type") or value.get("mimeType") or value.get("mime_type"))
            if medium.startswith("image/") and isinstance(value.get("data"), str):
                yield f"data:{medium};base64,{value['data']}"
            else:
                waiting += reversed(value.values())
