"""Hypothesis strategies for storable values."""

import collections

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st

seeded = settings(
    derandomize=True, database=None, deadline=None, max_examples=100, suppress_health_check=list(HealthCheck)
)

texts = st.text(st.sampled_from('a$"\\\né😀\x00\ud83d\ude00'), max_size=4) | st.sampled_from(["$tuple", "$dict"])
hashable = st.one_of(
    st.none(),
    st.booleans(),
    st.integers(),
    st.sampled_from([2**63 - 1, 2**63, -(2**63), -(2**63) - 1, 2**64]),
    st.floats(allow_nan=False),
    texts,
    st.binary(max_size=4),
    st.dates(),
    st.uuids(),
    st.fractions(),
)
leaves = hashable | st.floats() | st.decimals() | st.timedeltas() | st.datetimes() | st.times()
values = st.recursive(
    leaves,
    lambda inner: st.one_of(
        st.lists(inner, max_size=3),
        st.lists(inner, max_size=3).map(tuple),
        st.dictionaries(texts, inner, max_size=3),
        st.dictionaries(hashable, inner, max_size=3),
        st.dictionaries(hashable, inner, max_size=3).map(collections.OrderedDict),
        st.frozensets(hashable, max_size=3),
    ),
    max_leaves=8,
)
