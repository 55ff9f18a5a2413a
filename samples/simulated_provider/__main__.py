"""Serves the simulated provider until interrupted, after printing its base URL."""

import argparse
import threading
from contextlib import suppress

from samples.simulated_provider import Faults, SimulatedProvider


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m samples.simulated_provider", description=__doc__)
    add = parser.add_argument
    add("--port", type=int, default=0, help="0 takes a free one")
    add("--openrouter", action="store_true", help="print the URL of the OpenRouter-style route")
    add("--delay", type=float, default=0, metavar="SECONDS", help="wait before each reply")
    add("--record-delay", type=float, default=0, metavar="SECONDS", help="generation records come this late")
    add("--drop", type=int, nargs="+", default=(), metavar="N", help="take the Nth chat, then hang up")
    add("--refuse-after", type=int, metavar="N", help="refuse connections after N chats")
    add("--gather", type=int, default=0, metavar="N", help="hold replies until N chats have come")
    add("--job-polls", type=int, default=1, metavar="N", help="a job is still running at its first N polls")
    args = parser.parse_args()
    faults = Faults(args.delay, args.record_delay, tuple(args.drop), args.refuse_after, args.gather, args.job_polls)
    try:
        provider = SimulatedProvider(faults, args.port)
    except (OSError, OverflowError) as error:
        parser.error(f"can't listen on port {args.port} ({error}); try --port 0")
    with provider, suppress(KeyboardInterrupt):
        print(provider.openrouter_url if args.openrouter else provider.base_url, flush=True)
        threading.Event().wait()


if __name__ == "__main__":
    main()
