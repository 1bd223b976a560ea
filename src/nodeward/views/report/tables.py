"""The report's tables, for text and HTML. A title that starts with `>` heads a column of numbers."""

from collections.abc import Sequence
from typing import NamedTuple

from nodeward.reliability import xids
from nodeward.reliability.analyses.job_impact import JobImpact
from nodeward.reliability.analyses.rates import Mtbe
from nodeward.reliability.fleet import UNKNOWN_MODEL
from nodeward.reliability.report import Report
from nodeward.reliability.statistics import HOUR, Proportion, RateRatio
from nodeward.reliability.worn import WornGpu
from nodeward.views import faults
from nodeward.views.figures import UNKNOWN, between, chance, number, percent, span, uptime
from nodeward.views.report import names

Cells = dict[str, str]
"""The cells of one row, by the titles of their columns."""
_WHY_NO_PHASE = {
    "detect": "No error in the logs, and no `fault` time, shows how long detection takes.",
    "drain": "The outages do not say how long draining takes; slurmctld.log and `nodeward repairs "
    "export` do.",
}


class Table(NamedTuple):
    title: str
    header: Sequence[str]
    rows: list[list[str]]
    note: str = ""


def _grid(title: str, header: Sequence[str], rows: list[list[str]], note: str = "") -> Table:
    """Build a table, leaving out the columns of which nothing is known."""
    unknown = "", UNKNOWN, names.model(UNKNOWN_MODEL)
    known = [n for n in range(len(header)) if any(row[n] not in unknown for row in rows)]
    return Table(title, [header[n] for n in known], [[row[n] for n in known] for row in rows], note)


def _table(title: str, rows: list[Cells], note: str = "") -> Table:
    return _grid(title, list(rows[0]) if rows else [], [list(row.values()) for row in rows], note)


def per_gpu(report: Report) -> bool:
    """Say if intervals can be given per GPU, and not only per node."""
    return all(own.gpu_hours for own in report.fleet)


def _mtbe(report: Report, title: str, rows: Sequence[tuple[str, Mtbe]], note: str = "") -> Table:
    unit = "GPU" if per_gpu(report) else "node"
    cells = [
        {
            "Model": names.model(row.model),
            "Group": label,
            ">Errors": f"{row.count:,}",
            ">Per system": number(row.system_hours),
            ">Per node": number(row.node_hours),
            ">Per GPU": number(row.gpu_hours),
            ">Per GB": number(row.gb_hours),
            f">95%, per {unit}": between(
                row.gpu_hours_ci95 if unit == "GPU" else row.node_hours_ci95
            ),
            "Meaning": names.meaning(names.code_of(row.group)),
        }
        for label, row in rows
    ]
    return _table(title, cells, note)


def mtbe(report: Report) -> Table:
    rows = [(names.group(row.group), row) for row in report.mtbe if row.group in xids.GROUPS]
    rows += [("Without the worst GPU", worst.without) for worst in report.worst_gpus]
    rows.sort(key=lambda row: row[1].model)
    mixed, notes = len(report.fleet) > 1, []
    if gpus := "; ".join(
        f"{gpu.node} {gpu.pci}{f' for {gpu.model}' if mixed else ''}" for gpu in report.worst_gpus
    ):
        notes.append(f"The worst GPU is {gpus}.")
    if resampled := "; ".join(
        f"{between(row.node_hours_resampled_ci95)} h{f' on {row.model}' if mixed else ''}"
        for row in report.mtbe_of(xids.ALL)
        if row.node_hours_resampled_ci95
    ):
        notes.append(f"Allowing for errors that cluster on nodes, a node's MTBE is {resampled}.")
    return _mtbe(report, "Mean time between errors (MTBE), in hours", rows, " ".join(notes))


def _commonest(rows: Sequence[Mtbe]) -> list[tuple[str, Mtbe]]:
    seen = [row for row in rows if row.count and row.group not in xids.GROUPS]
    seen.sort(key=lambda row: (names.code_of(row.group) in xids.NOT_COUNTED, -row.count))
    return [(names.group(row.group), row) for row in seen]


def by_xid(report: Report) -> Table:
    return _mtbe(report, "MTBE by Xid, in hours", _commonest(report.mtbe))


def by_component(report: Report) -> Table:
    return _mtbe(report, "MTBE by part of the GPU, in hours", _commonest(report.components))


def faults_by_component(report: Report) -> Table:
    rows = [
        {
            "Component": row.device.at(None),
            ">Faults": f"{row.faults:,}",
            ">Share": percent(row.share),
            ">Components": f"{row.components:,}",
            ">Nodes": f"{row.nodes:,}",
        }
        for row in report.faults
    ]
    note = "A fault is a component's logged trouble that needed attention, with all that it caused."
    return _table("Faults by component", rows, note)


