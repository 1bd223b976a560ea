"""The charts of estimates with their intervals. Places across are percentages."""

import math
from typing import NamedTuple

from nodeward.reliability import xids
from nodeward.reliability.report import Report
from nodeward.reliability.statistics import Proportion
from nodeward.views.figures import between, number, part, percent
from nodeward.views.report import names
from nodeward.views.report.error_tables import per_gpu
from nodeward.views.report.time_charts import Tick

_MOST_XIDS, _MOST_MODELS = 12, 5


class Mark(NamedTuple):
    series: int
    low: float
    at: float | None
    """None where there is only a lower bound."""
    high: float
    title: str


class Row(NamedTuple):
    label: str
    note: str
    marks: list[Mark]
    tally: str = ""


class Intervals(NamedTuple):
    rows: list[Row]
    ticks: list[Tick]
    series: list[str]
    baseline: Tick | None = None


def mtbe(report: Report) -> Intervals | None:
    """On a logarithmic scale, for the largest models and the commonest Xids."""
    largest = sorted(report.fleet, key=lambda own: -own.node_hours)[:_MOST_MODELS]
    models = sorted(own.model for own in largest)
    each = [f"xid_{code}" for code, _ in report.errors_by_code().most_common(_MOST_XIDS)]
    groups, by_gpu = [*xids.GROUPS, *each], per_gpu(report)
    figures = {
        (row.group, row.model): (row.count, row.gpu_hours if by_gpu else row.node_hours, interval)
        for row in report.mtbe
        if row.group in groups and row.model in models
        if (interval := row.gpu_hours_ci95 if by_gpu else row.node_hours_ci95)
    }
    if not figures or not each:
        return None
    ends = [math.log10(end) for *_, interval in figures.values() for end in interval if end]
    first, last = math.floor(min(ends)), math.floor(max(ends)) + 1

    def place(hours: float) -> float:
        return round(100 * (math.log10(hours) - first) / (last - first), 2)

    def mark(group: str, model: str) -> Mark:
        count, hours, (low, high) = figures[group, model]
        title = f"{names.model(model)}: {count:,} errors; 95%: {between((low, high))} h"
        at = place(hours) if hours else None
        return Mark(models.index(model) + 1, place(low), at, place(high) if high else 100, title)

    rows = [
        Row(
            names.group(group),
            names.meaning(names.code_of(group)),
            [mark(group, model) for model in models if (group, model) in figures],
        )
        for group in groups
    ]
    powers = range(first, last + 1, math.ceil((last - first) / 6))
    ticks = [Tick(place(10.0**power), _power_of_ten(power)) for power in powers]
    return Intervals(rows, ticks, list(map(names.model, models)))


def _power_of_ten(power: int) -> str:
    thousands = min(max(power // 3, 0), 3)
    return number(10.0 ** (power - 3 * thousands)) + ["", "k", "M", "G"][thousands]


def job_impact(report: Report) -> Intervals | None:
    """For the Xids that the most jobs met, and for NVLink by the job's size."""
    if not report.job_impact or not (jobs := report.jobs):
        return None
    commonest = sorted(report.job_impact, key=lambda r: (r.code in xids.NOT_COUNTED, -r.jobs))
    met = sorted(commonest[:_MOST_XIDS], key=lambda r: (r.code in xids.NOT_COUNTED, -r.probability))
    rows = [_share(f"Xid {r.code}", names.meaning(r.code), r.failures) for r in met]
    sizes = {"several GPUs": jobs.nvlink_multi_gpu, "one GPU": jobs.nvlink_single_gpu}
    rows += [_share("NVLink", f"jobs on {size}", own) for size, own in sizes.items() if own.of]
    usual = jobs.baseline.share
    baseline = None if usual is None else Tick(round(100 * usual, 2), percent(usual))
    return Intervals(rows, [Tick(at, f"{at}%") for at in range(0, 101, 25)], [], baseline)


def _share(label: str, note: str, failed: Proportion) -> Row:
    low, high, at = (round(100 * share, 2) for share in (*failed.ci95, failed.share or 0))
    title = f"{part(failed)}; 95%: {between(failed.ci95, percent)}"
    return Row(label, note, [Mark(1, low, at, high, title)], f"{failed.count:,} of {failed.of:,}")
