"""The output of `nodeward fit` and `whatif` on Slurm."""

import shlex
from collections import Counter, defaultdict
from datetime import datetime

from nodeward.scheduler.fit import Fit
from nodeward.slurm.answers.fit import JobFit
from nodeward.slurm.answers.reasons import Wait
from nodeward.slurm.answers.whatif import SlurmWhatIf
from nodeward.slurm.parse import hostlist
from nodeward.views import data
from nodeward.views.impact import show_notes
from nodeward.views.page import Cell, Page, Span, Style
from nodeward.words import counted, some_of

_WAITS = {
    Wait.REQUEST: Span("cannot start as submitted", Style.BAD),
    Wait.NODES_OUT: Span("waiting for nodes to return", Style.BAD),
    Wait.PARTITION: Span("stopped by the partition", Style.BAD),
    Wait.UNKNOWN: Span("waiting for an unknown reason", Style.WAIT),
    Wait.HOLD: Span("held", Style.WAIT),
    Wait.LIMIT: Span("at a limit", Style.WAIT),
    Wait.RESERVATION: Span("waiting on a reservation", Style.WAIT),
    Wait.LICENSES: Span("waiting for licenses", Style.WAIT),
    Wait.RESOURCES: Span("waiting for resources", Style.WAIT),
    Wait.PRIORITY: Span("waiting in line", Style.WAIT),
    Wait.DEPENDENCY: Span("waiting on other jobs", Style.WAIT),
    Wait.BEGIN_TIME: Span("not due yet", Style.WAIT),
    Wait.SLURM: Span("waiting for Slurm", Style.WAIT),
    None: Span("started", Style.GOOD),
}
"""Those that need a person first."""
_FIT_COLUMNS = ["name", "qos", "verdict", "node", "victims", "message"]
_JOB_COLUMNS = ["user", "reason", "waits_for", "expected_start", "next_steps"]


def _clock(time: datetime) -> str:
    return f"{time:%Y-%m-%d %H:%M %Z}"


def show_fit(page: Page, fit: Fit) -> None:
    jobs = [job for job in fit.pods if isinstance(job, JobFit)]
    groups: dict[object, list[JobFit]] = defaultdict(list)
    for job in sorted(jobs, key=lambda job: list(_WAITS).index(job.waits_for)):
        groups[job.waits_for, job.message, *job.partitions, *job.nodes_out].append(job)
    if len(jobs) != 1:
        page.say(_fit_answer(jobs), Style.BOLD)
    for alike in list(groups.values())[: page.limit(30)]:
        _show_jobs(page, alike)
    page.gap()
    page.rest(len(groups), page.limit(30))
    show_notes(page, fit.notes)


def _fit_answer(jobs: list[JobFit]) -> str:
    waits = Counter(job.waits_for for job in jobs if job.waits_for)
    if not waits:
        return "No job waits."
    parts = ", ".join(
        f"{waits[wait]:,} {span.text}" for wait, span in _WAITS.items() if wait and waits[wait]
    )
    return f"{counted(waits.total(), 'job waits', 'jobs wait')}: {parts}."


def _show_jobs(page: Page, jobs: list[JobFit]) -> None:
    """Show jobs that wait for the same thing. The next steps are the first one's."""
    first, ids = jobs[0], [job.name for job in jobs]
    name = f"Job {first.name} ({first.workload}, {first.user})"
    if jobs[1:]:
        name = f"Jobs {page.listed(ids, 8)}"
    code = first.reason.partition(",")[0]
    shown = Span(code, Style.DIM) if first.waits_for and code.isalpha() else None
    page.heading(name, _WAITS[first.waits_for], shown)
    page.say(first.message or "", indent=2)
    if starts := sorted(job.expected_start for job in jobs if job.expected_start):
        who = "the first" if jobs[1:] else "it"
        page.say(f"Slurm expects {who} to start at {_clock(starts[0])}.", indent=2)
    out = first.nodes_out[: page.limit(20)]
    page.table([[each.node, each.state, each.reason] for each in out], indent=4)
    page.rest(len(first.nodes_out), page.limit(20), indent=4)
    for step in first.next_steps:
        page.say(step, indent=2, label="- ")


def fit_as_csv(fit: Fit) -> str:
    return data.fields_as_csv([*_FIT_COLUMNS, *_JOB_COLUMNS], fit.pods)


def show_whatif(page: Page, result: SlurmWhatIf) -> None:
    page.say(_whatif_answer(result), Style.BOLD)
    running: list[list[Cell]] = [
        [
            job.job,
            f"{job.name}, {job.user}",
            f"{counted(job.gpus, 'GPU')} on {counted(job.nodes, 'node')}",
            f"ends by {_clock(job.ends_by)}" if job.ends_by else "no end in sight",
            f"a requeue loses {job.requeue_gpu_hours:,.1f} GPU-hours"
            if job.requeueable
            else "cannot be requeued",
        ]
        for job in result.jobs
    ]
    delayed: list[list[Cell]] = [
        [
            e.job,
            f"planned on {some_of(e.nodes)}",
            _clock(e.planned_start) if e.planned_start else "",
        ]
        for e in result.delayed
    ]
    sections: list[tuple[str, list[list[Cell]]]] = [
        ("Could not start until the nodes return", [[e.pod, e.reason] for e in result.pending]),
        ("Unknown", [[e.pod, e.reason] for e in result.unknown]),
        ("May start later than planned", delayed),
        ("Running jobs, which the drain waits for", running),
        ("Nodes", [[e.node, e.summary] for e in result.nodes]),
    ]
    for title, rows in sections:
        if rows:
            page.gap()
            page.say(title, Style.WAIT)
            page.table(rows[: page.limit(20)], indent=2)
            page.rest(len(rows), page.limit(20), indent=2)
    nodes = shlex.quote(f"NodeName={hostlist.compress(e.node for e in result.nodes)}")
    show_notes(page, result.notes)
    page.gap()
    lead = "To drain all the same" if result.pending else "To drain"
    page.say(f"{lead}: scontrol update {nodes} State=DRAIN Reason=TEXT")


def _whatif_answer(result: SlurmWhatIf) -> str:
    if result.pending:
        return f"This would hurt: {counted(len(result.pending), 'waiting job')} could not start."
    if result.unknown:
        return "Cannot tell: a drain stops no job, but not all that it delays is known."
    answer = "Safe: no job would stop, and none that waits would lose the nodes that it needs."
    if short := sum(shortfall.already for shortfall in result.shortfalls):
        lacking = counted(short, "waiting job that is", "waiting jobs that are")
        answer = f"No job would stop, but {lacking} short of nodes already would have fewer still."
    if result.empty_by:
        return f"{answer} The drain is done by {_clock(result.empty_by)}."
    return f"{answer} A job with no end in sight keeps it waiting." if result.jobs else answer


def whatif_as_csv(result: SlurmWhatIf) -> str:
    rows = [
        *((e.pod, "pending", e.message) for e in result.pending),
        *((e.pod, "unknown", e.reason) for e in result.unknown),
        *((e.job, "delayed", e.nodes) for e in result.delayed),
        *((e.job, "runs_on", e.ends_by) for e in result.jobs),
    ]
    return data.as_csv(["pod", "outcome", "detail"], rows)
