"""The fleet of a plan for Slurm."""

from collections.abc import Sequence
from datetime import datetime

from msgspec.structs import replace

from nodeward.health import Scan
from nodeward.repair import Plan, Repair
from nodeward.slurm.model import Job, Node, SlurmCluster
from nodeward.slurm.predictor import JobOnNode, SlurmImpact, jobs_by_node
from nodeward.views.fleet import phrases, planned
from nodeward.views.fleet.model import Badge, Fleet, Occupant, Tone
from nodeward.views.fleet.planned import Machine


def fleet_of(plan: Plan, scan: Scan, cluster: SlurmCluster, now: datetime) -> Fleet:
    repairs, jobs = (
        {repair.node: repair for repair in plan.repairs},
        jobs_by_node(cluster.jobs or ()),
    )
    machines = [
        _machine(node, jobs.get(node.name, ()), repairs.get(node.name), now)
        for node in cluster.nodes
    ]
    start = "Drain every node that needs repair now. Once their jobs have ended, repair"
    return replace(planned.fleet_of(plan, scan, machines, now, start), unit="job")


def _machine(node: Node, jobs: Sequence[Job], repair: Repair | None, now: datetime) -> Machine:
    drain = repair.impact if repair else None
    fates = (
        {job.job: _fate(job, now) for job in drain.jobs} if isinstance(drain, SlurmImpact) else {}
    )
    held = [(job, _gpus(job, node)) for job in jobs]
    work = tuple(
        Occupant(f"{job.id} {job.name} ({job.user})", gpus, *fates.get(job.id, (None, "")))
        for job, gpus in held
        if gpus or repair
    )
    # Without the jobs, a node's state is all that says whether it works.
    busy = sum(gpus for _, gpus in held) if jobs else node.gpus * node.busy
    state = "+".join(node.state).lower() + f": {node.reason}" * bool(node.reason)
    labels = {
        "partition": ",".join(node.partitions),
        "gpu type": ",".join(node.gres),
        "features": ",".join(node.features),
    }
    return Machine(
        node.name,
        node.aliases,
        node.gpus,
        busy,
        0 if node.in_service else node.gpus,
        {key: value for key, value in labels.items() if value},
        () if node.in_service else (state,),
        work,
        len(jobs) - len(work),
    )


def _gpus(job: Job, node: Node) -> int:
    indices = job.nodes[node.name]
    return job.gpus // len(job.nodes) if indices is None else len(indices)


def _fate(job: JobOnNode, now: datetime) -> tuple[Badge, str]:
    ends = f"ends by {phrases.clock(job.ends_by, now)[:-3]}" if job.ends_by else "has no time limit"
    sick = {True: "It holds the sick GPU. ", None: "It may hold the sick GPU. ", False: ""}
    verb = "Requeueing it" if job.requeueable else "It cannot be requeued. Stopping it"
    detail = f"{sick[job.holds_sick_gpu]}{verb} costs {job.requeue_gpu_hours:,.1f} GPU-hours."
    tone = Tone.BAD if job.holds_sick_gpu else Tone.INFO if job.ends_by else Tone.WAIT
    return Badge(ends, tone), detail
