"""Which errors follow which. This shows order in time, not cause."""

from collections.abc import Iterator
from typing import Literal

import numpy as np
import polars as pl
from msgspec import Struct

from nodeward.reliability.fleet import by_model
from nodeward.reliability.statistics import Array, share_interval

WINDOW_SECONDS = 5
Scope = Literal["gpu", "node"]


class Propagation(Struct, frozen=True, rename={"source": "from", "target": "to"}):
    model: str
    source: int
    target: int
    scope: Scope
    """On the same GPU, or on another of the same node."""
    count: int
    of: int
    probability: float
    ci95: tuple[float, float]
    mean_delay_seconds: float


def propagation(errors: pl.DataFrame) -> list[Propagation]:
    found = [
        *(p for model, own in by_model(errors) for p in _within("node", model, own)),
        *(
            p
            for model, own in by_model(errors.sort("gpu", maintain_order=True))
            for p in _within("gpu", model, own)
        ),
    ]
    return sorted(found, key=lambda p: (p.model, p.scope, -p.count, p.source, p.target))


def _within(scope: Scope, model: str, errors: pl.DataFrame) -> Iterator[Propagation]:
    """The errors are in order of time within each GPU or node, as the scope is."""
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
    """The rows that a target comes after, and the first such target for each."""
    rows = np.arange(len(gpus))
    places = np.searchsorted(targets, rows, side="right")
    if elsewhere:  # step over the targets on the row's own GPU
        changes = np.append(np.flatnonzero(np.diff(gpus[targets])) + 1, len(targets))
        nearest = np.minimum(places, len(targets) - 1)
        beyond = changes[np.searchsorted(changes, nearest, side="right")]
        places = np.where(gpus[targets[nearest]] == gpus, beyond, places)
    found = places < len(targets)
    return rows[found], targets[places[found]]
