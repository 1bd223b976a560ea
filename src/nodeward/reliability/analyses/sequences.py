"""Errors in sequence: how long each goes on, which others follow it, and how memory errors end."""

from collections import Counter
from collections.abc import Iterator
from itertools import pairwise
from typing import Literal

import numpy as np
import polars as pl
from msgspec import Struct

from nodeward.reliability import xids
from nodeward.reliability.fleet import by_model
from nodeward.reliability.statistics import HOUR, Array, Proportion, share_interval
from nodeward.sources.nvidia.catalog import (
    CONTAINED,
    DOUBLE_BIT,
    REMAP_FAILED,
    ROW_REMAP,
    UNCONTAINED,
)

WINDOW_SECONDS = 5
Reach = Literal["gpu", "node"]
_WIDER_WINDOWS = 10, 60, HOUR
MEMORY_STAGES = (
    ("uncorrectable",),
    ("remapped", "no_remap_logged", "remap_failed"),
    ("contained", "no_containment_logged", "uncontained"),
    ("no_reset", "reset_when_idle", "reset_now"),
)
_MEMORY_XIDS = [DOUBLE_BIT, ROW_REMAP, REMAP_FAILED, CONTAINED, UNCONTAINED]


class Persistence(Struct, frozen=True):
    """How long the errors of one Xid last, from their first line to their last."""

    model: str
    code: int
    count: int
    lines: int
    mean_seconds: float
    median_seconds: float
    p95_seconds: float
    longest_seconds: float


class WindowCount(Struct, frozen=True):
    window_seconds: float
    count: int


def persistence(errors: pl.DataFrame) -> list[Persistence]:
    seconds = (pl.col("last") - pl.col("first")).round(6)
    table = errors.group_by("model", "code").agg(
        pl.len(),
        pl.col("lines").sum(),
        mean=seconds.mean(),
        median=seconds.median(),
        p95=seconds.quantile(0.95, "linear"),
        longest=seconds.max(),
    )
    return [Persistence(*row) for row in table.sort("model", "code").iter_rows()]


def at_other_windows(errors: pl.DataFrame, window: float) -> list[WindowCount]:
    """Count errors at wider windows too. A hung GSP logs every 6 s, so 5 s makes many errors of it."""
    errors = xids.counted_errors(errors)
    counts = [WindowCount(window, len(errors))]
    for wider in (each for each in _WIDER_WINDOWS if each > window):
        chains = xids.chained(errors, ["gpu", "code"], "first", "last", wider)
        counts.append(WindowCount(wider, chains["chain"].n_unique()))
    return counts


class Propagation(Struct, frozen=True, rename={"source": "from", "target": "to"}):
    model: str
    source: int
    target: int
    scope: Reach
    """Where the second error is: on the same GPU, or on another of the same node."""
    count: int
    of: int
    probability: float
    ci95: tuple[float, float]
    mean_delay_seconds: float


def propagation(errors: pl.DataFrame) -> list[Propagation]:
    found: list[Propagation] = []
    for model, own in by_model(errors):
        found += _within("node", model, own)
        found += _within("gpu", model, own.sort("gpu", maintain_order=True))
    return sorted(found, key=lambda p: (p.model, p.scope, -p.count, p.source, p.target))


def _within(scope: Reach, model: str, errors: pl.DataFrame) -> Iterator[Propagation]:
    """Find which Xids follow which. The errors must be in order of time within each GPU or node."""
    codes, gpus, first, last = (errors[c].to_numpy() for c in ("code", "gpu", "first", "last"))
    places = gpus if scope == "gpu" else errors["id"].to_numpy()
    totals = dict(errors["code"].value_counts().iter_rows())
    for target in totals:
        before, after = _next_of(np.flatnonzero(codes == target), gpus, elsewhere=scope == "node")
        soon = np.round(first[after] - last[before], 6) <= WINDOW_SECONDS
        follows = soon & (places[before] == places[after])
        sources, delays = codes[before[follows]], (first[after] - first[before])[follows]
        for source in np.unique(sources).tolist():
            own, of = delays[sources == source], totals[source]
            count, delay = len(own), round(float(own.mean()), 6)
            interval = share_interval(count, of)
            yield Propagation(model, source, target, scope, count, of, count / of, interval, delay)


def _next_of(targets: Array, gpus: Array, *, elsewhere: bool) -> tuple[Array, Array]:
    """Return the rows that a target comes after, and the first such target for each."""
    rows = np.arange(len(gpus))
    places = np.searchsorted(targets, rows, side="right")
    if elsewhere:  # step over the targets on the row's own GPU
        changes = np.append(np.flatnonzero(np.diff(gpus[targets])) + 1, len(targets))
        nearest = np.minimum(places, len(targets) - 1)
        beyond = changes[np.searchsorted(changes, nearest, side="right")]
        places = np.where(gpus[targets[nearest]] == gpus, beyond, places)
    found = places < len(targets)
    return rows[found], targets[places[found]]


class Flow(Struct, frozen=True, rename={"source": "from", "target": "to"}):
    source: str
    target: str
    count: int


class MemoryPath(Struct, frozen=True):
    model: str
    counts: dict[str, int]
    """How many errors took each step of `MEMORY_STAGES`."""
    flows: list[Flow]
    relieved: Proportion
    """The errors that needed no reset at once."""


def memory_paths(errors: pl.DataFrame, window: float) -> Iterator[MemoryPath]:
    """Count each model's paths. A GPU's memory Xids within the window are about one error."""
    chains = xids.chained(
        errors.filter(pl.col("code").is_in(_MEMORY_XIDS)), ["gpu"], "first", "last", window
    )
    for model, own in by_model(chains):
        codes = own.group_by("chain").agg(pl.col("code").unique())["code"].to_list()
        paths = [_memory_path(set(logged)) for logged in codes]
        steps = Counter(step for path in paths for step in path)
        flows = Counter(pair for path in paths for pair in pairwise(path))
        order = [step for stage in MEMORY_STAGES for step in stage]
        yield MemoryPath(
            model,
            {step: steps[step] for step in order},
            [Flow(a, b, flows[a, b]) for a in order for b in order if flows[a, b]],
            Proportion.among(np.array([path[-1] != "reset_now" for path in paths])),
        )


def _memory_path(codes: set[int]) -> tuple[str, str, str, str]:
    """Name an error's step at each stage. Where both outcomes were logged, the worse counts."""
    remaps = {REMAP_FAILED: "remap_failed", ROW_REMAP: "remapped"}
    containments = {UNCONTAINED: "uncontained", CONTAINED: "contained"}
    if codes & {REMAP_FAILED, UNCONTAINED} or (DOUBLE_BIT in codes and CONTAINED not in codes):
        reset = "reset_now"
    else:  # a spare row is taken into use only by a reset
        reset = "reset_when_idle" if codes & {ROW_REMAP, DOUBLE_BIT} else "no_reset"
    return (
        "uncorrectable",
        next((step for code, step in remaps.items() if code in codes), "no_remap_logged"),
        next((s for code, s in containments.items() if code in codes), "no_containment_logged"),
        reset,
    )
