"""A simulated judge, which compares the first number in its prompt with the last."""

import re
from typing import Any


def reply(request: dict[str, Any]) -> str:
    numbers = re.findall(r"\d+", request["messages"][-1]["content"])
    return f"[simulated] {'Yes' if len(numbers) > 1 and numbers[0] == numbers[-1] else 'No'}."
