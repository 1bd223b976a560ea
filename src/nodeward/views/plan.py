"""`nodeward plan`"""

from collections.abc import Sequence
from datetime import datetime

from nodeward.repair import Plan, Repair
from nodeward.slurm.predictor import JobOnNode, SlurmImpact
from nodeward.views import data, faults, impact, plan_text
from nodeward.views.page import Cell, Page, Span, Style
from nodeward.words import some_of

_COLUMNS = ["node", "action", "urgency", "status", "wave", "reason"]
_TITLES = ["JOB", "USER", "NAME", ">NODES", "GPUS HERE", "SICK GPU", "ENDS BY", ">GPU-HOURS"]
_HOLDS = {True: Span("holds it", Style.WAIT), False: Span("no"), None: Span("unknown", Style.DIM)}


def show(page: Page, plan: Plan, now: datetime) -> None:
    page.say(plan_text.answer(plan), Style.BOLD)
    ready = [repair for repair in plan.repairs if repair.wave]
    for repairs in (ready, plan.repairs[len(ready) :]):
        told = repairs[: page.limit(20)]
        for repair in told:
            _show_repair(page, repair, now)
        page.gap()
        if rest := repairs[len(told) :]:
            page.table([[r.node, plan_text.need(r), plan_text.place(r)] for r in rest])
            page.say(f"--all gives the reasons for these {len(rest):,} too.", Style.DIM)
    if plan.out_of_service:
        _show_out_of_service(page, plan)
    if plan.unmatched_hosts:
        _show_unmatched(page, plan, now)
    page.gap()
    totals = plan_text.totals(plan) if ready else ""
    for line in filter(None, [totals, plan_text.next_step(plan), *plan_text.gains(plan)]):
        page.say(line)
    impact.show_notes(page, plan_text.notes(plan))


def _show_repair(page: Page, repair: Repair, now: datetime) -> None:
    place = Span(plan_text.place(repair), Style.GOOD if repair.wave else Style.WAIT)
    page.heading(repair.node, plan_text.need(repair), place)
    for gpu in repair.components:
        page.say(f"{faults.device_name(gpu)}: {faults.headline(gpu, now)}", indent=2)
    if isinstance(repair.impact, SlurmImpact):
        _show_jobs(page, repair.impact, repair.killed)
    for line in plan_text.reasons(repair):
        page.say(line, indent=2)
    for line in plan_text.releases(repair):
        page.say(line, indent=2, label="To release it: ")


def _show_out_of_service(page: Page, plan: Plan) -> None:
    page.gap()
    page.say("Drained or down in Slurm, with no fault in the logs to explain it:", Style.WAIT)
    rows = [[out.node, out.state, out.reason] for out in plan.out_of_service]
    page.table(rows, ["NODE", "STATE", "SLURM'S REASON"], indent=2)


def _show_unmatched(page: Page, plan: Plan, now: datetime) -> None:
    page.gap()
    hosts = some_of(plan.unmatched_hosts, page.limit(10) or len(plan.unmatched_hosts))
    page.say(f"Hosts in the logs that match no node: {hosts}.", Style.WAIT)
    for gpu in plan.unmatched_gpus:
        need, headline = faults.need(*gpu.need).text, faults.headline(gpu, now)
        page.say(f"{gpu.host} {faults.device_name(gpu)}: {need}. {headline}", indent=2)


def _show_jobs(page: Page, drain: SlurmImpact, killed: Sequence[str]) -> None:
    if jobs := sorted(drain.jobs, key=lambda job: not job.holds_sick_gpu):
        page.table([_job_row(job, killed) for job in jobs[: page.limit(8)]], _TITLES, indent=2)
        page.rest(len(jobs), page.limit(8), indent=2)


def _job_row(job: JobOnNode, killed: Sequence[str]) -> list[Cell]:
    indices = job.gpu_indices
    return [
        job.job,
        job.user,
        job.name if len(job.name) <= 20 else f"{job.name[:19]}…",
        str(job.nodes),
        "unknown" if indices is None else ",".join(map(str, indices)) or "none",
        Span("hit by it", Style.BAD) if job.job in killed else _HOLDS[job.holds_sick_gpu],
        f"{job.ends_by:%Y-%m-%d %H:%M %Z}" if job.ends_by else "no limit",
        f"{job.requeue_gpu_hours:,.1f}",
    ]


def as_csv(plan: Plan) -> str:
    return data.fields_as_csv(_COLUMNS, plan.repairs)
