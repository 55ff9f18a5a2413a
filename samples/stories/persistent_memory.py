"""The memory demo shows the four conditions side by side, and then the study's own report."""

from samples.demo import Demo


def present(demo: Demo) -> None:
    demo.run("ledger", "show", "--by", "condition")
    demo.run("python", "report.py")
