"""A table for a terminal or a page. A title that starts with `>` is of a column of numbers."""

from collections.abc import Sequence
from typing import NamedTuple

from nodeward.reliability import xids
from nodeward.reliability.analyses.rates import Mtbe
from nodeward.reliability.fleet import UNKNOWN_MODEL
from nodeward.reliability.report import Report
from nodeward.reliability.statistics import HOUR, Proportion, RateRatio
from nodeward.reliability.worn import WornGpu
from nodeward.views import faults
from nodeward.views.figures import UNKNOWN, between, chance, number, percent, span, uptime
from nodeward.views.report import names

Cells = list[str]
_MTBE = [">Errors", ">Per system", ">Per node", ">Per GPU", ">Per GB"]


class Table(NamedTuple):
    title: str
    header: Sequence[str]
    rows: list[Cells]
    note: str = ""


def table(title: str, header: Sequence[str], rows: list[Cells], note: str = "") -> Table:
    """Without the columns of which nothing is known."""
    unknown = "", UNKNOWN, names.model(UNKNOWN_MODEL)
    known = [n for n in range(len(header)) if any(row[n] not in unknown for row in rows)]
    return Table(title, [header[n] for n in known], [[row[n] for n in known] for row in rows], note)


def per_gpu(report: Report) -> bool:
    """Whether intervals can be given per GPU, or only per node."""
    return all(own.gpu_hours for own in report.fleet)


def _mtbe(report: Report, title: str, rows: Sequence[tuple[str, Mtbe]], note: str = "") -> Table:
    by_gpu = per_gpu(report)
    cells = [
        [
            names.model(row.model),
            label,
            f"{row.count:,}",
            *map(number, (row.system_hours, row.node_hours, row.gpu_hours, row.gb_hours)),
            between(row.gpu_hours_ci95 if by_gpu else row.node_hours_ci95),
            names.meaning(names.code_of(row.group)),
        ]
        for label, row in rows
    ]
    interval = f">95%, per {'GPU' if by_gpu else 'node'}"
    return table(title, ["Model", "Group", *_MTBE, interval, "Meaning"], cells, note)


def mtbe(report: Report) -> Table:
    rows = [(names.group(row.group), row) for row in report.mtbe if row.group in xids.GROUPS]
    rows += [("Without the worst GPU", worst.without) for worst in report.worst_gpus]
    resampled = [
        f"{between(row.node_hours_resampled_ci95)} h{f' on {row.model}' * (len(report.fleet) > 1)}"
        for row in report.mtbe_of(xids.ALL)
        if row.node_hours_resampled_ci95
    ]
    worst = [
        f"{gpu.node} {gpu.pci}{f' for {gpu.model}' * (len(report.fleet) > 1)}"
        for gpu in report.worst_gpus
    ]
    notes = [
        f"The worst GPU is {'; '.join(worst)}." * bool(worst),
        f"Allowing for errors that cluster on nodes, a node's MTBE is {'; '.join(resampled)}."
        * bool(resampled),
    ]
    rows.sort(key=lambda row: row[1].model)
    return _mtbe(report, "Mean time between errors (MTBE), in hours", rows, " ".join(notes).strip())


def _commonest(rows: Sequence[Mtbe]) -> list[tuple[str, Mtbe]]:
    seen = [row for row in rows if row.count and row.group not in xids.GROUPS]
    seen.sort(key=lambda row: (names.code_of(row.group) in xids.NOT_COUNTED, -row.count))
    return [(names.group(row.group), row) for row in seen]


def by_xid(report: Report) -> Table:
    return _mtbe(report, "MTBE by Xid, in hours", _commonest(report.mtbe))


def by_component(report: Report) -> Table:
    return _mtbe(report, "MTBE by component, in hours", _commonest(report.components))


def comparisons(report: Report) -> Table:
    def cells(ratio: RateRatio | None) -> Cells:
        if ratio is None:
            return [UNKNOWN] * 3
        return [number(ratio.ratio), between(ratio.ci95), chance(ratio.p_value)]

    rows = [
        [names.group(c.group), f"{c.model} / {c.other}", *cells(c.per_gpu), *cells(c.per_gb)]
        for c in report.comparisons
    ]
    header = ["Group", "Models", ">Per GPU", ">95%", ">p", ">Per GB", ">95%", ">p"]
    note = "These tests take errors to be independent, so one bad GPU can make a model look worse."
    return table("Models compared: how many times as often", header, rows, note)


