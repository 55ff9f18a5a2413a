"""The routing demo shows the arms side by side, and that the prefix is all that differs between them."""

from samples.demo import Demo


def present(demo: Demo) -> None:
    demo.run("ledger", "show", "--by", "arm")
    demo.say("The two model arms' first requests differ (exit 1), and by the prefix alone:")
    demo.run("ledger", "diff", "r1", "r1", "--left", "arm=uncalibrated", "--right", "arm=calibrated", expect=1)
