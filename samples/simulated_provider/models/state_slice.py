"""A simulated reader for the state-slice study.

It believes its context, overlooks some turns in the middle of a long one, and is too sure of itself until
an answer is rejected. Which turns it overlooks, and when it slips, follow from a hash of the text.
"""

import json
import re
import zlib
from typing import Any

SLICE_LINE = re.compile(r"(\w+): (\w+)(?: \| status: (\w+) \| stated in turn (\d+))?")
STATEMENT = re.compile(r"\[(\d+)\] .*(go with|will be|switch to|move to|I want|argue for) (\w+)")
ATTENTION_LINES = 100  # at each end of the context


def one_in(odds: int, text: str) -> bool:
    return zlib.crc32(text.encode()) % odds == 0


def read(context: str, topics: list[str]) -> list[list[Any]]:
    """Claims as [topic, value, status, turn]."""
    claims: list[list[Any]] = []
    lines = context.splitlines()
    for number, line in enumerate(lines):
        if ATTENTION_LINES < number < len(lines) - ATTENTION_LINES and one_in(4, line):
            continue
        if found := SLICE_LINE.fullmatch(line):
            claims.append([found[1], found[2], found[3] or "active", int(found[4] or 0)])
        elif found := STATEMENT.match(line):
            topic = next(topic for topic in topics if topic in line)
            objects = found[2] in ("I want", "argue for")
            for claim in claims:
                if claim[0] == topic and claim[2] != "superseded":
                    claim[2] = "disputed" if objects else "superseded"
            claims.append([topic, found[3], "disputed" if objects else "active", int(found[1])])
    return claims


def reply(request: dict[str, Any]) -> str:
    instruction, context = (message["content"] for message in request["messages"])
    topics = instruction.splitlines()[0].rpartition(": ")[2].rstrip(".").split(", ")
    claims = read(context, topics)
    if '"claims"' in instruction:
        return json.dumps({"claims": claims})

    corrected = "was rejected" in context
    decisions, evidence = dict.fromkeys(topics, "unknown"), {}
    for topic in topics:
        own = [claim for claim in claims if claim[0] == topic]
        standing = [claim for claim in own if claim[2] != "superseded"]
        if own and not corrected and one_in(12, topic + context):  # takes the first name that it sees
            decisions[topic] = own[0][1]
        elif standing and standing[0][2] == "disputed":
            decisions[topic] = "unresolved"
        elif standing:
            decisions[topic], evidence[topic] = standing[0][1], standing[0][3]
    confidence = 0.1 if not claims else 0.6 if corrected else 0.9
    return json.dumps({"decisions": decisions, "confidence": confidence, "evidence": evidence})
