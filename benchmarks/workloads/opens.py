"""Opens one project file as many times as the argument says."""

import os
import sys

for _ in range(int(sys.argv[1])):
    os.close(os.open("opens.py", os.O_RDONLY))
print("opened")
