"""Where this process's objects lie, so that an address in its output can be told from a result that looks like one."""

import os
import posix
import re

_SLACK_BYTES = 1 << 30
_TOO_LARGE_FOR_A_POOL = 1024
_known: set[tuple[int, int]] = set()


def new_regions() -> list[tuple[int, int]]:
    """Python keeps small objects in pools and others on the C heap. Neither spreads further than the process grew."""
    reach = _peak_bytes() + _SLACK_BYTES
    samples = id(object()), id(bytes(_TOO_LARGE_FOR_A_POOL))
    regions = [(max(sample - reach, sample // 2), min(sample + reach, sample * 64)) for sample in samples]
    rough = {(low >> 24, high >> 24): (low, high) for low, high in regions}
    new = [region for key, region in rough.items() if key not in _known]
    _known.update(rough)
    return new


def _peak_bytes() -> int:
    """The most address space that the process has had, where the system says."""
    try:
        handle = posix.open("/proc/self/status", os.O_RDONLY)
    except OSError:
        return 0
    try:
        found = re.search(rb"VmPeak:\s*(\d+)", posix.read(handle, 1 << 16))
    finally:
        posix.close(handle)
    return int(found[1]) << 10 if found else 0
