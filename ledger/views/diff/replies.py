"""Whether two replies to the same request say the same. Ids, times, usage and chunking don't count."""

import json
from collections.abc import Iterator
from typing import Any

from ledger.chain.event import payload_of
from ledger.providers.encoding import decode_content
from ledger.providers.frames import Frames, header
from ledger.providers.messages import reply_messages
from ledger.state import records as r
from ledger.state.entities import Call
from ledger.values import canonical
from ledger.views.changes import changed_words, describe_change
from ledger.views.diff.sides import Side

_STAMPS = frozenset({"id", "created", "created_at", "request_id", "requestId"})
_INCIDENTAL = _STAMPS | {
    *("completed_at", "createTime", "responseId", "call_id", "item_id", "system_fingerprint", "service_tier"),
    *("usage", "usageMetadata", "x_groq", "timings", "time_info", "obfuscation"),
    *("total_duration", "load_duration", "prompt_eval_duration", "eval_duration", "prompt_eval_count"),
    *("signature", "thoughtSignature", "encrypted_content"),
}
_MODELS_OWN = frozenset({"input", "args", "arguments"})
"""A tool call's arguments, in which an `id` is content."""
_BESIDE_TEXT = frozenset({"finish_reason", "stop_reason", "finishReason", "done_reason", "logprob", "logProbability"})
_SERVED_BY = frozenset({"model", "modelVersion", "provider"})


class Reply:
    """A call's ending. `hidden` if it is one that nobody may see."""

    __slots__ = ("_call", "_data", "_kind", "hidden", "payload")

    def __init__(self, side: Side, call: Call) -> None:
        event = None if call.end is None else side.reader.event(call.end)
        self._call, self._kind, self._data = call, event.kind if event else "", event.data if event else None
        self.hidden = event is not None and event.data is None
        self.payload = payload_of(self._data or b"")
        if call.action is not None:
            self.payload = side.portable(self.payload)

    @property
    def outcome(self) -> str:
        call = self._call
        if call.state != "returned":
            return call.state
        return f"HTTP {call.status}" if call.action is None else "a result" if call.ok else "an error"

    def plainly_equals(self, other: "Reply") -> bool:
        return self._call.ok and other._call.ok and self.payload == other.payload and self.outcome == other.outcome

    def _ending(self) -> r.Ending:
        ending = r.decode(self._kind, self._data) if self._data else None
        return ending if isinstance(ending, r.Ending) else r.Ending()

    def _headers(self) -> list[tuple[str, str]]:
        return [(name.lower(), value) for name, value in self._ending().headers]

    def content(self) -> bytes:
        """JSON where the reply is."""
        call = self._call
        if call.action is not None:
            error = self._ending().error
            return f"{error.type}: {error.text}".encode() if error else canonical(json.loads(self.payload or b"null"))
        headers = self._headers()
        body = decode_content(self.payload, header(headers, "content-encoding"))
        try:
            if call.asks_model and call.format is not None and (frames := Frames((), body)).streamed:
                messages = [[each.role, each.text] for each in reply_messages(call.format, (), body)]
                if not messages:
                    return json.dumps(_stripped(frames.objects())).encode() if frames.objects() else body
                documents = frames.objects()
                served = sorted(set(map(repr, _values(documents, _SERVED_BY))))
                return json.dumps([messages, list(_values(documents, _BESIDE_TEXT)), served]).encode()
            value = json.loads(body)
            if call.format is not None:
                value = _stripped(value)
            elif isinstance(value, dict):
                value = {key: item for key, item in value.items() if key not in _STAMPS}
            return json.dumps(value, sort_keys=True).encode()
        except (ValueError, RecursionError):
            return body

    def text(self) -> str:
        return "\n".join(each.text for each in reply_messages(self._call.format, self._headers(), self.payload))


def said_in(body: bytes) -> bytes:
    """The content of a reply that is one JSON document, as each of a batch's is."""
    return json.dumps(_stripped(Frames((), body).objects()), sort_keys=True).encode()


def _stripped(value: Any) -> Any:
    if type(value) is list:
        return [_stripped(item) for item in value]
    if type(value) is not dict:
        return value
    return {k: v if k in _MODELS_OWN else _stripped(v) for k, v in value.items() if k not in _INCIDENTAL}


def _values(value: Any, keys: frozenset[str]) -> Iterator[Any]:
    if type(value) is list:
        for item in value:
            yield from _values(item, keys)
    elif type(value) is dict:
        for key, item in value.items():
            if key not in keys:
                yield from _values(item, keys)
            elif item:
                yield item


def explain(old: Reply, new: Reply) -> str:
    if old.outcome != new.outcome:
        return f"{old.outcome} became {new.outcome}"
    was, now = old.text(), new.text()
    return changed_words(was, now) if was != now else describe_change(old.content(), new.content())
