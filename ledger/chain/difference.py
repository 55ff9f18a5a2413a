"""Finding what a body shares with an earlier one, at the speed of memcmp."""

PROBE_BYTES = 48
MIN_COPY_BYTES = 64
MAX_SEARCHES = 32

Copy = tuple[int, int, int]
"""Offset in the new bytes, offset in the base, length."""


def common_length(new: bytes, base: bytes, at: int, source: int) -> int:
    """How many bytes agree from `new[at]` and `base[source]` onwards."""
    view = memoryview(base)
    low, high = 0, min(len(new) - at, len(base) - source)
    while low < high:
        middle = (low + high + 1) // 2
        if new.startswith(view[source + low : source + middle], at + low):
            low = middle
        else:
            high = middle - 1
    return low


def _backward(new: bytes, base: bytes, at: int, source: int, most: int) -> int:
    """How many bytes agree just before `new[at]` and `base[source]`."""
    view = memoryview(base)
    low, high = 0, min(most, source)
    while low < high:
        middle = (low + high + 1) // 2
        if new.startswith(view[source - middle : source - low], at - middle):
            low = middle
        else:
            high = middle - 1
    return low


def shared(new: bytes, base: bytes) -> list[Copy]:
    """The stretches of `new` that can be copied from `base`, in order: a common start, moved parts, a common end."""
    copies: list[Copy] = []
    done, source = new.find(b"\n") + 1, base.find(b"\n") + 1
    if (length := common_length(new, base, done, source)) >= MIN_COPY_BYTES:
        copies.append((done, source, length))
        done, source = done + length, source + length
    ending = _backward(new, base, len(new), len(base), len(new) - done)
    end = len(new) - ending if ending >= MIN_COPY_BYTES else len(new)

    at, stride = done, PROBE_BYTES
    for _ in range(MAX_SEARCHES):
        if at + PROBE_BYTES > end:
            break
        found = base.find(new[at : at + PROBE_BYTES], source)
        if found >= 0:
            before = _backward(new, base, at, found, at - done)
            after = min(common_length(new, base, at, found), end - at)
            if before + after >= MIN_COPY_BYTES:
                copies.append((at - before, found - before, before + after))
                done = at = at + after
                stride = PROBE_BYTES
                continue
        at, stride = at + stride, stride * 2
    if end < len(new):
        copies.append((end, len(base) - ending, ending))
    return copies
