"""The charts over time. Places across are percentages, so text keeps its size at any width."""

import itertools
import math
from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

import numpy as np

from nodeward.reliability.analyses.timeline import Timeline
from nodeward.reliability.statistics import DAY, HOUR
from nodeward.views.figures import span
from nodeward.views.report import names
from nodeward.words import counted

_COLOURS, _TIME_TICKS, _SHADES = 5, 6, 5
_STORM = 10
"""How many times the usual height."""
_STEP_NAMES = {7 * DAY: "week", DAY: "day", HOUR: "hour", 60: "minute"}


class Tick(NamedTuple):
    at: float
    """From 0 to 100."""
    label: str


class Layer(NamedTuple):
    label: str
    style: str
    path: str
    """In a box as wide as there are steps, and 100 high."""


class Columns(NamedTuple):
    step: str
    steps: int
    layers: list[Layer]
    times: list[Tick]
    amounts: list[Tick]
    cut_from: int | None = None
    """The highest column, if it runs off the top."""


class Cell(NamedTuple):
    at: float
    shade: int
    title: str


class HeatMap(NamedTuple):
    step: str
    width: float
    rows: dict[str, list[Cell]]
    times: list[Tick]
    shades: list[tuple[int, str]]


def errors(timeline: Timeline | None) -> Columns | None:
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
    layers = [
        Layer(label, f"series-{number}", _bars(low, high, most, 0.1))
        for number, ((label, _), low, high) in enumerate(
            zip(series, [[0] * len(tops[0]), *tops], tops, strict=False), 1
        )
    ]
    return Columns(
        _step(timeline), len(tops[0]), layers, _times(timeline), amounts, highest if cut else None
    )


def nodes_down(timeline: Timeline | None) -> Columns | None:
    if not timeline or not any(peaks := timeline.series["most"]):
        return None
    (amounts, most), floor = _amounts(max(peaks)), [0.0] * len(peaks)
    layers = [
        Layer("At most", "series-1 faint", _bars(floor, peaks, most, 0)),
        Layer("On average", "series-1", _bars(floor, timeline.series["mean"], most, 0)),
    ]
    return Columns(_step(timeline), len(peaks), layers, _times(timeline), amounts)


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
            Cell(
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
    labels = [f"{low:,}" + f"–{high - 1:,}" * (high - 1 > low) for low, high in ranges]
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
    """Round whole numbers, and the one at the top."""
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
    """Where a minute, an hour, a day or a month starts: the finest of which few enough do."""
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
