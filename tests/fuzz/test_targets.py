import random
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.fuzz.targets import TARGETS
from tests.support.sizes import sized

TOKENS = [b"null", b"true", b"-1", b"0", b"1e999", b"1.5", b"9" * 30, b"[]", b"{}", b'""', b'"\\ud800"', b"\xff", b""]


def mutated(seed, rng):
    """One word, number or string is replaced: by another of the seed's, or by an awkward one."""
    spans = [found.span() for found in re.finditer(rb'"[^"\n]*"|[\w.]+|.', seed)]
    (start, end), other = rng.choice(spans), seed[slice(*rng.choice(spans))]
    return seed[:start] + rng.choice([*TOKENS, *[other] * 4]) + seed[end:]


@pytest.mark.parametrize("count", [150, pytest.param(sized(1_000, 20_000), marks=pytest.mark.heavy)])
@pytest.mark.parametrize("name", TARGETS)
def test_seeded_mutations_find_no_fault(name, count):
    target, make_seeds = TARGETS[name]
    seeds, rng = make_seeds(), random.Random(0)
    for data in (*seeds, *(mutated(rng.choice(seeds), rng) for _ in range(count))):
        target(data)


@pytest.mark.heavy
@pytest.mark.parametrize("name", TARGETS)
def test_atheris_finds_no_fault(name, tmp_path):
    pytest.importorskip("atheris")
    command = [sys.executable, "-m", "tests.fuzz.run", name, tmp_path, f"-max_total_time={sized(2, 30)}"]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, errors="replace", check=False)
    assert done.returncode == 0, (done.stdout + done.stderr)[-4000:]
    print(re.search(r"Done \d+ runs", done.stderr)[0])
