"""Seeding the global generators. A script that seeds them itself draws what it would under plain Python."""

import random
import sys
from binascii import crc32
from typing import Any

from ledger.tap.hooks import when_imported

_registered = _seed = 0


def install(seed: int) -> None:
    global _registered, _seed
    _registered = _seed = seed
    random.seed(seed)
    when_imported("numpy.random", _seed_numpy)


def _seed_numpy(module: Any) -> None:
    module.seed(_seed)


def reseed(lane: str, task: int | None, *, numpy: bool = True) -> None:
    """A child process draws its own numbers, and the same ones in a replay."""
    global _seed
    _seed = crc32(f"{_registered} {task} {lane}".encode())
    random.seed(_seed)
    if numpy and "numpy.random" in sys.modules:
        _seed_numpy(sys.modules["numpy.random"])
