"""What draining a Slurm node means for the jobs that run on it."""

from collections.abc import Mapping, Sequence
from datetime import datetime, tzinfo
from typing import Protocol

from msgspec import Struct

from nodeward.health import Device
from nodeward.scheduler.impact import Impact
from nodeward.slurm.model import Job, Node
from nodeward.slurm.queue import Shortfall
from nodeward.words import counted, some_of


class Sick(Protocol):
    """A GPU that needs a repair."""

    @property
    def pci(self) -> str | None: ...

    @property
    def device(self) -> Device: ...


class JobOnNode(Struct, frozen=True):
    job: str
    name: str
    user: str
    nodes: int
    gpus: int
    """On all of its nodes."""
    gpu_indices: tuple[int, ...] | None
    holds_sick_gpu: bool | None
    """None if that is not known."""
    ends_by: datetime | None
    """None if it has no time limit, or is suspended."""
    requeueable: bool
    requeue_gpu_hours: float
    """The work that it has done so far, as if it had no checkpoint."""


class SlurmImpact(Impact):
    """A drain moves nothing on Slurm, so of the lists for pods only `pending` is ever filled."""

    jobs: list[JobOnNode] = []
    empty_by: datetime | None = None
    """None if there is no job, or one has no limit."""
    requeue_gpu_hours: float = 0
    shortfalls: list[Shortfall] = []


def jobs_by_node(jobs: Sequence[Job]) -> Mapping[str, list[Job]]:
    found: dict[str, list[Job]] = {}
    for job in jobs:
        for node in job.nodes if job.on_nodes else ():
            found.setdefault(node, []).append(job)
    return found


def holds(job: Job, node: Node, gpu: Sick) -> bool | None:
    indices = job.nodes[node.name]
    if indices == ():
        return False
    if indices is None:
        return None
    if len(indices) == node.gpus:
        return True
    if gpu.device is not Device.GPU or gpu.pci not in node.cards:
        return None
    return node.cards.index(gpu.pci) in indices


def job_on(job: Job, node: Node, sick: Sequence[Sick], zone: tzinfo | None) -> JobOnNode:
    answers = {holds(job, node, gpu) for gpu in sick}
    # A suspended job's limit moves on for as long as it is suspended.
    end = job.end if job.state != "SUSPENDED" else None
    return JobOnNode(
        job.id,
        job.name,
        job.user,
        len(job.nodes),
        job.gpus,
        job.nodes[node.name],
        True in answers or (None if None in answers else False),
        datetime.fromtimestamp(end, zone).astimezone(zone) if end else None,
        job.requeueable,
        round(job.gpus * job.ran / 3600, 3),
    )


def impact_of(jobs: Sequence[JobOnNode]) -> SlurmImpact:
    ends = [job.ends_by for job in jobs if job.ends_by]
    return SlurmImpact(
        jobs=list(jobs),
        empty_by=max(ends) if ends and len(ends) == len(jobs) else None,
        requeue_gpu_hours=round(sum(job.requeue_gpu_hours for job in jobs), 3),
    )


def outlook(impact: SlurmImpact) -> str:
    if not impact.jobs:
        return "No job runs on it."
    endless = some_of([job.job for job in impact.jobs if not job.ends_by])
    until = (
        f"until {impact.empty_by:%Y-%m-%d %H:%M} at the latest"
        if impact.empty_by
        else f"with no end in sight for {endless}"
    )
    hours = impact.requeue_gpu_hours
    cost = f"{hours:,.0f}" if hours >= 10 else f"{hours:.1f}" if hours >= 0.1 else "under 0.1"
    text = f"Draining waits for {counted(len(impact.jobs), 'job')}, {until}."
    if stuck := [job.job for job in impact.jobs if not job.requeueable]:
        return (
            f"{text} Stopping would cost {cost} GPU-hours, and {some_of(stuck)} cannot be requeued."
        )
    return f"{text} Requeueing would cost {cost} GPU-hours."
