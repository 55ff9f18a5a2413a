"""What the tests on a Dask cluster share."""

import os
import sys
import time

WORKER_KEY = "sk-worker-77c1d0e9a3b54f21"
ENVIRONMENT = {"PATH": os.environ["PATH"], "OPENAI_API_KEY": WORKER_KEY, "ON_WORKER": "yes"}

TWO_CALLS = """
def patiently(text):
    try:
        return ask(text)
    except httpx.TransportError:
        return ask(text)
def cell(n):
    first = patiently(f"{n}a")
    print(n, file=open("log.txt", "a"))
    ledger.score("s", len(patiently(f"{n}b")))
    return first
if __name__ == "__main__":
    print([outcome.status for outcome in ledger.map(cell, [{"n": n} for n in range(6)])])
"""


def hold(provider, *prompts):
    """The server holds these until `provider.release` is set."""

    def handler(request, reply):
        if request.prompt in prompts:
            provider.release.wait(90)
        reply.chat(f"re: {request.prompt}")

    provider.handler = handler


def eventually(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def holder_of(cluster, task):
    with cluster.client() as client:
        [address] = [at for at, keys in client.processing().items() if any(f"cell-{task}-" in str(k) for k in keys)]
        return cluster.workers[int(client.scheduler_info()["workers"][address]["name"][1:])]


def start(project, cluster):
    return project.start("ledger", "run", "--scheduler", cluster.address, "study.py")


def state_of_workers(client):
    def look():
        import psutil

        loaded = [name for name in ("openai", "httpx", "__mp_main__.study") if name in sys.modules]
        return os.getcwd(), dict(os.environ), sys.path, loaded, len(psutil.Process().children())

    queues = client.run_on_scheduler(lambda dask_scheduler: list(dask_scheduler.extensions["queues"].queues))
    return client.run(look), queues


def copies_on(cluster):
    """`os.walk` passes over a folder that is removed meanwhile."""
    return [name for _, folders, _ in os.walk(cluster.folder) for name in folders if name.startswith("sealtrail-")]
