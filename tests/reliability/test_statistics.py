"""Against scipy.stats, which the product does without, as it is slow to import."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from nodeward.reliability import statistics


def test_the_exact_poisson_interval():
    assert statistics.mean_time_interval(24, 2_130_432) == pytest.approx((59_659, 138_544), abs=1)
    assert statistics.mean_time_interval(0, 2996) == (pytest.approx(1000, abs=0.1), None)


@given(st.integers(0, 60), st.integers(1, 60))
def test_shares_have_clopper_pearson_intervals(count, rest):
    for k in (count, count + rest):
        expected = stats.binomtest(k, count + rest).proportion_ci()
        assert statistics.share_interval(k, count + rest) == pytest.approx(expected, abs=1e-9)


@given(st.integers(1, 80), st.integers(0, 80), st.floats(0.1, 10))
def test_a_ratio_is_significant_when_its_interval_leaves_out_1(count, other, exposure):
    found = statistics.rate_ratio(count, exposure, other, 1)
    low, high = found.ci95
    assert found.significant == (low > 1 or (high is not None and high < 1))
    assert found.ratio == (pytest.approx(count / exposure / other) if other else None)


@given(st.lists(st.floats(0, 1), min_size=1, max_size=30))
def test_the_false_discovery_correction(p_values):
    expected = stats.false_discovery_control(p_values)
    assert statistics.q_values(np.array(p_values)) == pytest.approx(expected)


@given(st.lists(st.integers(0, 20), min_size=1, max_size=30))
def test_with_nothing_censored_the_median_is_the_plain_one(lengths):
    lengths = np.array(lengths, float)
    assert statistics.quantile(lengths, lengths >= 0, 0.5) == np.median(lengths)


def test_censored_lengths_raise_the_median_or_hide_it():
    lengths = np.array([1.0, 2, 3, 4, 5])
    assert statistics.quantile(lengths, np.array([True, False, False, True, True]), 0.5) == 4
    assert statistics.quantile(lengths, lengths < 2, 0.5) is None


@pytest.mark.parametrize("shape", [0.4, 1, 2.6])
def test_the_weibull_fit_with_censoring(shape):
    random = np.random.default_rng(1)
    lives, watched = 500 * random.weibull(shape, 400), random.uniform(0, 1000, 400)
    hours, ended = np.minimum(lives, watched), lives < watched
    found = statistics.fit_weibull(hours, ended)
    data = stats.CensoredData.right_censored(hours, ~ended)
    expected, _, scale = stats.weibull_min.fit(data, 1, floc=0, scale=500)
    assert (found.shape, found.scale_hours) == pytest.approx((expected, scale), rel=1e-3)


def test_the_shapes_interval_holds_the_truth_as_often_as_it_says():
    random, held = np.random.default_rng(2), 0
    for _ in range(300):
        lives = random.weibull(0.7, 150)
        low, high = statistics.fit_weibull(np.minimum(lives, 1), lives < 1).shape_ci95
        held += low < 0.7 < high
    assert 0.92 < held / 300 < 0.98


def test_no_fit_of_few_or_of_equal_lengths():
    assert statistics.fit_weibull(np.arange(1.0, 9), np.ones(8, bool)) is None
    assert statistics.fit_weibull(np.full(20, 7.0), np.ones(20, bool)) is None
