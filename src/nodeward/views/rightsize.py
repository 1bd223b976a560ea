"""The output of `nodeward rightsize`."""

import itertools
from collections.abc import Mapping, Sequence
from datetime import timedelta

from nodeward import times
from nodeward.kube.quantity import CPU, MEMORY, amount, approximately
from nodeward.sizing.rightsize import Advice, Rightsizing
from nodeward.sizing.usage import Usage
from nodeward.views import data
from nodeward.views.page import Cell, Page, Span, Style
from nodeward.words import all_of, counted

_LEVELS = "▁▂▃▄▅▆▇█"
_SIDES = ("requests", "limits")
_BYTES_PER_MILLICORE = 4 << 20
"""To rank changes of CPU and memory together: a usual node has 4 GiB to a core."""


def show(page: Page, result: Rightsizing) -> None:
    sized = [advice for advice in result.containers if advice.recommended]
    titles = result.titles or {}
    _show_answer(page, result, sized)
    sized.sort(key=lambda a: -abs(_change(a, CPU)) - abs(_change(a, MEMORY)) / _BYTES_PER_MILLICORE)
    for advice in sized[: page.limit(25)]:
        _show_advice(page, advice, _name(advice, titles))
    page.gap()
    page.rest(len(sized), page.limit(25))
    if others := [advice for advice in result.containers if not advice.recommended]:
        page.gap()
        page.say("No recommendation:")
        shown = others[: page.limit(10)]
        page.table([[_name(a, titles), a.container, a.evidence.notes[0]] for a in shown], indent=2)
        page.rest(len(others), page.limit(10), indent=2)
    if sized:
        page.gap()
        page.say("To apply them, write patches with -o patch.", Style.DIM)


def _name(advice: Advice, titles: Mapping[str, str]) -> str:
    name = titles.get(advice.object, advice.object)
    return f"{name} ({advice.role})" if advice.role else name


def _change(advice: Advice, name: str) -> int:
    new = advice.recommended or advice.current
    return (new.requests.get(name, 0) - advice.current.requests.get(name, 0)) * advice.replicas


def _show_answer(page: Page, result: Rightsizing, sized: list[Advice]) -> None:
    answer = f"New numbers for {len(sized):,} of {counted(len(result.containers), 'container')}."
    changes = {name: sum(_change(advice, name) for advice in sized) for name in (CPU, MEMORY)}
    ways = {
        "fall": [amount(name, -n) for name, n in changes.items() if n < 0],
        "rise": [amount(name, n) for name, n in changes.items() if n > 0],
    }
    if moves := [f"{way} by {all_of(amounts)}" for way, amounts in ways.items() if amounts]:
        answer += f" In all, requests {' and '.join(moves)}."
    page.say(answer, Style.BOLD)
    if (proof := result.proof) and sized:
        failing = counted(len({advice.object for advice in sized if advice.problem}), "workload")
        fit = (
            "The new requests all fit the cluster."
            if proof.fits
            else f"The new requests of {failing} would not fit."
        )
        gains = [(proof.nodes_freed, "node"), (proof.stranded_gpus_freed, "stranded GPU")]
        freed = " and ".join(counted(count, noun) for count, noun in gains if count > 0)
        page.say(f"{fit} They free {freed}." if freed else fit)


def sparkline(values: Sequence[float | None]) -> str:
    """Draw values from zero to the highest, with a gap where there is none."""
    top = max((value or 0 for value in values), default=0) or 1
    return "".join(
        " " if v is None else _LEVELS[round(v / top * (len(_LEVELS) - 1))] for v in values
    )


def _show_advice(page: Page, advice: Advice, title: str) -> None:
    evidence = advice.evidence
    usage = evidence.usage or Usage(hours=0, hours_by_resource={})
    history = f"{times.describe_duration(timedelta(hours=usage.hours))} of usage"
    basis = Span(history, Style.DIM)
    if evidence.confidence == "low":
        basis = Span(f"{history}, low confidence", Style.WAIT)
    page.heading(title, Span(f"container {advice.container}"), basis)
    usual, peak = (_figure(CPU, value) for value in (usage.cpu_percentile, usage.cpu_peak))
    cpu = f"p{evidence.percentile:g} {usual} + {evidence.cpu_headroom:.0%}, peak {peak}"
    memory = f"peak {_figure(MEMORY, usage.memory_peak)} + {evidence.memory_headroom:.0%}"
    rows: list[list[Cell]] = []
    for name, trend, why in [(CPU, usage.cpu_trend, cpu), (MEMORY, usage.memory_trend, memory)]:
        arrows = (_arrow(advice, side, name) for side in _SIDES)
        rows.append([name, *arrows, sparkline(trend), Span(why, Style.DIM)])
    page.table(rows, indent=2)
    for note in evidence.notes:
        page.say(note, indent=2)
    if advice.problem:
        page.say(advice.problem, Style.BAD, indent=2)


def _figure(name: str, units: float | None, absent: str = "unknown") -> str:
    return absent if units is None else approximately(name, units)


def _arrow(advice: Advice, side: str, name: str) -> str:
    old = _figure(name, getattr(advice.current, side).get(name), "none")
    new = _figure(name, getattr(advice.recommended, side).get(name), "none")
    return f"{side[:-1]} {old}" if new == old else f"{side[:-1]} {old} → {new}"


def as_csv(result: Rightsizing) -> str:
    columns = list(itertools.product(("current", "recommended"), _SIDES, (CPU, MEMORY)))
    rows = []
    for advice in result.containers:
        numbers = (getattr(getattr(advice, when), side, {}).get(k) for when, side, k in columns)
        confidence, notes = advice.evidence.confidence, advice.evidence.notes
        rows.append([_name(advice, {}), advice.container, *numbers, confidence, notes])
    titles = map("_".join, columns)
    return data.as_csv(["object", "container", *titles, "confidence", "notes"], rows)
