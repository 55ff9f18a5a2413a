"""The kernel watch, which sees each file and connection that a study's processes open."""

UNWATCHED_FLAG = 1 << 30
"""Linux ignores this flag of `open`. The tap sets it to read installed files, and the filter lets that pass."""
