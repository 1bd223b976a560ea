"""The geometry of the charts. Places across are percentages, so text keeps its size at any width."""

import itertools
import math
from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

import numpy as np

from nodeward.reliability import xids
from nodeward.reliability.analyses.sequences import MEMORY_STAGES, MemoryPath
from nodeward.reliability.analyses.timeline import Timeline
from nodeward.reliability.report import Report
from nodeward.reliability.statistics import DAY, HOUR, Proportion
from nodeward.views.figures import between, number, part, percent, span
from nodeward.views.report import names
from nodeward.views.report.tables import per_gpu
from nodeward.words import counted

_COLOURS, _TIME_TICKS, _SHADES = 5, 6, 5
_STORM = 10
"""How many times the usual height a column must be to run off the top."""
_STEP_NAMES = {7 * DAY: "week", DAY: "day", HOUR: "hour", 60: "minute"}
_MOST_XIDS, _MOST_MODELS = 12, 5
_ACROSS, _BANDS, _GAP, _MARGIN = 27, 140, 46, 22
_TONES = {
    **dict.fromkeys(["remapped", "contained", "no_reset"], "good"),
    **dict.fromkeys(["remap_failed", "uncontained", "reset_now"], "bad"),
    "reset_when_idle": "wait",
}


class Tick(NamedTuple):
    at: float
    """The place on the axis, from 0 to 100."""
    label: str


class Layer(NamedTuple):
    label: str
    style: str
    path: str
    """The SVG path, in a box as wide as there are steps, and 100 high."""


class ColumnChart(NamedTuple):
    step: str
    steps: int
    layers: list[Layer]
    times: list[Tick]
    amounts: list[Tick]
    cut_from: int | None = None
    """The highest column, if it runs off the top."""


class HeatCell(NamedTuple):
    at: float
    shade: int
    title: str


class HeatMap(NamedTuple):
    step: str
    width: float
    rows: dict[str, list[HeatCell]]
    times: list[Tick]
    shades: list[tuple[int, str]]


def errors(timeline: Timeline | None) -> ColumnChart | None:
    if not timeline or not timeline.series:
        return None
    series = [(names.group(name), np.array(counts)) for name, counts in timeline.series.items()]
    if len(series) > _COLOURS:
        rest = series[_COLOURS - 1 :]
        series[_COLOURS - 1 :] = [("The rest", np.sum([counts for _, counts in rest], axis=0))]
    tops = np.cumsum([counts for _, counts in series], axis=0).tolist()
    # One storm would flatten all the rest.
    highest, usual = max(tops[-1]), np.quantile(tops[-1], 0.9)
    cut = usual >= 1 and highest > _STORM * usual
    amounts, most = _amounts(2 * usual if cut else highest)
    tops = np.minimum(tops, most).tolist()
    floors = [[0] * len(tops[0]), *tops]
    layers = [
        Layer(label, f"series-{place + 1}", _bars(floors[place], tops[place], most, 0.1))
        for place, (label, _) in enumerate(series)
    ]
    cut_from = highest if cut else None
    return ColumnChart(_step(timeline), len(tops[0]), layers, _times(timeline), amounts, cut_from)


def nodes_down(timeline: Timeline | None) -> ColumnChart | None:
    if not timeline or not any(peaks := timeline.series["most"]):
        return None
    (amounts, most), floor = _amounts(max(peaks)), [0.0] * len(peaks)
    layers = [
        Layer("At most", "series-1 faint", _bars(floor, peaks, most, 0)),
        Layer("On average", "series-1", _bars(floor, timeline.series["mean"], most, 0)),
    ]
    return ColumnChart(_step(timeline), len(peaks), layers, _times(timeline), amounts)


