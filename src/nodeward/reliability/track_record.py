"""How a node fails and recovers: as stated, or as a fleet's outages show."""

from collections.abc import Sequence
from datetime import datetime
from typing import Self

import numpy as np
from msgspec import Struct
from scipy import special

from nodeward.errors import NodewardError
from nodeward.reliability import outages
from nodeward.reliability.availability import availability
from nodeward.reliability.fleet import Fleet, Period
from nodeward.reliability.inputs import Outage
from nodeward.reliability.statistics import Array


class TrackRecord(Struct, frozen=True):
    availability: float
    mttf_hours: float | None = None
    mttr_hours: float | None = None
    repairs: Array | None = None
    """Measured, in hours."""
    fleet_size: int = 0
    fleet_down: Array | None = None
    """The share of time with none of the fleet's nodes down, with one, and so on."""
    warnings: Sequence[str] = ()

    @classmethod
    def of_means(cls, mttf: float, mttr: float) -> Self:
        return cls(mttf / (mttf + mttr), mttf, mttr)

    @classmethod
    def of_outages(
        cls,
        rows: Sequence[Outage],
        size: int | None,
        since: datetime | None,
        until: datetime | None,
    ) -> Self:
        period = Period.spanning(list(outages.times_of(rows)), since, until)
        if period is None or not period.hours:
            raise NodewardError(
                "the outages span no time; give the period with --since and --until"
            )
        fleet = Fleet([], (row.node for row in rows), size)
        merged, nodes = outages.merged(rows, fleet, period), fleet.during(period)
        found = availability(merged, nodes, None, None)
        if not found.measured:
            raise NodewardError("no node was ever up in this period; is --fleet-size missing?")
        hours, _ = outages.hours_of(merged)
        # Open outages are among the repairs as long as they are so far. Stretching all of them
        # to the MTTR makes up for what is still to come.
        repairs = hours * found.mttr_hours / hours.mean() if found.mttr_hours else None
        unsure = (
            f"only the {len(nodes):,} nodes that had an outage are known, which makes the fleet "
            "look worse than it is; --fleet-size gives its real size"
        )
        return cls(
            found.measured,
            found.mttf_hours,
            found.mttr_hours,
            repairs,
            len(nodes),
            outages.shares_of_time(merged, period),
            [unsure] * (size is None),
        )

    def shares_down(self, nodes: int) -> Array | None:
        """Like `fleet_down`, for a job on so many of the fleet's nodes, picked at random."""
        if self.fleet_down is None or nodes > self.fleet_size:
            return None
        down = np.flatnonzero(self.fleet_down)[:, None]
        ours = np.arange(min(nodes, len(self.fleet_down) - 1) + 1)
        ways = _log_choose(down, ours) + _log_choose(self.fleet_size - down, nodes - ours)
        chances = special.softmax(ways, axis=1)  # hypergeometric
        return np.asarray(self.fleet_down[down[:, 0]] @ chances)


def _log_choose(n: Array, k: Array) -> Array:
    """Minus infinity where k is above n."""
    return np.asarray(special.gammaln(n + 1) - special.gammaln(k + 1) - special.gammaln(n - k + 1))