def persistence(report: Report) -> Table:
    rows = [
        [
            names.model(p.model),
            f"Xid {p.code}",
            f"{p.count:,}",
            f"{p.lines:,}",
            *(
                span(seconds / HOUR)
                for seconds in (p.mean_seconds, p.median_seconds, p.p95_seconds, p.longest_seconds)
            ),
        ]
        for p in sorted(report.persistence, key=lambda p: -p.mean_seconds * p.count)
        if p.longest_seconds
    ]
    counts = [f"{w.count:,} with {span(w.window_seconds / HOUR)}" for w in report.windows]
    header = ["Model", "Error", ">Errors", ">Lines", ">Mean", ">Median", ">p95", ">Longest"]
    note = f"The number of errors depends on the window that joins lines: {', '.join(counts)}."
    return table("How long errors persist", header, rows, note)


def propagation(report: Report) -> Table:
    counted = [p for p in report.propagation if not {p.source, p.target} & set(xids.NOT_COUNTED)]
    rows = [
        [
            names.model(p.model),
            f"Xid {p.source} → {p.target}",
            "the same GPU" if p.scope == "gpu" else "another GPU",
            f"{p.count:,} of {p.of:,}",
            percent(p.probability),
            between(p.ci95, percent),
            span(p.mean_delay_seconds / HOUR),
        ]
        for p in sorted(counted, key=lambda p: -p.ci95[0])
    ]
    header = ["Model", "Errors", "On", ">Followed", ">Share", ">95%", ">Mean delay"]
    return table("What follows within 5 s", header, rows, "This is order in time, not cause.")


def memory_paths(report: Report) -> Table:
    paths = report.memory_paths
    rows = [
        [label, *(f"{path.counts[step]:,}" for path in paths)]
        for step, label in names.STEPS.items()
        if any(path.counts[step] for path in paths)
    ]
    header = ["Step", *(f">{names.model(path.model)}" for path in paths)]
    return table("The memory recovery path", header, rows)


def job_impact(report: Report) -> Table:
    rows = []
    if report.job_impact and (jobs := report.jobs):
        groups = {
            "No error": jobs.baseline,
            "NVLink, one GPU": jobs.nvlink_single_gpu,
            "NVLink, several GPUs": jobs.nvlink_multi_gpu,
        }
        rows = [[label, "", *_failures(own), "", ""] for label, own in groups.items() if own.of]
        each = [(model, row) for model, own in jobs.by_model.items() for row in own]
        each.sort(key=lambda pair: (pair[1].code in xids.NOT_COUNTED, -pair[1].failed))
        rows += [
            [
                f"Xid {row.code}",
                model if len(report.fleet) > 1 else "",
                *_failures(row.failures),
                number(row.gpu_hours_lost),
                names.meaning(row.code),
            ]
            for model, row in each
        ]
    header = ["Met", "Model", ">Jobs", ">Failed", ">Share", ">95%", ">GPU-hours lost", "Meaning"]
    note = "A job counts under each Xid that it met."
    return table("Jobs that failed with an error", header, rows, note)


def _failures(jobs: Proportion) -> Cells:
    return [f"{jobs.of:,}", f"{jobs.count:,}", percent(jobs.share), between(jobs.ci95, percent)]


def hit_jobs(report: Report) -> Table:
    rows = [
        [
            job.job,
            job.name or "",
            job.user or "",
            job.state,
            faults.clock(job.end),
            job.node,
            ", ".join(map(str, job.codes)),
            number(job.gpu_hours),
        ]
        for job in (report.jobs.hit if report.jobs else [])
    ]
    header = ["Job", "Name", "User", "State", "Ended", "Node", "Xids", ">GPU-hours"]
    return table("The jobs that were hit, the costliest first", header, rows)


def availability(report: Report) -> Table:
    models = report.availability_by_model if len(report.fleet) > 1 else {}
    columns = [report.availability, *models.values()]
    rows = [
        [label, *cells]
        for label, cells in {
            "Measured": [uptime(c.measured) for c in columns],
            "Minutes lost a day": [number(c.minutes_lost_per_day) for c in columns],
            "Outages": [UNKNOWN if c.measured is None else f"{c.outages:,}" for c in columns],
            "MTTF, in hours": [number(c.mttf_hours) for c in columns],
            "MTTF, 95%": [between(c.mttf_hours_ci95) for c in columns],
            "MTTR": [span(c.mttr_hours) for c in columns],
            "Median outage": [span(c.mttr_median_hours) for c in columns],
            "MTTF / (MTTF + MTTR)": [uptime(c.formula) for c in columns],
            "The same, if each error were an outage": [
                uptime(c.formula_from_errors) for c in columns
            ],
        }.items()
        if set(cells) != {UNKNOWN}
    ]
    header = ["Per node", ">Fleet", *(f">{names.model(model)}" for model in models)]
    return table("Availability", header, rows)


