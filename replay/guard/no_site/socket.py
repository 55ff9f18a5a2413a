"""Holds a Python that was started with -S, in a replay whose connections the kernel doesn't block.

Such a process never loads `sitecustomize`, but it does follow PYTHONPATH, which leads here. So it loads that now, on
its way to the network. Every process then gets the standard library's `socket` in place of this module.
"""

import os
import sys

sys.path[:] = [path for path in sys.path if path != os.path.dirname(__file__)]
del sys.modules[__name__]
__import__(__name__)
if sys.flags.no_site:
    __import__("sitecustomize")