def heat_map(timeline: Timeline | None) -> HeatMap | None:
    if not timeline or not timeline.series:
        return None
    most = max(map(max, timeline.series.values()))
    # Each shade starts at a multiple of the last, or one storm would wash out all the rest.
    starts = sorted({math.ceil(most ** (shade / _SHADES)) for shade in range(_SHADES)})
    shades = np.linspace(1, _SHADES, len(starts)).round().astype(int).tolist()
    width = 100 / _length(timeline)
    rows = {
        node: [
            HeatCell(
                round(place * width, 3),
                shades[sum(start <= count for start in starts) - 1],
                f"{node}, from {_time(timeline, place):%Y-%m-%d %H:%M}: {counted(int(count), 'error')}",
            )
            for place, count in enumerate(counts)
            if count
        ]
        for node, counts in timeline.series.items()
    }
    ranges = itertools.pairwise([*starts, int(most) + 1])
    labels = [f"{low:,}–{high - 1:,}" if high - 1 > low else f"{low:,}" for low, high in ranges]
    key = list(zip(shades, labels, strict=True))
    return HeatMap(_step(timeline), round(width, 3), rows, _times(timeline), key)


def _bars(lows: Sequence[float], highs: Sequence[float], most: float, gap: float) -> str:
    return "".join(
        f"M{place + gap:g} {100 - 100 * low / most:.2f}V{100 - 100 * high / most:.2f}"
        f"h{1 - 2 * gap:g}V{100 - 100 * low / most:.2f}z"
        for place, (low, high) in enumerate(zip(lows, highs, strict=True))
        if high > low
    )


def _amounts(highest: float) -> tuple[list[Tick], int]:
    """Return the ticks of an axis of counts, at round numbers, and the count at its top."""
    steps = (digit * 10**power for power in itertools.count() for digit in (1, 2, 5))
    step = next(step for step in steps if 4 * step >= highest)
    top = step * math.ceil(highest / step)
    return [Tick(100 - 100 * n / top, f"{n:,}") for n in range(0, top + 1, step)], top


def _length(timeline: Timeline) -> int:
    return len(next(iter(timeline.series.values())))


def _step(timeline: Timeline) -> str:
    return _STEP_NAMES.get(timeline.step_seconds) or span(timeline.step_seconds / HOUR)


def _time(timeline: Timeline, place: float) -> datetime:
    return timeline.since + timedelta(seconds=place * timeline.step_seconds)