def recovery(report: Report) -> Table:
    phases = report.recovery.phases
    rows = [
        [
            f"To {phase.name}",
            f"{phase.outages:,}",
            *map(span, (phase.mean_hours, phase.median_hours, phase.p90_hours)),
        ]
        for phase in phases
    ]
    shown = {phase.name for phase in phases}
    notes = [
        "No error in the logs, and no `fault` time, shows how long detection takes."
        * ("detect" not in shown),
        "The outages do not say how long draining takes; slurmctld.log and `nodeward repairs "
        "export` do." * ("drain" not in shown),
    ]
    header = ["Time", ">Outages", ">Mean", ">Median", ">p90"]
    return table("Where recovery takes its time", header, rows, " ".join(filter(None, notes)))


def reasons(report: Report) -> Table:
    whole = report.availability.down_hours
    rows = [
        [
            r.reason or "none given",
            f"{r.outages:,}",
            number(r.down_hours),
            percent(r.down_hours / whole),
        ]
        for r in report.outage_reasons
        if whole and any(other.reason for other in report.outage_reasons)
    ]
    return table("Why nodes were out", ["Reason", ">Outages", ">Node-hours", ">Share"], rows)


def worn_gpus(report: Report) -> Table:
    rows = [
        [
            "replace" if gpu.replace else "watch",
            gpu.node,
            gpu.pci or "",
            f"{gpu.wear.remaps:,}",
            f"{gpu.wear.remap_failures:,}",
            f"{gpu.wear.repairs:,}",
            gpu.serial or gpu.uuid or "",
            gpu.reasons[0] if gpu.replace else "",
        ]
        for gpu in report.worn_gpus
    ]
    header = ["Action", "Node", "GPU", ">Remaps", ">Failed remaps", ">Repairs", "Card", "Why"]
    return table("Worn GPUs", header, rows)


def evidence(gpu: WornGpu) -> Table:
    rows = [
        [
            f"Xid {errors.code}",
            f"{errors.count:,}",
            *(faults.clock(time) if time else "" for time in (errors.first, errors.last)),
            f"{errors.file}:{errors.line}",
            names.meaning(errors.code),
        ]
        for errors in gpu.errors
    ]
    header = ["At this address", ">Errors", "First", "Last", "The last is at", "Meaning"]
    return table(f"The errors of {gpu.node} {gpu.pci}", header, rows)


def lemons(report: Report) -> Table:
    rows = [
        [
            lemon.node,
            names.model(lemon.model),
            names.FAILURES[lemon.basis],
            f"{lemon.failures:,}",
            number(lemon.expected),
            chance(lemon.q_value),
        ]
        for lemon in report.lemons
    ]
    header = ["Node", "Model", "Counting", ">Had", ">Expected", ">q"]
    note = "q is the false-discovery rate: up to one in twenty of these may be here by chance."
    return table("Nodes that fail more than chance allows", header, rows, note)


def patterns(report: Report) -> Table:
    def exact(value: float | None) -> str:
        return UNKNOWN if value is None else f"{value:.2f}"

    rows = [
        [
            names.model(p.model),
            names.FAILURES[p.basis],
            f"{p.failures:,}",
            exact(p.gap_variation),
            exact(p.daily_dispersion),
            exact(p.weibull.shape if p.weibull else None),
            between(p.weibull.shape_ci95 if p.weibull else None, exact),
        ]
        for p in report.patterns
    ]
    header = [
        "Model",
        "Counting",
        ">Failures",
        ">Gaps vary",
        ">Days vary",
        ">Weibull shape",
        ">95%",
    ]
    note = "Chance gives 1 for each. Above 1, the first two mean bursts, and the shape means wear."
    return table("Bursts and ageing", header, rows, note)


def beside_delta(report: Report) -> Table:
    def share(value: float | None) -> str:
        return UNKNOWN if value is None else f"{value:.1%}"

    rows = []
    for every, memory in zip(*map(report.mtbe_of, xids.GROUPS), strict=True):
        found = report.availability_by_model[every.model]
        hours = map(number, (every.node_hours, memory.gpu_hours, memory.gb_hours))
        whose = f"This fleet, {names.model(every.model)}"
        rows.append([whose, *hours, number(found.mttr_hours), share(found.formula_from_errors)])
    for delta in report.published if rows else ():
        published = delta.node_hours, delta.uncorrectable_gpu_hours, delta.uncorrectable_gb_hours
        whose = f"Delta, {delta.model} (published)"
        rows.append(
            [whose, *map(number, published), str(delta.mttr_hours), share(delta.availability)]
        )
    header = [
        "Fleet",
        ">MTBE per node",
        ">Memory, per GPU",
        ">Memory, per GB",
        ">MTTR",
        ">By the formula",
    ]
    note = (
        "Times are in hours. Memory is the MTBE of uncorrectable errors. The formula gives a node's "
        "availability if each error were an outage; it is not measured. Delta's figures are from "
        f"{report.published[0].source}."
    )
    return table("Beside the Delta study", header, rows, note)
