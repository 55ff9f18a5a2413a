"""Runs a command, and writes its seconds, its processor seconds and its peak memory in MB to a file.

A process inherits its parent's peak memory, so the parent has to be as small as this one.
"""

import os
import sys
import time

_, report, *command = sys.argv
began = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawnp(command[0], command, os.environ), 0)
seconds = time.perf_counter() - began
with open(report, "w") as file:
    print(seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024, file=file)
sys.exit(os.waitstatus_to_exitcode(status))
