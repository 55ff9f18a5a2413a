"""Comparing two revisions, or two arms. `compare.compare` is the way in."""
