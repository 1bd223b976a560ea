"""Exact intervals and tests for counts. All intervals are 95%."""

import bisect
import math
from typing import Any, Self

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray
from scipy import special  # scipy.stats takes seconds to import

ALPHA = 0.05
HOUR, DAY = 3600, 86400
MINUTES_A_DAY = 24 * 60
_FEWEST_TO_FIT = 10
_SHAPES = 0.02, 50.0

Array = NDArray[Any]
Interval = tuple[float, float | None]
"""A confidence interval. A high end of None is unbounded."""


def per(amount: float | None, count: float) -> float | None:
    """Divide, or return None where nothing was counted or the amount is not known."""
    return amount / count if amount is not None and count else None


def mean_time_interval(count: int, exposure: float) -> Interval:
    """Bound exposure / count for Poisson events. With no event, the bound is one-sided."""
    if not count:
        return exposure / -math.log(ALPHA), None
    return (
        exposure / float(special.gammaincinv(count + 1, 1 - ALPHA / 2)),
        exposure / float(special.gammaincinv(count, ALPHA / 2)),
    )


def share_interval(count: int, of: int) -> tuple[float, float]:
    """Return the Clopper-Pearson interval of a share."""
    return (
        float(special.betaincinv(count, of - count + 1, ALPHA / 2)) if count else 0.0,
        float(special.betaincinv(count + 1, of - count, 1 - ALPHA / 2)) if count < of else 1.0,
    )


class Proportion(Struct, frozen=True):
    count: int
    of: int
    share: float | None
    ci95: tuple[float, float]

    @classmethod
    def among(cls, flags: Array) -> Self:
        count, of = int(flags.sum()), len(flags)
        return cls(count, of, per(count, of), share_interval(count, of))


class RateRatio(Struct, frozen=True):
    ratio: float | None
    ci95: Interval
    p_value: float

    @property
    def significant(self) -> bool:
        return self.p_value < ALPHA


def rate_ratio(count: int, exposure: float, other_count: int, other_exposure: float) -> RateRatio:
    """Compare two rates by the exact conditional test: given their sum, a count is binomial."""
    total, scale = count + other_count, other_exposure / exposure
    low, high = share_interval(count, total)
    even = 1 / (1 + scale)
    tail = min(special.bdtr(count, total, even), special.bdtrc(count - 1, total, even))
    return RateRatio(
        per(count * scale, other_count),
        (scale * low / (1 - low), per(scale * high, 1 - high)),
        min(1.0, 2 * float(tail)),
    )


def q_values(p_values: Array) -> Array:
    """Return the false-discovery rate at which each would be flagged (Benjamini-Hochberg)."""
    order = np.argsort(p_values)
    scaled = p_values[order] * len(order) / np.arange(1, len(order) + 1)
    adjusted = np.empty(len(order))
    adjusted[order] = np.minimum.accumulate(scaled[::-1])[::-1]
    return adjusted


def binomial_spares(
    nodes: int, availability: float, target: float, *, spares_fail: bool
) -> tuple[int, float]:
    """Return the fewest spares that meet the target if failures are independent, and their share."""

    def covered(spares: int) -> float:
        exposed = nodes + spares if spares_fail else nodes
        return float(special.bdtr(min(spares, exposed), exposed, 1 - availability))

    plenty = 1
    while covered(plenty) < target:
        plenty *= 2
    spares = bisect.bisect_left(range(plenty), target, key=covered)
    return spares, covered(spares)


def quantile(lengths: Array, ended: Array, share: float) -> float | None:
    """Estimate a quantile by Kaplan-Meier, or return None if too many have not ended."""
    order = np.lexsort((~ended, lengths))
    lengths, ended = lengths[order], ended[order]
    surviving = np.cumprod(1 - ended / np.arange(len(order), 0, -1))
    reached, passed = (lengths[surviving <= 1 - share + slack] for slack in (1e-9, -1e-9))
    if not len(reached):
        return None
    # Where the curve rests at this very share, the middle, as for a plain median.
    return float(reached[0] + (passed if len(passed) else reached)[0]) / 2


class Weibull(Struct, frozen=True):
    shape: float
    """The shape: below 1, failures come early or repeat; 1 is memoryless; above 1 is wear."""
    shape_ci95: tuple[float, float]
    scale_hours: float
    ended: int
    censored: int


def fit_weibull(hours: Array, ended: Array) -> Weibull | None:
    """Fit by maximum likelihood, or return None if the times are too few or all alike."""
    hours, ended = hours[hours > 0], ended[hours > 0]
    if (count := int(ended.sum())) < _FEWEST_TO_FIT:
        return None
    logs = np.log(hours / hours.max())  # so that no power overflows

    def slope(shape: float) -> float:
        """Return the log-likelihood's slope with the scale at its best. It only falls."""
        return float(
            1 / shape + logs[ended].mean() - np.average(logs, weights=np.exp(shape * logs))
        )

    low, high = _SHAPES
    if slope(high) > 0 or slope(low) < 0:
        return None
    while high / low > 1 + 1e-9:
        shape = math.sqrt(low * high)
        low, high = (shape, high) if slope(shape) > 0 else (low, shape)
    weights = np.exp(low * logs)
    information = count * (1 + low**2 * float(np.cov(logs, aweights=weights, ddof=0)))
    margin = math.exp(1.96 / math.sqrt(information))
    scale = float(hours.max() * (weights.sum() / count) ** (1 / low))
    return Weibull(low, (low / margin, low * margin), scale, count, len(hours) - count)
