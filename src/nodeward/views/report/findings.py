"""What a report shows, in plain sentences, with those that call for a decision first."""

from collections.abc import Iterator
from typing import NamedTuple

from nodeward.reliability import xids
from nodeward.reliability.analyses.outages import Availability
from nodeward.reliability.report import Report
from nodeward.views.figures import between, number, part, percent, span, uptime
from nodeward.views.report import comparison, names
from nodeward.words import counted, some_of

_BURSTY = 2
_REMEDIES = {
    "detect": "Nodes go on taking work after an error; `nodeward controller` drains them at once.",
    "drain": "Running work holds sick nodes; checkpoint and requeue it, or shorten time limits.",
    "repair": "Try a reset or a reboot without waiting for a person, and keep parts at hand.",
}
_DOMINANT_SHARE, _ENOUGH_ERRORS = 0.2, 10
_MOST_REASONS = 3


class Conclusion(NamedTuple):
    headline: str
    evidence: str


def findings(report: Report) -> list[Conclusion]:
    costs = _models, _rate, _worst_gpu, _availability, _jobs
    decisions = _worn, _lemons, _recovery
    background = _memory_recovery, _together, _ageing
    return [found for find in (*costs, *decisions, *background) for found in find(report)]


def _models(report: Report) -> Iterator[Conclusion]:
    if said := list(comparison.sentences(report)):
        yield Conclusion(said[0], " ".join(said[1:]))


def _mean_and_median(mean: float | None, median: float | None) -> str:
    middle = "no median yet" if median is None else f"a median of {span(median)}"
    return f"a mean of {span(mean)} and {middle}"


def _time_to_repair(found: Availability) -> str:
    both = _mean_and_median(found.mttr_hours, found.mttr_median_hours)
    allowing = ", allowing for those still open" if found.open else ""
    return f"The time to repair, from leaving service to returning, has {both}{allowing}."


def _availability(report: Report) -> Iterator[Conclusion]:
    found = report.availability
    if found.measured is not None:
        evidence = (
            f"Each lost {number(found.minutes_lost_per_day)} minutes a day, in the fleet's "
            f"{counted(found.outages, 'outage')}"
        )
        evidence += f", {found.open:,} still open." if found.open else "."
        if found.mttr_hours:
            evidence += f" {_time_to_repair(found)}"
        if found.faulty_hours and found.measured_from_fault is not None:
            evidence += (
                f" Before {counted(found.faulty_outages, 'outage')}, a node was faulty and still in "
                f"service, for {span(found.faulty_hours)} in all. With that time lost too, "
                f"availability is {uptime(found.measured_from_fault)}."
            )
        yield Conclusion(f"Nodes were available {uptime(found.measured)} of the time.", evidence)
    elif found.open:
        yield Conclusion(
            f"{counted(found.open, 'outage is', 'outages are')} still open.",
            "The records span no time, so availability is not known; --since and --until set the period.",
        )
    elif found.formula_from_errors:
        yield Conclusion(
            f"By the Delta study's formula, nodes are available {uptime(found.formula_from_errors)} "
            "of the time.",
            f"That takes each error to stop its node, with a mean time to repair of "
            f"{span(found.mttr_hours)} from --mttr. It is not measured; --outages would measure "
            "it, and the median.",
        )


def _jobs(report: Report) -> Iterator[Conclusion]:
    if (jobs := report.jobs) is None:
        return
    if not jobs.met.of:
        failed = f"{part(jobs.baseline)} finished jobs failed." if jobs.baseline.of else ""
        met = ", and none met a GPU error" if report.mtbe else ""
        yield Conclusion(f"The fleet ran {counted(jobs.count, 'job')}{met}.", failed)
        return
    lost = f", losing up to {number(jobs.gpu_hours_lost)} GPU-hours" if jobs.gpu_hours_lost else ""
    evidence = f"That is {percent(jobs.met.share)} of the {jobs.met.of:,} that met one."
    if jobs.baseline.of:
        evidence += (
            f" Of those that met none, {percent(jobs.baseline.share)} failed for other reasons."
        )
    if jobs.nvlink_single_gpu.of and jobs.nvlink_multi_gpu.of:
        evidence += (
            f" With NVLink errors, {part(jobs.nvlink_multi_gpu)} jobs on several GPUs failed, and "
            f"{part(jobs.nvlink_single_gpu)} on one."
        )
    yield Conclusion(f"{counted(jobs.met.count, 'job')} failed with a GPU error{lost}.", evidence)


def _lemons(report: Report) -> Iterator[Conclusion]:
    if not (nodes := list(dict.fromkeys(lemon.node for lemon in report.lemons))):
        return
    worst = report.lemons[0]
    what = names.FAILURES[worst.basis]
    evidence = (
        f"{worst.node} had {worst.failures:,} {what}, where {number(worst.expected)} were to be "
        f"expected.{f' The others: {some_of(nodes[1:], len(nodes))}.' if len(nodes) > 1 else ''}"
    )
    later = next((h.against_others for h in report.holdouts if h.basis == worst.basis), None)
    if later and later.ratio is not None:
        lasts = "tend to stay bad" if later.ci95[0] > 1 else "may only have had a bad spell"
        evidence += (
            f" Such nodes {lasts}: those that stood out in the period's first half failed "
            f"{number(later.ratio)} times as often as the rest in its second "
            f"(95%: {between(later.ci95)})."
        )
    verb = "fails" if len(nodes) == 1 else "fail"
    yield Conclusion(
        f"{counted(len(nodes), 'node')} {verb} more often than chance allows.", evidence
    )


