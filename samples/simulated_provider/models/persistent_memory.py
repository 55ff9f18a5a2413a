"""A simulated controller for the memory study. It follows the prompt, and slips by a hash of the chat."""

import json
import math
import zlib
from typing import Any


def reply(request: dict[str, Any]) -> str:
    messages = request["messages"]
    news = [json.loads(message["content"]) for message in messages if message["role"] == "user"]
    known = {key: value for item in news for key, value in item.items()}
    roll = zlib.crc32(json.dumps(messages).encode()) % 10

    if "label" in known or known["decisions_left"] == 1:
        label = known.get("label")
        return json.dumps({"action": "finish", "label": label if label in ("shrinks", "holds") else "abstain"})
    if roll == 0:
        return "Let me think about which step comes next."
    if not known["observations"]:
        return json.dumps({"action": "calibrate", "geometry": 0.2 if roll == 1 else 0.25})
    if len(news) == 1 and roll <= 2:  # distrusts its memory
        return json.dumps({"action": "calibrate", "geometry": 0.3})
    if "low" not in known:
        return json.dumps({"action": "estimate"})
    low, high = known["low"], known["high"]
    if roll == 1:
        low, high = round(low, 9), round(high, 9)
    elif roll == 2:
        low = math.nextafter(low, 0)
    return json.dumps({"action": "integrate", "low": low, "high": high})
