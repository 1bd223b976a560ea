"""Describes Slurm's nodes for the page of a plan, with what a drain does to each job."""

from collections.abc import Sequence
from datetime import datetime

from nodeward.repair import Plan, Repair
from nodeward.slurm.model import Job, Node, SlurmCluster
from nodeward.slurm.predictor import JobOnNode, SlurmImpact, jobs_by_node
from nodeward.views.fleet import phrases
from nodeward.views.fleet.model import Badge, Occupant, Tone
from nodeward.views.fleet.planned import ClusterNode


def cluster_nodes(plan: Plan, cluster: SlurmCluster, now: datetime) -> list[ClusterNode]:
    repairs = {repair.node: repair for repair in plan.repairs}
    jobs = jobs_by_node(cluster.jobs or ())
    return [_node(n, jobs.get(n.name, ()), repairs.get(n.name), now) for n in cluster.nodes]


def _node(node: Node, jobs: Sequence[Job], repair: Repair | None, now: datetime) -> ClusterNode:
    drained = repair.impact.jobs if repair and isinstance(repair.impact, SlurmImpact) else ()
    fates = {job.job: _fate(job, now) for job in drained}
    held = [(job, _gpus(job, node)) for job in jobs]
    work = tuple(
        Occupant(f"{job.id} {job.name} ({job.user})", gpus, *fates.get(job.id, (None, "")))
        for job, gpus in held
        if gpus or repair
    )
    # Without the jobs, a node's state is all that says whether it works.
    busy = node.gpus if node.busy and not jobs else sum(gpus for _, gpus in held)
    state = "+".join(node.state).lower() + (f": {node.reason}" if node.reason else "")
    labels = {
        "partition": ",".join(node.partitions),
        "gpu type": ",".join(node.gres),
        "features": ",".join(node.features),
    }
    labels = {key: value for key, value in labels.items() if value}
    closed, remarks = (0, ()) if node.in_service else (node.gpus, (state,))
    others = len(jobs) - len(work)
    return ClusterNode(
        node.name, node.aliases, node.gpus, busy, closed, labels, remarks, work, others
    )


def _gpus(job: Job, node: Node) -> int:
    indices = job.nodes[node.name]
    return job.gpus // len(job.nodes) if indices is None else len(indices)


def _fate(job: JobOnNode, now: datetime) -> tuple[Badge, str]:
    ends = f"ends by {phrases.clock(job.ends_by, now)}" if job.ends_by else "has no time limit"
    sick = {True: "It holds the sick GPU. ", None: "It may hold the sick GPU. ", False: ""}
    verb = "Requeueing it" if job.requeueable else "It cannot be requeued. Stopping it"
    detail = f"{sick[job.holds_sick_gpu]}{verb} costs {job.requeue_gpu_hours:,.1f} GPU-hours."
    tone = Tone.BAD if job.holds_sick_gpu else Tone.INFO if job.ends_by else Tone.WAIT
    return Badge(ends, tone), detail
