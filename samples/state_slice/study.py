"""Does a compact state beat the full chat?"""

import argparse
import os
from functools import partial
from itertools import product

import chats
import conditions
import metrics
from model import Model

import ledger


def trial(max_tokens: int, model: str, length: str, case: int, repeat: int, condition: str) -> None:
    asked = Model(model, max_tokens)
    answer = conditions.respond(condition, asked, case, length)
    ledger.score("answered", int(answer is not None))
    if None not in asked.input_tokens:
        ledger.score("input_tokens", sum(filter(None, asked.input_tokens)))
    if answer is None:
        ledger.score("recall", 0.0)  # the other metrics are faults of an answer, and there is none
        return
    truth = chats.generate(case, length).state()
    ledger.fact("right_topics", metrics.right(answer, truth))
    for name, value in metrics.measure(answer, truth).items():
        ledger.score(name, value)


def main() -> None:
    known = conditions.LADDER + conditions.ROUTED
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", default=os.environ.get("MODEL", "").split(), help="default: $MODEL")
    parser.add_argument("--conditions", nargs="+", default=known, choices=known)
    parser.add_argument("--lengths", nargs="+", default=list(chats.LENGTHS), choices=list(chats.LENGTHS))
    parser.add_argument("--cases", type=int, default=3)
    parser.add_argument("--repeats", type=int, default=2)
    parser.add_argument("--short", action="store_true", help="one short chat, once, with 256 tokens a reply")
    args = parser.parse_args()
    if not args.models:
        parser.error("name a model with --models or MODEL")
    if args.short:
        args.lengths, args.cases, args.repeats = ["short"], 1, 1

    grid = product(args.models, args.lengths, range(1, args.cases + 1), range(1, args.repeats + 1), args.conditions)
    cells = [dict(zip(("model", "length", "case", "repeat", "condition"), cell, strict=True)) for cell in grid]
    outcomes = ledger.map(partial(trial, 256 if args.short else 512), cells)
    completed = sum(outcome.status == "completed" for outcome in outcomes)
    print(f"{', '.join(args.models)}: {completed} of {len(cells)} cells completed.")


if __name__ == "__main__":
    main()