def _times(timeline: Timeline) -> list[Tick]:
    """Put ticks at the starts of minutes, hours, days or months: the finest that are few enough."""
    start, end = timeline.since, _time(timeline, _length(timeline))
    midnight, days = start.replace(hour=0, minute=0, second=0, microsecond=0), (end - start).days
    if days > 75:
        months = (start.year * 12 + start.month - 1 + n for n in range(days // 28 + 2))
        every = next(n for n in (1, 2, 3, 6, 12, 24, 60, 240, 2400) if days / 31 / n <= _TIME_TICKS)
        marks = [midnight.replace(m // 12, m % 12 + 1, 1) for m in months if not m % every]
        form = "%b %Y"
    else:
        sizes = 60, 300, 900, HOUR, 3 * HOUR, 12 * HOUR, DAY, 2 * DAY, 7 * DAY, 21 * DAY
        size = next(s for s in sizes if (end - start).total_seconds() / s <= _TIME_TICKS)
        count = int((end - midnight).total_seconds() // size) + 1
        marks = [midnight + timedelta(seconds=n * size) for n in range(count)]
        form = "%d %b" if size >= DAY else "%H:%M" if size < 12 * HOUR else "%a %H:%M"
    places = ((100 * (mark - start) / (end - start), mark) for mark in marks)
    return [Tick(round(at, 2), f"{mark:{form}}") for at, mark in places if 0 <= at <= 100]


class Mark(NamedTuple):
    series: int
    low: float
    at: float | None
    """The estimate's place, or None where there is only a lower bound."""
    high: float
    title: str


class IntervalRow(NamedTuple):
    label: str
    note: str
    marks: list[Mark]
    tally: str = ""


class IntervalChart(NamedTuple):
    rows: list[IntervalRow]
    ticks: list[Tick]
    series: list[str]
    baseline: Tick | None = None


def mtbe(report: Report) -> IntervalChart | None:
    """Chart the MTBE of the largest models and the commonest Xids, on a logarithmic scale."""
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
        IntervalRow(
            names.group(group),
            names.meaning(names.code_of(group)),
            [mark(group, model) for model in models if (group, model) in figures],
        )
        for group in groups
    ]
    powers = range(first, last + 1, math.ceil((last - first) / 6))
    ticks = [Tick(place(10.0**power), _power_of_ten(power)) for power in powers]
    return IntervalChart(rows, ticks, list(map(names.model, models)))


def _power_of_ten(power: int) -> str:
    thousands = min(max(power // 3, 0), 3)
    return number(10.0 ** (power - 3 * thousands)) + ["", "k", "M", "G"][thousands]


def job_failures(report: Report) -> IntervalChart | None:
    """Chart how often jobs failed: for the Xids that most met, and for NVLink by job size."""
    if not report.job_impact or not (jobs := report.jobs):
        return None
    commonest = sorted(report.job_impact, key=lambda r: (r.code in xids.NOT_COUNTED, -r.jobs))
    met = sorted(commonest[:_MOST_XIDS], key=lambda r: (r.code in xids.NOT_COUNTED, -r.probability))
    rows = [_share(f"Xid {r.code}", names.meaning(r.code), r.failures) for r in met]
    sizes = {"several GPUs": jobs.nvlink_multi_gpu, "one GPU": jobs.nvlink_single_gpu}
    rows += [_share("NVLink", f"jobs on {size}", own) for size, own in sizes.items() if own.of]
    usual = jobs.baseline.share
    baseline = None if usual is None else Tick(round(100 * usual, 2), percent(usual))
    return IntervalChart(rows, [Tick(at, f"{at}%") for at in range(0, 101, 25)], [], baseline)


def _share(label: str, note: str, failed: Proportion) -> IntervalRow:
    low, high, at = (round(100 * share, 2) for share in (*failed.ci95, failed.share or 0))
    title = f"{part(failed)}; 95%: {between(failed.ci95, percent)}"
    return IntervalRow(
        label, note, [Mark(1, low, at, high, title)], f"{failed.count:,} of {failed.of:,}"
    )


class FlowStep(NamedTuple):
    label: str
    errors: int
    tone: str
    x: float
    y: float
    height: float


class Band(NamedTuple):
    path: str
    tone: str
    title: str


class FlowChart(NamedTuple):
    memory: MemoryPath
    steps: list[FlowStep]
    bands: list[Band]
    height: int


def flow_chart(memory: MemoryPath) -> FlowChart:
    stages = [[name for name in stage if memory.counts[name]] for stage in MEMORY_STAGES]
    height = _BANDS + _GAP * (max(map(len, stages)) - 1) + 2 * _MARGIN
    scale, steps = _BANDS / memory.counts["uncorrectable"], {}
    for column, stage in enumerate(stages):
        y = (height - _BANDS - _GAP * (len(stage) - 1)) / 2
        for name in stage:
            count, tone = memory.counts[name], _TONES.get(name, "plain")
            steps[name] = FlowStep(
                names.STEPS[name], count, tone, column * _ACROSS, y, count * scale
            )
            y += count * scale + _GAP
    leaving, arriving = ({name: step.y for name, step in steps.items()} for _ in range(2))
    bands = []
    for flow in memory.flows:
        source, target, width = steps[flow.source], steps[flow.target], flow.count * scale
        path = _band(source.x, leaving[flow.source], arriving[flow.target], width)
        bands.append(Band(path, target.tone, f"{source.label} → {target.label}: {flow.count:,}"))
        leaving[flow.source] += width
        arriving[flow.target] += width
    return FlowChart(memory, list(steps.values()), bands, height)


def _band(left: float, start: float, end: float, width: float) -> str:
    half, drop = _ACROSS / 2, round(end - start, 1)
    there = f"c{half} 0 {half} {drop} {_ACROSS} {drop}"
    back = f"c{-half} 0 {-half} {-drop} {-_ACROSS} {-drop}"
    return f"M{left} {start:.1f}{there}v{width:.1f}{back}z"
