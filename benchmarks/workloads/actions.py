"""COUNT durable actions, one at a time."""

import sys

import ledger


@ledger.action
def step(n: int) -> dict[str, int]:
    return {"n": n, "square": n * n}


print(sum(step(n)["square"] for n in range(int(sys.argv[1]))))
