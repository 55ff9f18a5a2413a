"""A reused reply comes at once, and the study's clocks still show the time that it took when it was paid for.

Each lane's clocks run ahead by the time that its own calls were spared, so calls side by side don't add up.
"""


class Lead:
    """How far one lane's clocks are ahead. A lane begins where its parent is, and takes its parent along."""

    __slots__ = ("_parent", "last_s", "seconds")

    def __init__(self, parent: "Lead | None" = None) -> None:
        self._parent = parent
        self.seconds: float = parent.seconds if parent else 0.0
        self.last_s = 0.0
        """The time that the lane's latest call was spared."""

    def add(self, seconds: float) -> None:
        self.last_s = seconds
        self.seconds += seconds
        lead = self._parent
        while lead is not None and lead.seconds < self.seconds:  # it may be waiting for this lane, and timing that
            lead.seconds, lead = self.seconds, lead._parent
