"""The machine that answers a study: recorded, live, wait or stop.

It has no I/O, clock or thread. `Engine.receive` takes one of the `inputs` and the time, and returns `effects` for
the runner to carry out in order. docs/architecture.md follows a request through it.
"""
