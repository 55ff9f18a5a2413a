"""The base class of the errors that the user can fix."""

import sys


class Unusable(Exception):
    """Bad usage, or a file that can't be used. The message says what to do next; commands exit 2."""

    exit_code = 2


def require_unix(what: str) -> None:
    """Evidence can be read and checked anywhere. Running a study, or adding to a ledger, needs Unix."""
    if sys.platform == "win32":
        raise Unusable(
            f"{what} needs Linux or macOS. On Windows, use WSL (`wsl --install`) and install sealtrail there."
            " `ledger verify`, `ledger show`, `ledger report` and `seals check` work here."
        )
