"""A simulated adder, which may slip at each addition."""

import random
import re
from typing import Any


def reply(request: dict[str, Any], slip_share: float = 0.08) -> str:
    question = request["messages"][-1]["content"]
    terms = list(map(int, re.findall(r"\d+", question)))
    luck = random.Random(request["model"] + question)
    slips = sum(luck.random() < slip_share for _ in terms[1:])
    return f"[simulated] The sum is {sum(terms) - 10 * slips}."
