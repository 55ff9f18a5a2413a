"""How the runner and the taps agree on an orderly end. They use files, since a signal handler can't wait for a reply.

The names are those of files in the runner's private folder.
"""

import _signal as signal  # type: ignore[import-not-found]  # `signal` costs each study process a millisecond

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
NOTICE = signal.SIGURG
"""Tells the runner to look for OUTPUT_CLOSED and UNTAPPED. It does nothing to a process that doesn't handle it."""

RUNNER = "runner"
"""Holds the runner's process id, and then the inode of its standard error."""
STOPPING = "stopping"
"""Exists once the runner has had a stop signal."""
DRAINED = "drained"
"""Exists once no call is in flight after that. The runner then sends the signal to the whole study."""
FAILED = "failed"
"""Exists once the command has ended with an error."""
OUTPUT_CLOSED = "output-closed"
"""Exists once the study has written to an output that nobody reads any more."""
UNTAPPED = "untapped"
"""Holds the message of a Python without sealtrail that was stopped as it tried to connect."""
WORKING = "working"
"""Each Python process that a shell started holds a shared lock on this, unless it is a server."""
