"""Notes in a job's AdminComment: that a fault has hit it, and which GPUs it was given."""

import random
import time
from collections.abc import Sequence
from datetime import UTC

from nodeward.health import Device
from nodeward.protocol.health import ComponentHealth
from nodeward.slurm.client import reasons
from nodeward.slurm.client.commands import SlurmError
from nodeward.slurm.client.control import Allocation, Slurm
from nodeward.slurm.client.messages import Report
from nodeward.slurm.model import ON_NODES, Node
from nodeward.slurm.parse import admin_comment

_SLACK = 2
"""Seconds. Slurm's times are whole ones, by another machine's clock."""
_MOST_NODES, _MOST_TRIES = 16, 4


def note_fault(slurm: Slurm, node: Node, report: Report, seen: float) -> None:
    """On the jobs that had, or may have had, a faulty GPU. The node took jobs until `seen`."""
    for job in slurm.allocations([node.name], ended_too=True):
        met = [gpu for gpu in report.health.faulty if _ran_then(job, gpu, seen)]
        cards = _cards(slurm, job, node, report) if met else ()
        sure = [gpu for gpu in met if cards is not None and gpu.pci in cards]
        unsure = [gpu for gpu in met if cards is None or (cards and gpu.device is not Device.GPU)]
        for gpu in (sure or unsure)[:1]:
            when = (
                f"{gpu.first_fault.astimezone(UTC):%Y-%m-%d %H:%M:%S} UTC"
                if gpu.first_fault
                else ""
            )
            opening = f"{reasons.PREFIX}hardware fault on {node.name} at {when}"
            had = "had that GPU" if sure else "may have had that GPU"
            _add(slurm, job, f"{opening}. {reasons.plain(gpu.story)}. This job {had}.", opening)


def _ran_then(job: Allocation, gpu: ComponentHealth, seen: float) -> bool:
    if not (gpu.first_fault and gpu.last_fault and job.start):
        return False
    lasted = job.state in ON_NODES or gpu.first_fault.timestamp() <= (job.end or 0) + _SLACK
    return lasted and job.start <= (seen if gpu.broken else gpu.last_fault.timestamp())


def _cards(slurm: Slurm, job: Allocation, node: Node, report: Report) -> Sequence[str] | None:
    """The job's GPUs on this node, if they can be told."""
    everything = [*report.cards, *(gpu.pci for gpu in report.health.components if gpu.pci)]
    if job.gpus == node.gpus * len(job.nodes) > 0:
        return everything
    detail = slurm.job(job.number)
    indices = detail.nodes.get(node.name) if detail else None
    if indices == () or (indices and len(indices) == node.gpus):
        return everything * bool(indices)
    if indices and report.indexed and max(indices) < len(report.cards):
        return [report.cards[index] for index in indices]
    return admin_comment.recorded(slurm.admin_comment(job)).get(node.name)


def _add(slurm: Slurm, job: Allocation, text: str, opening: str) -> None:
    """Once, and after whatever the site has there."""
    if job.state in ON_NODES:
        try:
            if opening not in (comment := slurm.admin_comment(job)):
                slurm.set_admin_comment(job, f"{comment} {text}".strip())
            return
        except SlurmError as error:
            if "already finished" not in str(error):
                raise
    comment = slurm.accounted_comment(job)
    survives = comment == comment.lower() and not {*"'\""} & {*comment}
    if survives and opening.lower() not in comment:
        slurm.set_accounted_comment(job, f"{comment} {text}".strip())


def record_cards(slurm: Slurm, node: str, number: int, cards: Sequence[str]) -> None:
    """The prologs of a job's nodes run at once, so each writes until it finds its remark there."""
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
