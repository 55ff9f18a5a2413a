"""What the study API raises."""


class Stopped(BaseException):
    """The recorder refused to go on. It is no `Exception`, because SDKs retry on those.

    `ends` says how far the refusal reaches: the "cell", the "run", or the whole "revision".
    """

    __module__ = "ledger"

    def __init__(self, message: str, ends: str = "run") -> None:
        super().__init__(message)
        self.ends = ends


class Rejected(Exception):
    """Raised by an action's `check` to turn the action down. The rejection is recorded and counted."""

    __module__ = "ledger"
