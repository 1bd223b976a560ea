"""How a node fails and recovers: as stated, or as a fleet's outages show."""

from collections.abc import Sequence
from datetime import datetime
from typing import Self

import numpy as np
import polars as pl
from msgspec import Struct
from msgspec.structs import replace
from scipy import special

from nodeward.errors import NodewardError
from nodeward.reliability.analyses import outages
from nodeward.reliability.fleet import Period, StudyFleet
from nodeward.reliability.inputs import OutageRecord
from nodeward.reliability.statistics import HOUR, Array
from nodeward.words import counted


class FailureModel(Struct, frozen=True):
    availability: float
    mttf_hours: float | None = None
    mttr_hours: float | None = None
    repairs: Array | None = None
    """The measured repair times, in hours. An open outage counts as long as it is so far."""
    fleet_size: int = 0
    history: tuple[pl.DataFrame, Period] | None = None
    """The fleet's merged outages."""
    warnings: Sequence[str] = ()

    @classmethod
    def of_means(cls, mttf: float, mttr: float) -> Self:
        return cls(mttf / (mttf + mttr), mttf, mttr)

    @classmethod
    def of_outages(
        cls,
        rows: Sequence[OutageRecord],
        size: int | None,
        since: datetime | None,
        until: datetime | None,
    ) -> Self:
        period = Period.spanning(list(outages.times_of(rows)), since, until)
        if period is None or not period.hours:
            raise NodewardError(
                "the outages span no time; give the period with --since and --until"
            )
        fleet = StudyFleet([], (row.node for row in rows), size)
        merged, nodes = outages.merged(rows, fleet, period), fleet.during(period)
        found = outages.availability(merged, nodes, None, None)
        if not found.measured:
            raise NodewardError("no node was ever up in this period; is --fleet-size missing?")
        unsure = (
            f"the fleet is taken to be the {counted(len(nodes), 'node')} that had an outage, which "
            "makes it look worse than it is; --fleet-size gives its real size"
        )
        return cls(
            found.measured,
            found.mttf_hours,
            found.mttr_hours,
            outages.hours_of(merged)[0],
            len(nodes),
            (merged, period),
            [unsure] if size is None else [],
        )

    def repair_times(self) -> Array | None:
        """Return the repair times, stretched to the MTTR, which allows for outages still open."""
        if self.repairs is None or not self.repairs.any() or not self.mttr_hours:
            return None
        return np.asarray(self.repairs * self.mttr_hours / self.repairs.mean())

    def with_mttr(self, mttr: float) -> "FailureModel | None":
        """Model the same failures with faster repairs, or return None if `mttr` is no faster."""
        if not self.mttf_hours or (self.mttr_hours or 0) <= mttr:
            return None
        faster = self.of_means(self.mttf_hours, mttr)
        if self.history is None:
            return faster
        merged, period = self.history
        cut = merged.with_columns(end=pl.min_horizontal("end", pl.col("start") + mttr * HOUR))
        return replace(faster, fleet_size=self.fleet_size, history=(cut, period))

    def shares_down(self, nodes: int) -> Array | None:
        """Return the share of time with none down, one, and so on, of so many random nodes."""
        if self.history is None or nodes > self.fleet_size:
            return None
        shares = outages.shares_of_time(*self.history)
        down, ours = np.flatnonzero(shares)[:, None], np.arange(min(nodes + 1, len(shares)))
        ways = _log_choose(down, ours) + _log_choose(self.fleet_size - down, nodes - ours)
        return np.asarray(shares[down[:, 0]] @ special.softmax(ways, axis=1))  # hypergeometric


def _log_choose(n: Array, k: Array) -> Array:
    """Return the logarithm of n choose k, which is minus infinity where k is above n."""
    return np.asarray(special.gammaln(n + 1) - special.gammaln(k + 1) - special.gammaln(n - k + 1))
