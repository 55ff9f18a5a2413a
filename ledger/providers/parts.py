"""Turns the content of a turn, in any format's spelling, into text. Nothing unknown is dropped."""

import json
from typing import Any

_MEDIA_KEYS = ("inlineData", "inline_data", "fileData", "file_data")
_WRAPPER_KEYS = ("function", "functionCall", "function_call", "functionResponse", "function_response", "toolUse")


def items(value: Any) -> list[Any]:
    """A field that holds nothing, one item or a list, as a list."""
    return value if isinstance(value, list) else [] if value is None else [value]


def string(value: Any) -> str:
    return value if isinstance(value, str) else ""


def render(part: Any) -> str:
    if part is None or isinstance(part, str):
        return part or ""
    if isinstance(part, list):
        return "\n".join(filter(None, map(render, part)))
    if not isinstance(part, dict):
        return _json(part)
    kind = string(part.get("type"))
    if kind.endswith(("tool_result", "call_output")):
        return f"[tool result] {render(part.get('content', part.get('output')))}"
    if "thinking" in part and "role" not in part:
        return f"[thinking] {render(part['thinking'])}"
    if kind in ("reasoning", "redacted_thinking") or part.get("thought"):
        return f"[thinking] {render(part.get('summary') or part.get('content') or part.get('text'))}".rstrip()
    if "role" in part or "content" in part or "parts" in part:
        pieces = [part.get(key) for key in ("content", "parts", "refusal", "tool_calls", "function_call")]
        return render([*pieces, *("[image]" for _ in items(part.get("images")))])
    if "text" in part or kind == "refusal":
        return render(part.get("text", part.get("refusal")))
    for medium in ("image", "audio", "video", "file", "document"):
        if medium in kind.split("_") and not kind.endswith("_call"):
            return f"[{medium}]"
    for key in _MEDIA_KEYS:
        if isinstance(part.get(key), dict):
            medium = string(part[key].get("mimeType") or part[key].get("mime_type")).partition("/")[0]
            return f"[{medium if medium in ('image', 'audio', 'video') else 'file'}]"
    for key in _WRAPPER_KEYS:
        if key in part:
            return render(part[key])
    if "name" in part and "response" in part:
        return f"[tool result] {_json(part['response'])}"
    if "name" in part:
        arguments = next((part[key] for key in ("arguments", "args", "input") if key in part), "")
        return f"[tool call] {render(part['name'])}({_json(arguments)})"
    return "[image]" if kind == "image_generation_call" else _json(part)


def _json(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
