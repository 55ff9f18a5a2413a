import collections
import dataclasses
import math
import sys

import numpy as np
import pydantic
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ledger.values import canonical, to_tree
from ledger.values.tolerance import compare, explain
from tests.support.value_strategies import seeded, values

NEAR = math.nextafter(0.3, 1)


@dataclasses.dataclass
class Fit:
    slope: float


class Reply(pydantic.BaseModel):
    p: float
    n: int = 0


def verdict(recorded, computed, ulps=0):
    return compare(to_tree(recorded), to_tree(computed), ulps)


WRAPPERS = [
    lambda x: x,
    lambda x: {"a": [(1, x)]},
    lambda x: {2: Fit(x)},
    lambda x: np.array([[0, x]], type(x)),
    lambda x: collections.defaultdict(float, a=x),
]


@seeded
@given(
    st.sampled_from([np.float16, np.float32, np.float64]),
    st.floats(-1000, 1000).filter(lambda x: abs(x) > 0.01),
    st.integers(1, 9),
    st.sampled_from(WRAPPERS),
)
def test_the_tolerance_is_counted_in_the_floats_own_width(width, start, steps, wrap):
    moved = start = width(start)
    for _ in range(steps):
        moved = np.nextafter(moved, width(np.inf))
    assert verdict(wrap(start), wrap(moved), steps) == "within"
    assert verdict(wrap(moved), wrap(start), steps - 1) == "beyond"
    assert f"({steps} ULP" in explain(to_tree(wrap(start)), to_tree(wrap(moved)))


@seeded
@given(values, values)
def test_only_identical_values_are_exact_and_any_difference_gets_one_line(a, b):
    a, b = to_tree(a), to_tree(b)
    assert compare(a, a, 3) == "exact"
    assert compare(a, b, 3) == compare(b, a, 3)
    assert (compare(a, b, 3) == "exact") == (canonical(a) == canonical(b)) == (explain(a, b) == "no difference")
    assert explain(a, b).isprintable()
    assert len(explain(a, b)) < 320


@pytest.mark.parametrize(
    ("recorded", "computed"),
    [(0.0, -0.0), (5e-324, -5e-324), (complex(1, 0.3), complex(1, NEAR)), (Reply(p=0.3), Reply(p=NEAR))],
)
def test_near_floats_are_within_a_tolerance_and_beyond_none(recorded, computed):
    assert (verdict(recorded, computed, 2), verdict(recorded, computed)) == ("within", "beyond")


@pytest.mark.parametrize(
    ("recorded", "computed"),
    [
        (1, 2),
        (1, 1.0),
        (sys.float_info.max, math.inf),
        (math.nan, 0.0),
        ([0.3], (NEAR,)),
        ([0.3], [NEAR, None]),
        ([0.3, "a"], [NEAR, "b"]),
        ({"a": 0.3}, {"a": NEAR, "b": None}),
        ({0.3: 1}, {NEAR: 1}),
        (np.float32(0.5), np.float64(0.5)),
        (np.zeros((1, 2)), np.zeros((2, 1))),
        (Reply(p=0.3), Reply(p=NEAR, n=0)),
        (collections.OrderedDict(a=0.3, b=1), collections.OrderedDict(b=1, a=NEAR)),
    ],
)
def test_no_tolerance_covers_anything_but_finite_floats(recorded, computed):
    assert verdict(recorded, computed, 10**30) == "beyond"


@pytest.mark.parametrize(
    ("recorded", "computed", "line"),
    [
        (
            {"f": [Fit(0.3)]},
            {"f": [Fit(NEAR)]},
            f'at ["f"][0].slope: recorded 0.3, computed {NEAR} (1 ULP apart)',
        ),
        ([1], [1, None], "at [1]: recorded nothing, computed null"),
        ([1], (1,), "recorded [1] (list), computed [1] (tuple)"),
        (0.5, 0.75, "recorded 0.5, computed 0.75"),
        ("x" * 99 + "a", "x" * 99 + "b", f'recorded ...{"x" * 25}a", computed ...{"x" * 25}b"'),
    ],
)
def test_explain_says_where_and_what(recorded, computed, line):
    assert explain(to_tree(recorded), to_tree(computed)) == line


def test_explain_passes_over_what_the_tolerance_allows():
    assert explain([0.3, 1], [NEAR, 2], ulps=1) == "at [1]: recorded 1, computed 2"
