"""Repeats the last message."""

from typing import Any


def reply(request: dict[str, Any]) -> str:
    return f"[simulated] {request['messages'][-1]['content']}"
