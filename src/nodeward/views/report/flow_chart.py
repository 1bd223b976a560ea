"""The memory recovery path as bands that are as wide as their counts.

Places across are percentages, and places down are pixels.
"""

from typing import NamedTuple

from nodeward.reliability.analyses.memory_path import STAGES, MemoryPath
from nodeward.views.report import names

_ACROSS, _BANDS, _GAP, _MARGIN = 27, 140, 46, 22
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
    height: int


def flow_chart(memory: MemoryPath) -> FlowChart:
    stages = [[name for name in stage if memory.counts[name]] for stage in STAGES]
    height = _BANDS + _GAP * (max(map(len, stages)) - 1) + 2 * _MARGIN
    scale, steps = _BANDS / memory.counts["uncorrectable"], {}
    for column, stage in enumerate(stages):
        y = (height - _BANDS - _GAP * (len(stage) - 1)) / 2
        for name in stage:
            count, tone = memory.counts[name], _TONES.get(name, "plain")
            steps[name] = Step(names.STEPS[name], count, tone, column * _ACROSS, y, count * scale)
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
