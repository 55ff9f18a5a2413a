import math
from statistics import fmean, stdev

import pytest

from ledger.views.intervals import mean_interval

T_TABLE = {1: 12.7062, 2: 4.3027, 3: 3.1824, 4: 2.7764, 9: 2.2622, 30: 2.0423, 200: 1.9719, 250: 1.9695, 1000: 1.9623}


@pytest.mark.parametrize(("df", "critical"), T_TABLE.items())
def test_the_width_follows_the_printed_t_table(df, critical):
    values = [n * n % 7 for n in range(df + 1)]
    low, high = mean_interval(iter(values))
    assert (low + high) / 2 == pytest.approx(fmean(values))
    assert (high - low) / 2 / (stdev(values) / math.sqrt(df + 1)) == pytest.approx(critical, abs=6e-5)


@pytest.mark.parametrize("values", [[], [1], [1, math.nan], [1, math.inf], [-1.7e308, 1.7e308]])
def test_there_is_no_interval_without_two_finite_values_and_finite_bounds(values):
    assert mean_interval(values) is None


def test_equal_values_give_a_point():
    assert mean_interval([0.1] * 3) == (0.1, 0.1)


def test_huge_values_do_not_overflow():
    assert mean_interval([1e200, 3e200]) == pytest.approx((2e200 - 12.7062e200, 2e200 + 12.7062e200), rel=1e-5)
