"""A request's or a reply's conversation as readable text, for people to read and compare."""

import json
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from msgspec import Struct

from ledger.providers.frames import Frames, parse
from ledger.providers.parts import items, render, string
from ledger.providers.records import dig
from ledger.providers.responses import FINAL_EVENTS

Documents = list[dict[str, Any]]


class Message(Struct):
    role: str
    text: str


def request_messages(format: str | None, body: bytes) -> list[Message]:
    """The system prompt and the turns. The formats use different keys, so an unknown one is tried too."""
    request = parse(body, dict[str, Any]) or {}
    messages = []
    try:
        for key in ("system", "instructions", "systemInstruction", "system_instruction"):
            if request.get(key):
                messages.append(Message("system", render(request[key])))
        for key in ("messages", "contents", "content", "requests", "input", "inputs", "inputText", "prompt"):
            turns = items(request.get(key))
            if turns and isinstance(turns[0], int):
                messages.append(Message("user", f"[{len(turns)} token ids]"))
            else:
                messages += [_turn(turn, "input" if format == "embeddings" else "user") for turn in turns]
        if request.get("images"):
            messages.append(Message("user", render({"content": None, "images": request["images"]})))
    except RecursionError:
        return []
    return messages


def reply_messages(format: str | None, headers: Sequence[tuple[str, str]], body: bytes) -> list[Message]:
    """The model's turns, with a stream assembled as far as it came, then any errors (role "error")."""
    assemble = _ASSEMBLERS.get(format or "")
    if assemble is None and format != "embeddings":
        return []
    documents = Frames(headers, body).objects()
    try:
        messages = [_turn(turn, "assistant") for turn in assemble(documents)] if assemble else []
        for document in documents:
            if error := document.get("error") or dig(document, "response", "error"):
                messages.append(Message("error", render(dig(error, "message") or error)))
    except RecursionError:
        return []
    return messages


def _turn(turn: Any, default_role: str) -> Message:
    role = string(dig(turn, "role"))
    kind = string(dig(turn, "type"))
    if not role and kind.endswith("_output"):
        role = "tool"
    elif role == "model" or (not role and kind.endswith(("_call", "reasoning"))):
        role = "assistant"
    return Message(role or default_role, render(turn))


class _Draft:
    """A streamed turn: pieces of text gathered by slot, in the order that the slots first came."""

    def __init__(self) -> None:
        self._slots: dict[str, tuple[list[str], list[str]]] = {}

    def add(self, slot: str, text: Any, tool: Any = None) -> None:
        if text or tool:
            names, pieces = self._slots.setdefault(slot, ([], []))
            pieces.append(render(text))
            if tool and tool not in names:
                names.append(string(tool))

    def parts(self) -> list[Any]:
        parts: list[Any] = []
        for slot, (names, pieces) in self._slots.items():
            text = "".join(pieces)
            if names:
                parts.append({"name": "".join(names), "arguments": text})
            else:
                parts.append({"thinking": text} if slot.startswith("thinking") else text)
        return parts


def _chat(documents: Documents) -> Iterator[Any]:
    drafts: dict[str, _Draft] = {}
    for document in documents:
        for choice in items(document.get("choices")):
            draft = drafts.setdefault(json.dumps(dig(choice, "index") or 0), _Draft())
            delta = dig(choice, "delta") or dig(choice, "message")
            draft.add("thinking", dig(delta, "reasoning") or dig(delta, "reasoning_content"))
            draft.add("text", dig(delta, "content") or dig(delta, "refusal") or dig(choice, "text"))
            for position, call in enumerate(items(dig(delta, "tool_calls") or dig(delta, "function_call"))):
                index = dig(call, "index") if dig(choice, "delta") else None
                function = dig(call, "function") or dig(call, "custom") or call
                slot = f"call {position if index is None else index}"
                draft.add(slot, dig(function, "arguments") or dig(function, "input"), dig(function, "name"))
    return (draft.parts() for draft in drafts.values())


def _responses(documents: Documents) -> Iterator[Any]:
    draft = _Draft()
    for event in documents:
        kind = string(event.get("type"))
        output = dig(event.get("response") if kind in FINAL_EVENTS else event, "output")
        if output:
            yield from items(output)
            return
        slot = f"{'thinking' if 'reasoning' in kind else 'item'} {event.get('output_index')}"
        if kind == "response.output_item.added":
            draft.add(slot, None, dig(event, "item", "name"))
        elif kind.endswith(("text.delta", "arguments.delta", "refusal.delta")):
            draft.add(slot, event.get("delta"))
    yield from draft.parts()


def _anthropic(documents: Documents) -> Iterator[Any]:
    draft = _Draft()
    for event in documents:
        draft.add("whole", event.get("content"))
        block = event.get("content_block") or event.get("delta")
        draft.add(f"thinking {event.get('index')}", dig(block, "thinking"))
        text = dig(block, "text") or dig(block, "partial_json") or dig(block, "content")
        draft.add(f"block {event.get('index')}", text, dig(block, "name"))
    if parts := draft.parts():
        yield parts


def _gemini(documents: Documents) -> Iterator[Any]:
    drafts: dict[str, _Draft] = {}
    for position, chunk in enumerate(documents):
        for candidate in items(chunk.get("candidates")):
            draft = drafts.setdefault(json.dumps(dig(candidate, "index") or 0), _Draft())
            for index, part in enumerate(items(dig(candidate, "content", "parts"))):
                if dig(part, "text") is None:
                    draft.add(f"part {position} {index}", part)
                else:
                    draft.add("thinking" if part.get("thought") else "text", part["text"])
    return (draft.parts() for draft in drafts.values())


def _bedrock(documents: Documents) -> Iterator[Any]:
    draft = _Draft()
    for event in documents:
        draft.add("whole", dig(event, "output", "message") or event.get("generation") or event.get("outputText"))
        block = event.get("contentBlockDelta") or event.get("contentBlockStart")
        index, delta = dig(block, "contentBlockIndex"), dig(block, "delta") or dig(block, "start")
        draft.add(f"thinking {index}", dig(delta, "reasoningContent", "text"))
        draft.add(f"block {index}", dig(delta, "text") or dig(delta, "toolUse", "input"), dig(delta, "toolUse", "name"))
    yield from [parts] if (parts := draft.parts()) else _chat(documents)


def _interactions(documents: Documents) -> Iterator[Any]:
    draft = _Draft()
    for event in documents:
        for step in items(event.get("steps") or event.get("outputs")):
            if dig(step, "type") not in ("user_input", "thought"):
                yield step
        draft.add("text", dig(event, "delta", "text"))
    yield from draft.parts()


def _ollama(documents: Documents) -> Iterator[Any]:
    draft = _Draft()
    for position, line in enumerate(documents):
        draft.add("thinking", dig(line, "message", "thinking") or line.get("thinking"))
        draft.add("text", dig(line, "message", "content") or line.get("response"))
        draft.add(f"calls {position}", dig(line, "message", "tool_calls"))
    if parts := draft.parts():
        yield parts


_ASSEMBLERS: dict[str, Callable[[Documents], Iterator[Any]]] = {
    "chat": _chat,
    "completions": _chat,
    "responses": _responses,
    "anthropic": _anthropic,
    "gemini": _gemini,
    "ollama": _ollama,
    "bedrock": _bedrock,
    "interactions": _interactions,
}
