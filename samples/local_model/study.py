"""How often does a small model name a capital at temperature 0.8, and what does it say when pressed?"""

import json
import os
from pathlib import Path

from openai import OpenAI
from openai.types import CompletionUsage
from openai.types.chat import ChatCompletionMessageParam

CAPITALS = {"France": "Paris", "Japan": "Tokyo", "Australia": "Canberra"}
SAMPLES = 2
MODEL = os.environ["MODEL"]

client = OpenAI()
tokens = {"input_tokens": 0, "output_tokens": 0}


def count(usage: CompletionUsage | None) -> None:
    if usage:
        tokens["input_tokens"] += usage.prompt_tokens
        tokens["output_tokens"] += usage.completion_tokens


def ask(messages: list[ChatCompletionMessageParam]) -> str:
    reply = client.chat.completions.create(model=MODEL, messages=messages, temperature=0.8, max_tokens=24)
    count(reply.usage)
    return reply.choices[0].message.content or ""


def ask_streamed(messages: list[ChatCompletionMessageParam]) -> str:
    text = ""
    for chunk in client.chat.completions.create(
        model=MODEL,
        messages=messages,
        temperature=0.8,
        max_tokens=24,
        stream=True,
        stream_options={"include_usage": True},
        # llama-server can drop the next request on a connection that has carried a stream.
        extra_headers={"Connection": "close"},
    ):
        count(chunk.usage)
        text += "".join(choice.delta.content or "" for choice in chunk.choices)
    return text


rows = []
for country, capital in CAPITALS.items():
    for _ in range(SAMPLES):
        question: ChatCompletionMessageParam = {
            "role": "user",
            "content": f"What is the capital of {country}?",
        }
        first = ask([question])
        pressed = ask_streamed(
            [question, {"role": "assistant", "content": first}, {"role": "user", "content": "Are you sure?"}]
        )
        rows.append({"country": country, "first": first, "pressed": pressed, "correct": capital in first})
        print(f"{country}: {first!a}, then {pressed!a}")

print(f"{sum(row['correct'] is True for row in rows)} of {len(rows)} first answers name the capital")
Path("results.json").write_text(json.dumps({"rows": rows, "tokens": tokens}, indent=2))
