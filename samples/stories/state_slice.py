"""The state slice demo shows the scores of each kind of context."""

from samples.demo import Demo


def present(demo: Demo) -> None:
    demo.run("ledger", "show", "--by", "condition")
