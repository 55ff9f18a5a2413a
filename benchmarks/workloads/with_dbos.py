"""The same as DBOS steps on SQLite. The replay forks the workflow after its last step, so none runs again."""

import sys

from dbos import DBOS, SetWorkflowID

DBOS(config={"name": "bench", "system_database_url": "sqlite:///dbos.sqlite", "log_level": "ERROR"})


@DBOS.step()
def step(n: int) -> dict[str, int]:
    return {"n": n, "square": n * n}


@DBOS.workflow()
def steps(count: int) -> int:
    return sum(step(n)["square"] for n in range(count))


DBOS.launch()
count = int(sys.argv[2])
if sys.argv[1] == "live":
    with SetWorkflowID("first"):
        print(steps(count))
else:
    print(DBOS.fork_workflow("first", count + 1).get_result(polling_interval_sec=0.02))
DBOS.destroy()
