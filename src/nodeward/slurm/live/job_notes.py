"""Notes in a job's AdminComment: that a fault has hit it, and which GPUs it was given."""

import random
import time
from collections.abc import Sequence
from datetime import UTC, datetime

from nodeward.health import Device
from nodeward.health.attribution import Run, Strike, hit
from nodeward.protocol.health import ComponentHealth
from nodeward.protocol.repairs import Hit
from nodeward.slurm.client import reasons
from nodeward.slurm.client.commands import SlurmError
from nodeward.slurm.client.control import Slurm
from nodeward.slurm.client.messages import AgentReport
from nodeward.slurm.model import Job, Node
from nodeward.slurm.parse import admin_comment

_MOST_NODES, _MOST_TRIES = 16, 4


def note_fault(slurm: Slurm, node: Node, report: AgentReport, seen: datetime) -> None:
    """Tell the jobs that a fault hit, or may have. The node took jobs until `seen`."""
    faults = [(gpu, _strike(gpu, seen)) for gpu in report.health.faulty if gpu.last_fault]
    for job in slurm.allocations([node.name], ended_too=True):
        run = Run(job.start, None if job.on_nodes else job.end or 0)
        if not job.start or all(hit(run, strike) is Hit.NO for _, strike in faults):
            continue  # which saves asking for its GPUs
        if (cards := _cards(slurm, job, node, report)) is not None:
            run = run._replace(gpus=len(cards), addresses=cards)
        met = {hit(run, strike): gpu for gpu, strike in reversed(faults)}
        if (gpu := met.get(Hit.CERTAIN) or met.get(Hit.POSSIBLE)) and gpu.first_fault:
            when = f"{gpu.first_fault.astimezone(UTC):%Y-%m-%d %H:%M:%S} UTC"
            opening = f"{reasons.PREFIX}hardware fault on {node.name} at {when}"
            had = "had that GPU" if Hit.CERTAIN in met else "may have had that GPU"
            _add(slurm, job, f"{opening}. {reasons.plain(gpu.story)}. This job {had}.", opening)


def _strike(gpu: ComponentHealth, seen: datetime) -> Strike:
    address = gpu.pci if gpu.device is Device.GPU else None
    return Strike(address, gpu.first_fault, seen if gpu.broken else gpu.last_fault)


def _cards(slurm: Slurm, job: Job, node: Node, report: AgentReport) -> Sequence[str] | None:
    """Return the job's GPUs on this node, if they can be told."""
    everything = [*report.cards, *(gpu.pci for gpu in report.health.components if gpu.pci)]
    if job.gpus == node.gpus * len(job.nodes) > 0:
        return everything
    detail = slurm.job(job.number)
    indices = detail.nodes.get(node.name) if detail else None
    if indices == () or (indices and len(indices) == node.gpus):
        return everything if indices else []
    if indices and report.indexed and max(indices) < len(report.cards):
        return [report.cards[index] for index in indices]
    return admin_comment.recorded(slurm.admin_comment(job)).get(node.name)


def _add(slurm: Slurm, job: Job, text: str, opening: str) -> None:
    """Add a note, once, after whatever the site has there."""
    if job.on_nodes:
        try:
            if opening not in (comment := slurm.admin_comment(job)):
                slurm.set_admin_comment(job, f"{comment} {text}".strip())
            return
        except SlurmError:  # as for a job that has begun to end
            if any(j.number == job.number and not j.ending for j in slurm.allocations(job.nodes)):
                raise
    comment = slurm.accounted_comment(job)
    survives = comment == comment.lower() and not {*"'\""} & {*comment}
    if survives and opening.lower() not in comment:
        slurm.set_accounted_comment(job, f"{comment} {text}".strip())


def record_cards(slurm: Slurm, node: str, number: int, cards: Sequence[str]) -> None:
    """Note a job's GPUs. The prologs of its nodes run at once, so each writes until it is there."""
    job = next((job for job in slurm.allocations([node]) if job.number == number), None)
    if job is None or len(job.nodes) > _MOST_NODES:
        return
    for _ in range(_MOST_TRIES):
        comment = slurm.admin_comment(job)
        if admin_comment.recorded(comment).get(node) == list(cards):
            return
        slurm.set_admin_comment(job, f"{comment} {admin_comment.cards_remark(node, cards)}".strip())
        if len(job.nodes) == 1:
            return
        time.sleep(random.uniform(0.1, 0.4))
