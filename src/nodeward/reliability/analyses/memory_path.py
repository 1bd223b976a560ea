"""The path of each uncorrectable memory error: remapping, containment, reset."""

from collections import Counter
from collections.abc import Iterator
from itertools import pairwise

import numpy as np
import polars as pl
from msgspec import Struct

from nodeward.reliability import xids
from nodeward.reliability.fleet import by_model
from nodeward.reliability.statistics import Proportion
from nodeward.sources.nvidia.catalog import (
    CONTAINED,
    DOUBLE_BIT,
    REMAP_FAILED,
    ROW_REMAP,
    UNCONTAINED,
)

STAGES = (
    ("uncorrectable",),
    ("remapped", "no_remap_logged", "remap_failed"),
    ("contained", "no_containment_logged", "uncontained"),
    ("no_reset", "reset_when_idle", "reset_now"),
)
_CODES = [DOUBLE_BIT, ROW_REMAP, REMAP_FAILED, CONTAINED, UNCONTAINED]


class Flow(Struct, frozen=True, rename={"source": "from", "target": "to"}):
    source: str
    target: str
    count: int


class MemoryPath(Struct, frozen=True):
    model: str
    counts: dict[str, int]
    """How many errors took each step of `STAGES`."""
    flows: list[Flow]
    relieved: Proportion
    """The errors that needed no reset at once."""


def memory_paths(errors: pl.DataFrame, window: float) -> Iterator[MemoryPath]:
    """Count each model's paths. A GPU's memory Xids within the window are about one error."""
    chains = xids.chained(
        errors.filter(pl.col("code").is_in(_CODES)), ["gpu"], "first", "last", window
    )
    for model, own in by_model(chains):
        codes = own.group_by("chain").agg(pl.col("code").unique())["code"].to_list()
        paths = [_path(set(logged)) for logged in codes]
        steps = Counter(step for path in paths for step in path)
        flows = Counter(pair for path in paths for pair in pairwise(path))
        order = [step for stage in STAGES for step in stage]
        yield MemoryPath(
            model,
            {step: steps[step] for step in order},
            [Flow(a, b, flows[a, b]) for a in order for b in order if flows[a, b]],
            Proportion.among(np.array([path[-1] != "reset_now" for path in paths])),
        )


def _path(codes: set[int]) -> tuple[str, str, str, str]:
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
