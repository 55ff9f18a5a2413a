"""A simulated route planner: it sweeps around the depot, then tries random changes to its last plan.

It takes no meaning from the prefix. Its dice are seeded by the whole conversation, so arms differ by chance.
"""

import json
import math
import random
import re
from itertools import pairwise
from typing import Any

CHANGES_TRIED = 40
RAMBLING_SHARE = 0.03

Point = tuple[float, float]
Routes = list[list[int]]


def reply(request: dict[str, Any]) -> str:
    texts = [message["content"] for message in request["messages"]]
    rng = random.Random("\n".join(texts))
    if rng.random() < RAMBLING_SHARE:
        return "[simulated] Let me think about which customers lie close together."
    problem = next(text for text in texts if text.startswith("Depot:"))
    capacity = int(re.findall(r"Capacity: (\d+)", problem)[0])
    rows = [line.split() for line in problem.splitlines()[2:]]
    points = [(50.0, 50.0), *((float(row[1]), float(row[2])) for row in rows)]
    demands = [0, *(int(row[3]) for row in rows)]
    plans = [text for text in texts if text.startswith('{"simulated"')]
    routes = json.loads(plans[-1])["routes"] if plans else _sweep(points, demands, capacity)
    for _ in range(CHANGES_TRIED):
        _try_change(routes, points, demands, capacity, rng)
    return json.dumps({"simulated": True, "routes": routes}, separators=(",", ":"))


def _sweep(points: list[Point], demands: list[int], capacity: int) -> Routes:
    routes: Routes = [[]]
    for customer in sorted(range(1, len(points)), key=lambda c: math.atan2(points[c][1] - 50, points[c][0] - 50)):
        if sum(demands[c] for c in routes[-1]) + demands[customer] > capacity:
            routes.append([])
        routes[-1].append(customer)
    return routes


def _try_change(routes: Routes, points: list[Point], demands: list[int], capacity: int, rng: random.Random) -> None:
    """Reverses a stretch of a route, or hands a customer to a neighbouring route, if that is shorter."""

    def length(route: list[int]) -> float:
        return sum(math.dist(points[a], points[b]) for a, b in pairwise([0, *route, 0]))

    here = rng.randrange(len(routes))
    there = (here + rng.choice((-1, 1))) % len(routes)
    route, other = routes[here], routes[there]
    if len(route) < 2:
        return
    start, end = sorted(rng.sample(range(len(route) + 1), 2))
    if here == there or rng.random() < 0.5:
        changed = {here: route[:start] + route[start:end][::-1] + route[end:]}
    else:
        at = rng.randint(0, len(other))
        changed = {here: route[:start] + route[start + 1 :], there: [*other[:at], route[start], *other[at:]]}
    fits = all(sum(demands[c] for c in new) <= capacity for new in changed.values())
    if fits and sum(length(new) - length(routes[n]) for n, new in changed.items()) < 0:
        for n, new in changed.items():
            routes[n] = new
