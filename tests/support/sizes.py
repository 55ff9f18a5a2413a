"""How much the sweeps and the fuzzers do. LONG_TESTS=1 chooses their long form."""

import os


def sized(usual, long):
    return long if os.environ.get("LONG_TESTS") == "1" else usual
