"""Whole jobs, simulated many times over, to see how many nodes are away for repair at once.

A spare takes a failed node's place at once and does not fail while it waits, so the job's nodes
fail at a steady rate. Each run starts in a fleet that has long been running.
"""

from typing import NamedTuple

import numpy as np

from nodeward.reliability.statistics import Array

_MOST_RUNS, _FEWEST_RUNS = 40_000, 100
_BUDGET, _BATCH = 16_000_000, 10_000
"""How many failures to simulate: in all runs, and in a batch that stays in a core's cache."""


class Failures(NamedTuple):
    per_hour: float
    """The rate of failures among all of the job's nodes."""
    mttr_hours: float
    measured: Array | None = None
    """Repair times to draw from, in hours. Without them, they are exponential."""

    def repairs(self, random: np.random.Generator, size: tuple[int, int]) -> Array:
        if self.measured is None:
            return random.exponential(self.mttr_hours, size)
        return np.asarray(random.choice(self.measured, size))

    def remainders(self, random: np.random.Generator, size: tuple[int, int]) -> Array:
        """Draw the time left of repairs under way at some instant, which tend to be long ones."""
        if self.measured is None:
            return self.repairs(random, size)
        weights = self.measured / self.measured.sum()
        return np.asarray(random.choice(self.measured, size, p=weights) * random.random(size))


def peaks(failures: Failures, hours: float, seed: int) -> Array | None:
    """Return the most nodes down at once in each run, or None if the job is too large."""
    each = 1 + failures.per_hour * (hours + failures.mttr_hours)
    runs, batch = min(_MOST_RUNS, int(_BUDGET / each)), max(1, int(_BATCH / each))
    if runs < _FEWEST_RUNS:
        return None
    random = np.random.default_rng(seed)
    sizes = [min(batch, runs - done) for done in range(0, runs, batch)]
    return np.concatenate([_run(failures, hours, size, random) for size in sizes])


def _run(failures: Failures, hours: float, runs: int, random: np.random.Generator) -> Array:
    """Simulate runs, each as a row of failures and returns. What does not happen is at infinity."""
    already = _present(random.poisson(failures.per_hour * failures.mttr_hours, runs))
    coming = _present(random.poisson(failures.per_hour * hours, runs))
    failing = np.where(coming, random.random(coming.shape) * hours, np.inf)
    returning = [
        np.where(already, failures.remainders(random, already.shape), np.inf),
        failing + failures.repairs(random, coming.shape),
    ]
    # Times that are not negative sort as their bits do, and the lowest bit can carry the kind.
    # Returns get 0, so that a repair that takes no time takes no spare.
    events = np.hstack([failing.view(np.int64) | 1, np.hstack(returning).view(np.int64) & ~1])
    events.sort(axis=1)
    changes = np.where(events < np.float64(hours).view(np.int64), 2 * (events & 1) - 1, 0)
    return np.asarray(already.sum(axis=1) + changes.cumsum(axis=1).max(axis=1, initial=0))


def _present(counts: Array) -> Array:
    return np.asarray(np.arange(counts.max()) < counts[:, None])
