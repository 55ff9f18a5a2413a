"""Capacitated vehicle routing in plain Python: instances, checking a plan, and the savings baseline."""

import math
import random
from collections import Counter
from itertools import combinations, pairwise
from typing import NamedTuple

DEPOT = 0
Routes = list[list[int]]


class Instance(NamedTuple):
    """Index 0 is the depot, and customers count from 1."""

    points: list[tuple[float, float]]
    demands: list[int]
    vehicles: int
    capacity: float

    @property
    def customers(self) -> range:
        return range(1, len(self.points))


def generate(size: int, seed: int) -> Instance:
    rng = random.Random(seed)
    points = [(round(rng.uniform(0, 100), 1), round(rng.uniform(0, 100), 1)) for _ in range(size)]
    demands = [rng.randint(5, 25) for _ in range(size)]
    vehicles = max(2, (size + 14) // 15)
    return Instance([(50, 50), *points], [0, *demands], vehicles, 1.2 * sum(demands) / vehicles + 1)


def distance(instance: Instance, routes: Routes) -> float:
    legs = (leg for route in routes for leg in pairwise([DEPOT, *route, DEPOT]))
    return math.fsum(math.dist(instance.points[a], instance.points[b]) for a, b in legs)


def loads(instance: Instance, routes: Routes) -> list[int]:
    return [sum(instance.demands[customer] for customer in route) for route in routes]


def violations(instance: Instance, routes: Routes) -> list[str]:
    """Why a plan is infeasible. Empty if it is feasible."""
    visits = Counter(customer for route in routes for customer in route)
    found = {
        "customers left out": [c for c in instance.customers if not visits[c]],
        "customers visited more than once": [c for c in instance.customers if visits[c] > 1],
        "routes over capacity": [n for n, load in enumerate(loads(instance, routes), 1) if load > instance.capacity],
        "routes with no vehicle": list(range(instance.vehicles + 1, len(routes) + 1)),
    }
    return [f"{fault}: {where}" for fault, where in found.items() if where]


def moved(before: Routes, after: Routes) -> int:
    """How many customers are on another vehicle than before."""
    old, new = ({c: n for n, route in enumerate(plan) for c in route} for plan in (before, after))
    return sum(old.get(customer) != new.get(customer) for customer in old.keys() | new.keys())


def clarke_wright(instance: Instance) -> Routes:
    """Starts with a route for each customer, and joins route ends in order of the distance saved."""

    def saving(pair: tuple[int, int]) -> float:
        a, b, depot = (instance.points[stop] for stop in (*pair, DEPOT))
        return math.dist(depot, a) + math.dist(depot, b) - math.dist(a, b)

    route_of = {customer: [customer] for customer in instance.customers}
    for a, b in sorted(combinations(instance.customers, 2), key=saving, reverse=True):
        left, right = route_of[a], route_of[b]
        if left is right or a not in (left[0], left[-1]) or b not in (right[0], right[-1]):
            continue
        joined = (left if left[-1] == a else left[::-1]) + (right if right[0] == b else right[::-1])
        if loads(instance, [joined])[0] <= instance.capacity:
            route_of.update(dict.fromkeys(joined, joined))
    return [route for customer, route in route_of.items() if route[0] == customer]
