"""A simulated adder that now and then drops a carry, whatever else the question holds."""

import random
import re
from typing import Any

SLIP_SHARE = 0.1


def reply(request: dict[str, Any]) -> str:
    question = request["messages"][-1]["content"]
    a, b = re.findall(r"(\d+) \+ (\d+)", question)[0]
    slip = 10 if random.Random(question).random() < SLIP_SHARE else 0
    return f"[simulated] {int(a) + int(b) - slip}"
