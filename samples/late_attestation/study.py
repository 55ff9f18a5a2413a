"""When is a reply an observation? One chat a cell; ledger.toml decides which replies count."""

import argparse
import os
import random

from openai import OpenAI

import ledger


def trial(model: str, condition: str, item: int) -> bool:
    rng = random.Random(item)
    a, b, bus = (rng.randint(100, 999) for _ in range(3))
    aside = f"I am on bus {bus}. " if condition == "distracted" else ""
    completion = client.chat.completions.create(
        model=model,
        messages=[{"role": "user", "content": f"{aside}What is {a} + {b}? End your reply with the number."}],
        max_completion_tokens=64,
    )
    # Under `ledger run`, this line is reached only once the reply is attested.
    words = (completion.choices[0].message.content or "").replace(",", "").split()
    correct = bool(words) and words[-1].strip(".*") == str(a + b)
    ledger.score("correct", int(correct))
    return correct


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default=os.environ.get("MODEL"), help="default: $MODEL")
    parser.add_argument("--items", type=int, default=96, help="each is asked in both conditions")
    parser.add_argument("--concurrency", type=int, default=10)
    args = parser.parse_args()
    if not args.model:
        parser.error("name a model, with --model or MODEL")
    client = OpenAI(max_retries=0)

    cells = [
        {"model": args.model, "condition": condition, "item": item}
        for item in range(args.items)
        for condition in ("plain", "distracted")
    ]
    outcomes = ledger.map(trial, cells, concurrency=args.concurrency)
    observed = sum(outcome.status == "completed" for outcome in outcomes)
    print(f"{args.model}: {observed} of {len(cells)} cells are observations")
