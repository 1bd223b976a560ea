"""The parts of `nodeward plan` that differ on Slurm."""

from collections.abc import Sequence

from nodeward.health import Urgency
from nodeward.repair import Repair
from nodeward.slurm.predictor import JobOnNode, SlurmImpact
from nodeward.views.page import Cell, Page, Span, Style
from nodeward.words import some_of

_TITLES = ["JOB", "USER", "NAME", ">NODES", "GPUS HERE", "SICK GPU", "ENDS BY", ">GPU-HOURS"]
_HOLDS = {True: Span("holds it", Style.WAIT), False: Span("no"), None: Span("unknown", Style.DIM)}


def show_jobs(page: Page, impact: SlurmImpact, killed: Sequence[str]) -> None:
    jobs = sorted(impact.jobs, key=lambda job: not job.holds_sick_gpu)
    if jobs:
        page.table([_row(job, killed) for job in jobs[: page.limit(8)]], _TITLES, indent=2)
        page.rest(len(jobs), page.limit(8), indent=2)


def _row(job: JobOnNode, killed: Sequence[str]) -> list[Cell]:
    indices = job.gpu_indices
    return [
        job.job,
        job.user,
        job.name if len(job.name) <= 20 else f"{job.name[:19]}…",
        str(job.nodes),
        "unknown" if indices is None else ",".join(map(str, indices)) or "none",
        Span("hit by it", Style.BAD) if job.job in killed else _HOLDS[job.holds_sick_gpu],
        f"{job.ends_by:%Y-%m-%d %H:%M}" if job.ends_by else "no limit",
        f"{job.requeue_gpu_hours:,.1f}",
    ]


def next_step(ready: Sequence[Repair], first: Sequence[str]) -> str:
    drain = [repair.node for repair in ready if repair.wave == 1 or repair.urgency is Urgency.NOW]
    repair = some_of(first, 8) if len(drain) > len(first) else "it" if len(drain) == 1 else "each"
    return f"Drain {some_of(drain, 8)}. Repair {repair} once empty, check, and then resume."
