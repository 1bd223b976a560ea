"""The memory recovery path as bands that are as wide as their counts."""

from typing import NamedTuple

from nodeward.reliability.memory_path import STAGES, MemoryPath
from nodeward.views.report import names

WIDTH, HEIGHT, BAR = 840, 250, 10
_ACROSS, _BANDS, _GAP = 232, 150, 40
_TONES = {
    **dict.fromkeys(["remapped", "contained", "no_reset"], "good"),
    **dict.fromkeys(["remap_failed", "uncontained", "reset_now"], "bad"),
    "reset_when_idle": "wait",
}


class Step(NamedTuple):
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
    steps: list[Step]
    bands: list[Band]
    size: tuple[int, int, int] = WIDTH, HEIGHT, BAR


def flow_chart(memory: MemoryPath) -> FlowChart:
    scale, steps = _BANDS / memory.counts["uncorrectable"], {}
    for column, stage in enumerate(STAGES):
        taken = [name for name in stage if memory.counts[name]]
        y = (HEIGHT - _BANDS - _GAP * (len(taken) - 1)) / 2
        for name in taken:
            count, tone = memory.counts[name], _TONES.get(name, "plain")
            steps[name] = Step(names.STEPS[name], count, tone, column * _ACROSS, y, count * scale)
            y += count * scale + _GAP
    leaving, arriving = ({name: step.y for name, step in steps.items()} for _ in range(2))
    bands = []
    for flow in memory.flows:
        source, target, width = steps[flow.source], steps[flow.target], flow.count * scale
        left, right, start, end = (
            source.x + BAR,
            target.x,
            leaving[flow.source],
            arriving[flow.target],
        )
        middle = (left + right) / 2
        path = (
            f"M{left} {start:.1f}C{middle} {start:.1f} {middle} {end:.1f} {right} {end:.1f}v{width:.1f}"
            f"C{middle} {end + width:.1f} {middle} {start + width:.1f} {left} {start + width:.1f}z"
        )
        bands.append(Band(path, target.tone, f"{source.label} → {target.label}: {flow.count:,}"))
        leaving[flow.source] += width
        arriving[flow.target] += width
    return FlowChart(memory, list(steps.values()), bands)
