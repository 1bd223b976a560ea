"""The tables about jobs and outages."""

from nodeward.reliability import xids
from nodeward.reliability.report import Report
from nodeward.reliability.statistics import Proportion
from nodeward.views import faults
from nodeward.views.figures import UNKNOWN, between, number, percent, span, uptime
from nodeward.views.report import names
from nodeward.views.report.table import Cells, Table, table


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