def comparisons(report: Report) -> Table:
    def cells(ratio: RateRatio | None) -> list[str]:
        if ratio is None:
            return [UNKNOWN] * 3
        return [number(ratio.ratio), between(ratio.ci95), chance(ratio.p_value)]

    rows = [
        [names.group(c.group), f"{c.model} / {c.other}", *cells(c.per_gpu), *cells(c.per_gb)]
        for c in report.comparisons
    ]
    header = ["Group", "Models", ">Per GPU", ">95%, per GPU", ">p, per GPU"]
    header += [">Per GB", ">95%, per GB", ">p, per GB"]
    note = "These tests take errors to be independent, so one bad GPU can make a model look worse."
    return _grid("Models compared: how many times as often", header, rows, note)


def persistence(report: Report) -> Table:
    rows = [
        {
            "Model": names.model(p.model),
            "Error": f"Xid {p.code}",
            ">Errors": f"{p.count:,}",
            ">Lines": f"{p.lines:,}",
            ">Mean": span(p.mean_seconds / HOUR),
            ">Median": span(p.median_seconds / HOUR),
            ">p95": span(p.p95_seconds / HOUR),
            ">Longest": span(p.longest_seconds / HOUR),
        }
        for p in sorted(report.persistence, key=lambda p: -p.mean_seconds * p.count)
        if p.longest_seconds
    ]
    counts = [f"{w.count:,} with {span(w.window_seconds / HOUR)}" for w in report.windows]
    note = f"The number of errors depends on the window that joins lines: {', '.join(counts)}."
    return _table("How long errors persist", rows, note)


def propagation(report: Report) -> Table:
    rows = [
        {
            "Model": names.model(p.model),
            "Errors": f"Xid {p.source} → {p.target}",
            "On": "the same GPU" if p.scope == "gpu" else "another GPU",
            ">Followed": f"{p.count:,} of {p.of:,}",
            ">Share": percent(p.probability),
            ">95%": between(p.ci95, percent),
            ">Mean delay": span(p.mean_delay_seconds / HOUR),
        }
        for p in sorted(report.propagation, key=lambda p: -p.ci95[0])
        if p.source not in xids.NOT_COUNTED and p.target not in xids.NOT_COUNTED
    ]
    return _table("What follows within 5 s", rows, "This is order in time, not cause.")


def memory_paths(report: Report) -> Table:
    paths = report.memory_paths
    rows = [
        [label, *(f"{path.counts[step]:,}" for path in paths)]
        for step, label in names.STEPS.items()
        if any(path.counts[step] for path in paths)
    ]
    header = ["Step", *(f">{names.model(path.model)}" for path in paths)]
    return _grid("The memory recovery path", header, rows)


def job_impact(report: Report) -> Table:
    def cells(met: str, jobs: Proportion, model: str = "", xid: JobImpact | None = None) -> Cells:
        return {
            "Met": met,
            "Model": model if len(report.fleet) > 1 else "",
            ">Jobs": f"{jobs.of:,}",
            ">Failed": f"{jobs.count:,}",
            ">Share": percent(jobs.share),
            ">95%": between(jobs.ci95, percent),
            ">GPU-hours lost": number(xid.gpu_hours_lost) if xid else "",
            "Meaning": names.meaning(xid.code) if xid else "",
        }

    rows = []
    if report.job_impact and (jobs := report.jobs):
        groups = {
            "No error": jobs.baseline,
            "NVLink, one GPU": jobs.nvlink_single_gpu,
            "NVLink, several GPUs": jobs.nvlink_multi_gpu,
        }
        rows = [cells(label, own) for label, own in groups.items() if own.of]
        each = [(model, xid) for model, own in jobs.by_model.items() for xid in own]
        each.sort(key=lambda pair: (pair[1].code in xids.NOT_COUNTED, -pair[1].failed))
        rows += [cells(f"Xid {xid.code}", xid.failures, model, xid) for model, xid in each]
    return _table(
        "Jobs that failed with an error", rows, "A job counts under each Xid that it met."
    )


def hit_jobs(report: Report) -> Table:
    rows = [
        {
            "Job": job.job,
            "Name": job.name or "",
            "User": job.user or "",
            "State": f"{job.state}, a step failed" if job.step_failed else job.state,
            "Ended": faults.clock(job.end),
            "Node": job.node,
            "Xids": ", ".join(map(str, job.codes)),
            ">GPU-hours": number(job.gpu_hours),
        }
        for job in (report.jobs.hit if report.jobs else [])
    ]
    return _table("The jobs that were hit, the costliest first", rows)


def availability(report: Report) -> Table:
    models = report.availability_by_model if len(report.fleet) > 1 else {}
    columns = [
        {
            "Measured": uptime(own.measured),
            "Counted from the fault": uptime(own.measured_from_fault),
            "Hours faulty before an outage": number(own.faulty_hours),
            "Minutes lost a day": number(own.minutes_lost_per_day),
            "Outages": UNKNOWN if own.measured is None else f"{own.outages:,}",
            "MTTF, in hours": number(own.mttf_hours),
            "MTTF, 95%": between(own.mttf_hours_ci95),
            "Mean time to repair (MTTR)": span(own.mttr_hours),
            "Median time to repair": span(own.mttr_median_hours),
            "MTTF / (MTTF + MTTR)": uptime(own.formula),
            "The same, if each error were an outage": uptime(own.formula_from_errors),
        }
        for own in (report.availability, *models.values())
    ]
    rows = [[label, *(column[label] for column in columns)] for label in columns[0]]
    header = ["Per node", ">Fleet", *(f">{names.model(model)}" for model in models)]
    return _grid("Availability", header, [row for row in rows if set(row[1:]) != {UNKNOWN}])


