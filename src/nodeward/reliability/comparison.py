"""Whether one GPU model fails more often than another, and whether its memory explains that."""

from collections.abc import Iterator, Sequence
from itertools import combinations

from msgspec import Struct

from nodeward.reliability import xids
from nodeward.reliability.fleet import Exposure
from nodeward.reliability.rates import Mtbe
from nodeward.reliability.statistics import RateRatio, rate_ratio


class Comparison(Struct, frozen=True):
    group: str
    model: str
    """The one with more errors for each GPU-hour."""
    other: str
    count: int
    other_count: int
    per_gpu: RateRatio
    per_gb: RateRatio | None


def compare(rows: Sequence[Mtbe], exposures: Sequence[Exposure]) -> Iterator[Comparison]:
    gpu_hours = {e.model: e.gpu_hours for e in exposures if e.gpu_hours}
    gb_hours = {e.model: e.gb_hours for e in exposures if e.gb_hours}

    def ratio(one: Mtbe, other: Mtbe, hours: dict[str, float]) -> RateRatio:
        return rate_ratio(one.count, hours[one.model], other.count, hours[other.model])

    for group in xids.GROUPS:
        own = [row for row in rows if row.group == group and row.model in gpu_hours]
        own.sort(key=lambda row: -row.count / gpu_hours[row.model])
        for one, other in combinations(own, 2):
            if one.count:
                sized = one.model in gb_hours and other.model in gb_hours
                yield Comparison(
                    group,
                    one.model,
                    other.model,
                    one.count,
                    other.count,
                    ratio(one, other, gpu_hours),
                    ratio(one, other, gb_hours) if sized else None,
                )
