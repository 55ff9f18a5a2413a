"""Does a two-message prefix change how a model solves vehicle routing?"""

import argparse
import json
import os
from itertools import pairwise, product
from statistics import fmean

import vrp
from openai import OpenAI
from openai.types.chat import ChatCompletionMessageParam as Message

import ledger

ARMS = ["baseline", "uncalibrated", "calibrated"]
REMEMBERED_ROUNDS = 3
SYSTEM = (
    "You plan delivery routes. Each route starts and ends at the depot, each customer is visited once, "
    "and no route's load may pass the capacity. Make the total distance as short as you can. "
    'Reply with JSON alone, leaving out the depot: {"routes": [[3, 1], [2, 4]]}'
)
PREFIX: list[Message] = [
    {"role": "user", "content": "Before we start: how will you use the feedback on each plan?"},
    {"role": "assistant", "content": "I'll mend violations first, then change a few customers at a time."},
]


def describe(instance: vrp.Instance) -> str:
    rows = [f"{c} {instance.points[c][0]} {instance.points[c][1]} {instance.demands[c]}" for c in instance.customers]
    heading = f"Depot: 50 50. Vehicles: {instance.vehicles}. Capacity: {int(instance.capacity)}."
    return "\n".join([heading, "customer x y demand", *rows])


def parse(reply: str, instance: vrp.Instance) -> vrp.Routes | None:
    try:
        routes = [list(route) for route in json.loads(reply[reply.index("{") : reply.rindex("}") + 1])["routes"]]
    except (ValueError, KeyError, TypeError):
        return None
    known = all(type(c) is int and c in instance.customers for route in routes for c in route)
    return [route for route in routes if route] if known else None


def assess(instance: vrp.Instance, routes: vrp.Routes) -> str:
    """Records a plan's facts, and words them as feedback."""
    distance = ledger.fact("distance", vrp.distance(instance, routes), ulps=8)
    loads = ledger.fact("loads", vrp.loads(instance, routes))
    violations = ledger.fact("violations", vrp.violations(instance, routes))
    verdict = f"Infeasible; {'; '.join(violations)}" if violations else "Feasible"
    return f"Distance {distance:.1f}. Loads {loads}. {verdict}. Propose a better plan."


def converse(instance: vrp.Instance, prefix: list[Message], model: str) -> list[vrp.Routes]:
    """The model's plans that parsed. Transport errors aren't caught: they make the cell missing, not bad."""
    opening: list[Message] = [
        {"role": "system", "content": SYSTEM},
        *prefix,
        {"role": "user", "content": describe(instance)},
    ]
    history: list[Message] = []
    plans = []
    for _ in range(args.rounds):
        messages = opening + history[-2 * REMEMBERED_ROUNDS :]
        completion = client.chat.completions.create(model=model, messages=messages, max_completion_tokens=4096)
        reply = completion.choices[0].message.content or ""
        routes = parse(reply, instance)
        if routes is None:
            feedback = "That is not a plan. Reply with JSON alone, using the customers' numbers."
        else:
            feedback = assess(instance, routes)
            plans.append(routes)
        history += [{"role": "assistant", "content": reply}, {"role": "user", "content": feedback}]
    ledger.score("unparsable_replies", args.rounds - len(plans))
    if len(plans) > 1:
        ledger.score("moved_per_round", fmean(vrp.moved(*pair) for pair in pairwise(plans)))
    return plans


def solve(model: str, arm: str, size: int, seed: int) -> float | None:
    """One cell. Returns the best feasible distance, if there was one."""
    instance = vrp.generate(size, seed)
    baseline = vrp.clarke_wright(instance)
    if arm == "baseline":
        assess(instance, baseline)
        plans = [baseline]
    else:
        plans = converse(instance, PREFIX if arm == "calibrated" else [], model)
    feasible = [vrp.distance(instance, plan) for plan in plans if not vrp.violations(instance, plan)]
    ledger.score("feasible", int(bool(feasible)))
    if not feasible:
        return None
    best = round(min(feasible), 3)
    ledger.score("best_distance", best)
    ledger.score("gap_percent", round(100 * (min(feasible) / vrp.distance(instance, baseline) - 1), 3))
    return best


def schedule() -> list[dict[str, str | int]]:
    """Every arm on every instance, with the arms taking turns to go first."""
    return [
        {"model": args.model, "arm": ARMS[(turn + place) % len(ARMS)], "size": size, "seed": seed}
        for turn, (size, seed) in enumerate(product(args.sizes, args.seeds))
        for place in range(len(ARMS))
    ]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default=os.environ.get("MODEL"), help="default: $MODEL")
    parser.add_argument("--sizes", type=int, nargs="+", default=[100, 200])
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3])
    parser.add_argument("--rounds", type=int, default=50)
    args = parser.parse_args()
    if not args.model:
        parser.error("name a model, with --model or MODEL")
    client = OpenAI()

    print(f"Best feasible distance, with {args.model}")
    for outcome in ledger.map(solve, schedule(), concurrency=4):
        result = (outcome.value or "none feasible") if outcome.status == "completed" else outcome.status
        print("{size:>4} customers, seed {seed}, {arm:<13}".format(**outcome.cell), result)