def _recovery(report: Report) -> Iterator[Conclusion]:
    if first := report.recovery.shorten_first:
        phases = report.recovery.phases
        said = [
            f"{names.PHASES[p.name]} takes {_mean_and_median(p.mean_hours, p.median_hours)}."
            for p in phases
            if p.mean_hours is not None
        ]
        if len(said) < len(phases):
            said.append("No repair has ended yet.")
        if any(phase.name == "detect" for phase in phases):
            said.append("Detection comes before the time to repair, and is no part of it.")
        what = "fix nodes" if first == "repair" else first
        yield Conclusion(f"Shorten the time to {what} first.", " ".join([*said, _REMEDIES[first]]))


def _together(report: Report) -> Iterator[Conclusion]:
    if (down := report.nodes_down) and down.p99 > down.p99_if_independent:
        yield Conclusion(
            f"Covering 99% of the time takes {counted(down.p99, 'spare node')}.",
            f"Independent failures would take {down.p99_if_independent:,}, but nodes are down "
            f"together, {down.most:,} at worst. `nodeward spares` works it out for a job.",
        )


def _ageing(report: Report) -> Iterator[Conclusion]:
    """Say whether failures grow with uptime, by the pattern that is most surely not memoryless."""
    fits = [(pattern, pattern.weibull) for pattern in report.patterns if pattern.weibull]
    if not fits:
        return
    pattern, weibull = max(fits, key=lambda f: max(f[1].shape_ci95[0], 1 / f[1].shape_ci95[1]))
    low, high = weibull.shape_ci95
    whose = f" on {names.model(pattern.model)}" if len(report.fleet) > 1 else ""
    if high < 1:
        headline = (
            f"Failures{whose} repeat soon or keep to some nodes; they do not grow with uptime."
        )
    elif low > 1:
        headline = f"The longer a node has run, the likelier it is to fail{whose}."
    else:
        headline = "There is no sign that a node fails more, or less, the longer it has run."
    evidence = (
        f"The Weibull shape of {names.FAILURES[pattern.basis]}{whose} is {weibull.shape:.2f} "
        f"(95%: {low:.2f} to {high:.2f}), where 1 is memoryless."
    )
    if (pattern.daily_dispersion or 0) > _BURSTY:
        evidence += (
            f" They come in bursts: daily counts vary {number(pattern.daily_dispersion)} times as "
            "much as by chance."
        )
    yield Conclusion(headline, evidence)


def _rate(report: Report) -> Iterator[Conclusion]:
    rows = report.mtbe_of(xids.ALL)
    if not rows or not report.log_period:
        return
    if not (count := sum(row.count for row in rows)):
        bounds = [
            f"A node's MTBE is {between(row.node_hours_ci95)} h ({names.model(row.model)})."
            for row in rows
            if row.node_hours_ci95
        ]
        yield Conclusion("The logs show no GPU error that counts for this fleet.", " ".join(bounds))
        return
    each = [
        f"{span(row.node_hours)}{f' on {row.model}' if len(rows) > 1 else ''} "
        f"(95%: {between(row.node_hours_ci95, span)})"
        for row in rows
        if row.node_hours
    ]
    ((code, most),) = report.errors_by_code().most_common(1)
    hours = report.log_period.hours
    pace = f", one every {span(hours / count)}" if hours > 0 else ""
    per_node = f"A node has one every {some_of(each, 4)}. " if each else ""
    commonest = (
        f"The commonest, with {percent(most / count)}, is Xid {code}: {names.meaning(code)}."
    )
    yield Conclusion(f"The fleet logged {counted(count, 'GPU error')}{pace}.", per_node + commonest)


def _worst_gpu(report: Report) -> Iterator[Conclusion]:
    whole = {row.model: row for row in report.mtbe_of(xids.ALL)}
    for worst in report.worst_gpus:
        if worst.share >= _DOMINANT_SHARE and worst.count >= _ENOUGH_ERRORS:
            whose = f"the {worst.model}" if len(whole) > 1 else "all"
            without = (
                f"a node's MTBE is {number(worst.without.node_hours)} h, not "
                f"{number(whole[worst.model].node_hours)} h"
            )
            yield Conclusion(
                f"One GPU made {percent(worst.share)} of {whose} errors.",
                f"It is {worst.pci} of {worst.node}, with {worst.count:,}. Without it, "
                f"{without if worst.without.node_hours else 'there are none'}.",
            )


def _worn(report: Report) -> Iterator[Conclusion]:
    if replace := [gpu for gpu in report.worn_gpus if gpu.replace]:
        places = [f"{gpu.node} {gpu.pci or gpu.uuid or ''}".rstrip() for gpu in replace]
        if len(replace) > _MOST_REASONS:
            evidence = f"They are {some_of(places, len(places))}. The table of worn GPUs says why."
        else:
            each = zip(places, replace, strict=True)
            evidence = " ".join(f"{place}: {gpu.reasons[0]}." for place, gpu in each)
        yield Conclusion(f"Replace {counted(len(replace), 'GPU')}.", evidence)


def _memory_recovery(report: Report) -> Iterator[Conclusion]:
    def total(step: str) -> int:
        return sum(path.counts[step] for path in report.memory_paths)

    if errors := total("uncorrectable"):
        yield Conclusion(
            f"{total('reset_now'):,} of {counted(errors, 'uncorrectable memory error')} needed "
            "a reset at once.",
            f"A row was remapped for {total('remapped'):,}, and the remap failed for "
            f"{total('remap_failed'):,}. The driver contained {total('contained'):,} to one "
            f"application, and could not contain {total('uncontained'):,}.",
        )
