"""What a report shows, in plain sentences, with those that call for a decision first."""

from collections.abc import Iterator

from nodeward.reliability.report import Report
from nodeward.views.figures import between, number, part, percent, span, uptime
from nodeward.views.report import error_findings, names
from nodeward.views.report.error_findings import Finding
from nodeward.words import counted, some_of

_BURSTY = 2
_REMEDIES = {
    "detect": "Nodes go on taking work after an error; `nodeward controller` drains them at once.",
    "drain": "Running work holds sick nodes; checkpoint and requeue it, or shorten time limits.",
    "repair": "Try a reset or a reboot without waiting for a person, and keep parts at hand.",
}


def findings(report: Report) -> list[Finding]:
    order = [
        error_findings.rate,
        _availability,
        _jobs,
        error_findings.worn,
        _lemons,
        _recovery,
        error_findings.memory_by_model,
        error_findings.memory_recovery,
        error_findings.worst_gpu,
        _together,
        _ageing,
    ]
    return [finding for find in order for finding in find(report)]


def _availability(report: Report) -> Iterator[Finding]:
    found = report.availability
    if found.measured is not None:
        still = f", {found.open:,} still open" * bool(found.open)
        median = found.mttr_median_hours
        repairs = (
            f" The mean time to repair is {span(found.mttr_hours)}"
            + ", allowing for those" * bool(found.open)
            + f"; half are over within {span(median)}" * (median is not None and found.outages > 1)
        )
        yield Finding(
            f"Nodes were available {uptime(found.measured)} of the time.",
            f"Each lost {number(found.minutes_lost_per_day)} minutes a day, in the fleet's "
            f"{counted(found.outages, 'outage')}{still}.{f'{repairs}.' * bool(found.mttr_hours)}",
        )
    elif found.formula_from_errors:
        yield Finding(
            f"By the Delta study's formula, nodes are available {uptime(found.formula_from_errors)} "
            "of the time.",
            f"That takes each error to stop its node for {span(found.mttr_hours)}. It is not measured.",
        )


def _jobs(report: Report) -> Iterator[Finding]:
    if (jobs := report.jobs) is None:
        return
    if not jobs.met.of:
        failed = f"{part(jobs.baseline)} finished jobs failed." * bool(jobs.baseline.of)
        met = ", and none met a GPU error" * bool(report.mtbe)
        yield Finding(f"The fleet ran {counted(jobs.count, 'job')}{met}.", failed)
        return
    lost = f", losing up to {number(jobs.gpu_hours_lost)} GPU-hours" * bool(jobs.gpu_hours_lost)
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
    yield Finding(f"{counted(jobs.met.count, 'job')} failed with a GPU error{lost}.", evidence)


def _lemons(report: Report) -> Iterator[Finding]:
    if not (nodes := list(dict.fromkeys(lemon.node for lemon in report.lemons))):
        return
    worst = report.lemons[0]
    what = names.FAILURES[worst.basis]
    evidence = (
        f"{worst.node} had {worst.failures:,} {what}, where {number(worst.expected)} were to be "
        f"expected.{f' The others: {some_of(nodes[1:], 4)}.' * (len(nodes) > 1)}"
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
    yield Finding(f"{counted(len(nodes), 'node')} {verb} more often than chance allows.", evidence)


def _recovery(report: Report) -> Iterator[Finding]:
    if first := report.recovery.shorten_first:
        phases = report.recovery.phases
        each = [f"{span(p.mean_hours)} to {p.name}" for p in phases if p.mean_hours is not None]
        unfinished = " No repair has ended yet." * (len(each) < len(phases))
        evidence = f"On average it takes {some_of(each)}.{unfinished} {_REMEDIES[first]}"
        yield Finding(f"Shorten the time to {first} first.", evidence)


def _together(report: Report) -> Iterator[Finding]:
    if (down := report.nodes_down) and down.p99 > down.p99_if_independent:
        yield Finding(
            f"Covering 99% of the time takes {counted(down.p99, 'spare node')}.",
            f"Independent failures would take {down.p99_if_independent:,}, but nodes are down "
            f"together, {down.most:,} at worst. `nodeward spares` works it out for a job.",
        )


def _ageing(report: Report) -> Iterator[Finding]:
    """Of the pattern that is most surely not memoryless."""
    fits = [(pattern, pattern.weibull) for pattern in report.patterns if pattern.weibull]
    if not fits:
        return
    pattern, weibull = max(fits, key=lambda f: max(f[1].shape_ci95[0], 1 / f[1].shape_ci95[1]))
    low, high = weibull.shape_ci95
    if high < 1:
        headline = "Failures repeat soon or keep to some nodes; they do not grow with uptime."
    elif low > 1:
        headline = "The longer a node has run, the likelier it is to fail."
    else:
        headline = "There is no sign that a node fails more, or less, the longer it has run."
    whose = f" on {names.model(pattern.model)}" * (len(report.fleet) > 1)
    evidence = (
        f"The Weibull shape of {names.FAILURES[pattern.basis]}{whose} is {weibull.shape:.2f} "
        f"(95%: {low:.2f} to {high:.2f}), where 1 is memoryless."
    )
    if (pattern.daily_dispersion or 0) > _BURSTY:
        evidence += (
            f" They come in bursts: daily counts vary {number(pattern.daily_dispersion)} times as "
            "much as by chance."
        )
    yield Finding(headline, evidence)
