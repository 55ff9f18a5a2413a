"""Installs the tap in every Python process of a study, and then runs the `sitecustomize` that this one hides."""

import os
import sys


def _start() -> None:
    here = os.path.dirname(__file__)
    sys.path[:] = [path for path in sys.path if path != here]
    if "SEALTRAIL_TAP" in os.environ:
        try:
            from ledger.tap.install import install

            install()
        except BaseException as error:
            # Going on would send calls that nothing records. In an action, its result is the record.
            if not (isinstance(error, ImportError) and "SEALTRAIL_IN_ACTION" in os.environ):
                sys.stderr.write(
                    f"sealtrail can't record {sys.executable}: {error!r}. Install sealtrail for that interpreter,"
                    " or start it inside a @ledger.action.\n"
                )
                os._exit(2)
    this = sys.modules.pop(__name__)
    try:
        __import__(__name__)
    except ImportError as error:
        if error.name != __name__:
            raise
    finally:
        sys.modules.setdefault(__name__, this)


_start()
