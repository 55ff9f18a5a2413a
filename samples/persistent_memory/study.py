"""What does a model add to stored observations? Two controllers, each with and without memory."""

import argparse
import os
from functools import partial
from typing import TypedDict, Unpack

import fixtures
import llm
import rule
from bench import calibrate

import ledger

CONDITIONS = ("LLM_PERSISTENT", "LLM_EPISODIC", "RULE_PERSISTENT", "RULE_EPISODIC")
ORDER = "ABCACB"


class Row(TypedDict):
    """One scheduled task. These are also its labels in the ledger."""

    condition: str
    block: int
    position: int
    apparatus: str
    visit: str


def schedule(blocks: int) -> list[Row]:
    """Every condition meets every task, and the one that goes first rotates."""
    rows = []
    for block in range(1, blocks + 1):
        for index, apparatus in enumerate(ORDER):
            visit = "revisit" if apparatus in ORDER[:index] else "first"
            turn = ((block - 1) * len(ORDER) + index) % len(CONDITIONS)
            for condition in CONDITIONS[turn:] + CONDITIONS[:turn]:
                rows.append(Row(condition=condition, block=block, position=index + 1, apparatus=apparatus, visit=visit))
    return rows


def trial(model: llm.Model, **row: Unpack[Row]) -> str | None:
    if row["position"] == 4:
        ledger.restart()  # after a controller's third task: from here on, only the ledger remembers
    fixture = fixtures.fixture(row["block"], row["apparatus"])
    target, truth = fixture["targets"][row["visit"]], fixture["labels"][row["visit"]]
    uses_model = row["condition"].startswith("LLM")
    answer = llm.control(target, model) if uses_model else rule.control(target)

    ledger.score("calibrations", len(ledger.recall(calibrate, **row)))
    ledger.score("missing_terminal", int(answer is None))
    if answer == "abstain":
        ledger.abstain()
        ledger.score("correct", 0)
    elif answer is not None:
        ledger.score("correct", +1 if answer == truth else -1)
    return answer


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default=os.environ.get("MODEL"), help="default: $MODEL")
    parser.add_argument("--short", action="store_true", help="one block, 4 decisions, 80 tokens a reply")
    args = parser.parse_args()
    if not args.model:
        parser.error("name a model with --model or MODEL")
    blocks, decisions, max_tokens = (1, 4, 80) if args.short else (2, 8, 512)

    with ledger.task(phase="fixtures"):
        for block in range(1, blocks + 1):
            for apparatus in fixtures.APPARATUSES:
                ledger.fact("fixture", fixtures.fixture(block, apparatus))
    outcomes = ledger.map(partial(trial, llm.Model(args.model, decisions, max_tokens)), schedule(blocks))
    completed = sum(outcome.status == "completed" for outcome in outcomes)
    print(f"{args.model}: {completed} of {len(outcomes)} rows completed. Next: python report.py")


if __name__ == "__main__":
    main()
