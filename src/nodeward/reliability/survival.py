"""Lengths of time of which some are censored: they had not ended when the record did."""

import math

import numpy as np
from msgspec import Struct

from nodeward.reliability.statistics import Array

_FEWEST_TO_FIT = 10
_SHAPES = 0.02, 50.0


def quantile(lengths: Array, ended: Array, share: float) -> float | None:
    """Kaplan-Meier. None if too many are still going to tell."""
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
    """Below 1, failures come early or repeat; 1 is memoryless; above 1 is wear."""
    shape_ci95: tuple[float, float]
    scale_hours: float
    ended: int
    censored: int


def fit_weibull(hours: Array, ended: Array) -> Weibull | None:
    """Maximum likelihood. None if there are too few, or all are alike."""
    hours, ended = hours[hours > 0], ended[hours > 0]
    if (count := int(ended.sum())) < _FEWEST_TO_FIT:
        return None
    logs = np.log(hours / hours.max())  # so that no power overflows

    def slope(shape: float) -> float:
        """Of the log-likelihood with the scale at its best. It only falls."""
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
