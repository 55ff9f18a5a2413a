"""Seeds. A generator that the study seeds itself draws what it would under plain Python.

The global generators are seeded from the registration. Any other that has no seed gets a recorded one.
"""

import random
import sys
from binascii import crc32
from posix import urandom
from typing import Any

from ledger.tap.ambient import readers, tape
from ledger.tap.hooks import when_imported
from ledger.tap.wrappers import wraps

_registered = _seed = 0


def install(seed: int) -> None:
    global _registered, _seed
    _registered = _seed = seed
    random.seed(seed)
    when_imported("numpy.random", _seed_numpy)
    when_imported("torch", _seed_torch)
    when_imported("numpy.random.bit_generator", _tape_numpy_seeds)
    _tape_seeds()


def _recorded_seed(bits: int) -> int | None:
    """None where the generator is left to seed itself."""
    reader = readers.find(sys._getframe(2))
    if reader is None or reader.signs:
        return None
    return int(tape.read("seed", lambda: urandom(bits // 8).hex(), reader.site), 16)


def _tape_seeds() -> None:
    seed = random.Random.seed

    @wraps(seed)
    def seed_as_recorded(self: Any, a: Any = None, version: int = 2) -> None:
        seed(self, _recorded_seed(128) if a is None else a, version)

    random.Random.seed = seed_as_recorded  # type: ignore[method-assign]
    random.seed = random._inst.seed


def _tape_numpy_seeds(module: Any) -> None:
    """Every NumPy generator with no seed asks this one function for it."""
    if (randbits := getattr(module, "randbits", None)) is not None:
        module.randbits = lambda bits: _recorded_seed(bits) or randbits(bits)


def _seed_numpy(module: Any) -> None:
    module.seed(_seed)


def _seed_torch(torch: Any) -> None:
    if hasattr(torch, "default_generator"):
        torch.default_generator.manual_seed(_seed)


def reseed(lane: str, task: int | None, *, numpy: bool = True) -> None:
    """A child process draws its own numbers, and the same ones in a replay."""
    global _seed
    _seed = crc32(f"{_registered} {task} {lane}".encode())
    random.seed(_seed)
    if numpy and "numpy.random" in sys.modules:
        _seed_numpy(sys.modules["numpy.random"])
