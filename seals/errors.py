"""The base of every error that is the user's to mend."""


class Unusable(Exception):
    """Bad usage, or a file that can't be used. The message says what to do next; commands exit 2."""

    exit_code = 2
