"""Flipped bits and cut files: a finding, a refusal, or the same content. Never a pass on other content."""

import random
from collections import Counter

import pytest

from ledger.chain.store import Store
from tests.spec.verdicts import ours

PAGE_BYTES = 4096


def content(path):
    """Read both by a scan and by a search for each seq."""
    with Store(path) as store:
        return list(store.select()), [store.event(seq) for seq in range(store.size, 0, -1)]


def verdicts(path, images):
    expected, counts = content(path), Counter()
    for what, image in images:
        path.write_bytes(image)
        verdict = ours(path)[0]
        assert verdict in ("broken", "unusable") or (verdict == "holds" and content(path) == expected), what
        counts[verdict] += 1
    print(dict(counts))
    return counts


def flipped(image, bits):
    for bit in bits:
        changed = bytearray(image)
        changed[bit // 8] ^= 1 << bit % 8
        yield f"bit {bit}", changed


def test_a_sample_of_flipped_bits(recorded):
    image, rng = (recorded / "study.ledger").read_bytes(), random.Random(0)
    starts = [
        0,
        *range(100, 108),
        *(page + at for page in range(PAGE_BYTES, len(image), PAGE_BYTES) for at in range(16)),
    ]
    places = [*range(100), *starts, *rng.sample(range(len(image)), 700)]
    counts = verdicts(recorded / "study.ledger", flipped(image, (8 * at + rng.randrange(8) for at in places)))
    assert counts.keys() == {"broken", "unusable", "holds"}


@pytest.mark.heavy
def test_a_flipped_bit_in_every_byte(recorded):
    image, rng = (recorded / "study.ledger").read_bytes(), random.Random(1)
    bits = (8 * at + rng.randrange(8) for at in range(len(image)))
    assert verdicts(recorded / "study.ledger", flipped(image, bits))["broken"] > len(image) // 2


def test_a_cut_at_or_inside_any_page_never_passes(recorded):
    image = (recorded / "study.ledger").read_bytes()
    sizes = [page + more for page in range(0, len(image), PAGE_BYTES) for more in (0, 50, 2000, PAGE_BYTES - 40)]
    assert verdicts(recorded / "study.ledger", ((size, image[:size]) for size in sizes)).keys() == {
        "broken",
        "unusable",
    }


def test_a_page_zeroed_or_put_in_anothers_place_never_passes(recorded):
    image = (recorded / "study.ledger").read_bytes()
    pages = [image[at : at + PAGE_BYTES] for at in range(0, len(image), PAGE_BYTES)]
    images = (
        (at, b"".join([*pages[:at], other, *pages[at + 1 :]]))
        for at in range(len(pages))
        for other in (bytes(PAGE_BYTES), *pages[:at], *pages[at + 1 :])
    )
    assert verdicts(recorded / "study.ledger", images).keys() == {"broken", "unusable"}


@pytest.mark.parametrize("arguments", [["verify"], ["show"], ["run", "study.py"]], ids=lambda each: each[0])
def test_a_command_reports_a_cut_file_and_leaves_it(recorded, arguments):
    path = recorded / "study.ledger"
    path.write_bytes(path.read_bytes()[: 2 * PAGE_BYTES])
    before = recorded.snapshot()
    done = recorded.ledger(*arguments, code=1)
    assert "the file is damaged" in done.stdout + done.stderr
    assert recorded.snapshot() == before