def recovery(report: Report) -> Table:
    rows = [
        {
            "Phase": names.PHASES[phase.name],
            ">Outages": f"{phase.outages:,}",
            ">Mean": span(phase.mean_hours),
            ">Median": span(phase.median_hours),
            ">p90": span(phase.p90_hours),
        }
        for phase in report.recovery.phases
    ]
    shown = {phase.name for phase in report.recovery.phases}
    note = " ".join(why for name, why in _WHY_NO_PHASE.items() if name not in shown)
    return _table("Where recovery takes its time", rows, note)


def reasons(report: Report) -> Table:
    whole = report.availability.down_hours
    rows = [
        {
            "Reason": r.reason or "none given",
            ">Outages": f"{r.outages:,}",
            ">Node-hours": number(r.down_hours),
            ">Share": percent(r.down_hours / whole),
        }
        for r in report.outage_reasons
        if whole and any(other.reason for other in report.outage_reasons)
    ]
    return _table("Why nodes were out", rows)


def worn_gpus(report: Report) -> Table:
    rows = [
        {
            "Action": "replace" if gpu.replace else "watch",
            "Node": gpu.node,
            "GPU": gpu.pci or "",
            ">Remaps": f"{gpu.wear.remaps:,}",
            ">Failed remaps": f"{gpu.wear.remap_failures:,}",
            ">Repairs": f"{gpu.wear.repairs:,}",
            "Card": gpu.serial or gpu.uuid or "",
            "Why": gpu.reasons[0] if gpu.replace else "",
        }
        for gpu in report.worn_gpus
    ]
    return _table("Worn GPUs", rows)


def evidence(gpu: WornGpu) -> Table:
    rows = [
        {
            "At this address": f"Xid {errors.code}",
            ">Errors": f"{errors.count:,}",
            "First": faults.clock(errors.first) if errors.first else "",
            "Last": faults.clock(errors.last) if errors.last else "",
            "The last is at": f"{errors.file}:{errors.line}",
            "Meaning": names.meaning(errors.code),
        }
        for errors in gpu.errors
    ]
    return _table(f"The errors of {gpu.node} {gpu.pci}", rows)


def lemons(report: Report) -> Table:
    rows = [
        {
            "Node": lemon.node,
            "Model": names.model(lemon.model),
            "Counting": names.FAILURES[lemon.basis],
            ">Had": f"{lemon.failures:,}",
            ">Expected": number(lemon.expected),
            ">q": chance(lemon.q_value),
        }
        for lemon in report.lemons
    ]
    note = "q is the false-discovery rate: up to one in twenty of these may be here by chance."
    return _table("Nodes that fail more than chance allows", rows, note)


def patterns(report: Report) -> Table:
    def exact(value: float | None) -> str:
        return UNKNOWN if value is None else f"{value:.2f}"

    rows = [
        {
            "Model": names.model(p.model),
            "Counting": names.FAILURES[p.basis],
            ">Failures": f"{p.failures:,}",
            ">Gaps vary": exact(p.gap_variation),
            ">Days vary": exact(p.daily_dispersion),
            ">Weibull shape": exact(p.weibull.shape if p.weibull else None),
            ">95%": between(p.weibull.shape_ci95 if p.weibull else None, exact),
        }
        for p in report.patterns
    ]
    note = "Chance gives 1 for each. Above 1, the first two mean bursts, and the shape means wear."
    return _table("Bursts and ageing", rows, note)


def beside_delta(report: Report) -> Table:
    def share(value: float | None) -> str:
        return UNKNOWN if value is None else f"{value:.1%}"

    rows = []
    for every, memory in zip(*map(report.mtbe_of, xids.GROUPS), strict=True):
        found = report.availability_by_model[every.model]
        hours = map(number, (every.node_hours, memory.gpu_hours, memory.gb_hours))
        whose = f"This fleet, {names.model(every.model)}"
        repair = map(number, (found.mttr_hours, found.mttr_median_hours))
        rows.append([whose, *hours, *repair, share(found.formula_from_errors)])
    for delta in report.published if rows else ():
        published = delta.node_hours, delta.uncorrectable_gpu_hours, delta.uncorrectable_gb_hours
        whose = f"Delta, {delta.model} (published)"
        mean = str(delta.mttr_hours)
        rows.append([whose, *map(number, published), mean, UNKNOWN, share(delta.availability)])
    mtbes = [">MTBE per node", ">Memory, per GPU", ">Memory, per GB"]
    header = ["Fleet", *mtbes, ">Mean repair", ">Median repair", ">By the formula"]
    note = (
        "Times are in hours. Memory is the MTBE of uncorrectable errors. The formula gives a node's "
        "availability if each error were an outage; it is not measured. Delta's figures are from "
        f"{report.published[0].source}."
    )
    return _grid("Beside the Delta study", header, rows, note)
