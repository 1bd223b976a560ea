"""What a drain does on Slurm: it waits for the jobs, unless they may be requeued."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime, tzinfo
from enum import StrEnum

from msgspec import Struct
from msgspec.structs import replace

from nodeward.health import Device, Scan, Urgency, Verdict
from nodeward.health.attribution import Run, Strike, had_device, hit, hit_now
from nodeward.protocol.health import NodeHealth
from nodeward.protocol.repairs import Hit
from nodeward.repair import allowances, planning
from nodeward.repair.allowances import REQUEUE, Allowed, Subject
from nodeward.repair.hosts import NodeVerdicts
from nodeward.repair.planner import UNLISTED, Drain, Eviction, Prediction, Work
from nodeward.repair.planning import NO_MAINTENANCE, Wanted
from nodeward.repair.pricing import Exposure, Stake
from nodeward.repair.rules import Rules
from nodeward.scheduler.impact import Impact, Pending
from nodeward.slurm.model import Job, Node, SlurmCluster
from nodeward.slurm.parse.values import local_time
from nodeward.slurm.queue import Queue, Shortfall
from nodeward.words import all_of, counted

_UNMAPPED = (
    "Slurm names GPUs by index, and the logs by PCI address. To match them, run `nodeward agent`; "
    "or give each node's `nvidia-smi -q` among the logs, and a gres.conf that has AutoDetect=nvml."
)


class Requeue(StrEnum):
    """Which jobs a repair may requeue unasked. It never cancels one."""

    NONE = "none"
    HIT = "hit"
    """The jobs that hold a broken GPU."""
    ALL = "all"

    def covers(self, job: Job, health: NodeHealth | None) -> bool:
        if self is not Requeue.HIT or health is None:
            return self is Requeue.ALL
        broken = (gpu for gpu in health.components if gpu.broken)
        return any(hit_now(job.id, Run(), gpu, health) is Hit.CERTAIN for gpu in broken)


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
    out_already: bool = False
    """Whether Slurm keeps the node from work already."""


def jobs_by_node(jobs: Sequence[Job]) -> Mapping[str, list[Job]]:
    found: dict[str, list[Job]] = {}
    for job in jobs:
        for node in job.nodes if job.on_nodes else ():
            found.setdefault(node, []).append(job)
    return found


def make_plan(
    scan: Scan,
    cluster: SlurmCluster,
    rules: Rules,
    zone: tzinfo | None,
    maintenance: Wanted = NO_MAINTENANCE,
) -> planning.Plan:
    nodes, jobs = {node.name: node for node in cluster.nodes}, jobs_by_node(cluster.jobs or ())
    aliases = {name: node.aliases for name, node in nodes.items()}
    found = NodeVerdicts(scan, aliases, {name for name, node in nodes.items() if node.gpus})
    plan = planning.make_plan(
        found,
        lambda name: work_on(nodes[name], jobs.get(name, ()), allowed=rules.allow),
        lambda: SlurmPredictor(cluster, found.verdicts, zone),
        rules,
        maintenance.among({name: node.labels for name, node in nodes.items()}, found.gpu_nodes),
        slurm=True,
    )
    plan.warnings.extend(cluster.warnings)
    plan.out_of_service.extend(
        planning.OutOfService(name, "+".join(nodes[name].state), nodes[name].reason)
        for name in sorted(found.gpu_nodes - {repair.node for repair in plan.repairs})
        if not nodes[name].in_service and "FUTURE" not in nodes[name].state
    )
    impacts = (repair.impact for repair in plan.repairs if not nodes[repair.node].cards)
    unmapped = (job for impact in impacts if isinstance(impact, SlurmImpact) for job in impact.jobs)
    if any(job.holds_sick_gpu is None for job in unmapped):
        plan.notes.append(_UNMAPPED)
    return plan


def work_of(
    job: Job,
    requeue: Requeue = Requeue.NONE,
    health: NodeHealth | None = None,
    allowed: Allowed = frozenset(),
) -> Work:
    eviction = Eviction.ON_APPROVAL if job.requeueable else Eviction.NEVER
    in_scope = allowances.covers(allowed, REQUEUE, [Subject(partitions=job.partitions)])
    if job.ending or (job.requeueable and (in_scope or requeue.covers(job, health))):
        eviction = Eviction.ALLOWED
    return Work(
        job.id,
        job.asks_for_gpus or job.gpus > 0,
        batch=True,
        gpus=job.gpus // max(1, len(job.nodes)),
        eviction=eviction,
        start=job.start,
        end=job.ends_by,
    )


def work_on(
    node: Node,
    jobs: Sequence[Job],
    requeue: Requeue = Requeue.NONE,
    health: NodeHealth | None = None,
    allowed: Allowed = frozenset(),
) -> list[Work]:
    """List a node's jobs. One that is busy with none that can be seen is not taken for empty."""
    return (
        [UNLISTED]
        if node.busy and not jobs
        else [work_of(job, requeue, health, allowed) for job in jobs]
    )


class SlurmPredictor:
    """The drain predictor. Nothing holds a drain: a requeued job needs no room, and no other stops.

    The nodes whose repair is urgent are all drained first, and the others when their wave comes.
    """

    def __init__(
        self,
        cluster: SlurmCluster,
        verdicts: Mapping[str, Sequence[Verdict]],
        zone: tzinfo | None,
        healths: Mapping[str, NodeHealth] | None = None,
        now: float | None = None,
    ) -> None:
        """Make a predictor from a scan's verdicts, or from the agents' reports of faulty nodes."""
        self._verdicts, self._zone, self._healths = verdicts, zone, healths or {}
        running = (job for job in cluster.jobs or () if job.on_nodes)
        self._now = now or max(((job.start or 0) + job.ran for job in running), default=0)
        self._stopped: set[str] = set()
        self._nodes = {node.name: node for node in cluster.nodes}
        self._jobs = jobs_by_node(cluster.jobs or ())
        self.queue = Queue(cluster.nodes, cluster.jobs or ())
        for name, own in verdicts.items():
            if any(verdict.urgency is Urgency.NOW for verdict in own):
                self.queue.put(self._nodes[name], in_service=False)

    def predict(self, drain: Drain) -> Prediction:
        node = self._nodes[drain.node]
        jobs = self._jobs.get(node.name, [])
        shown, shortfalls = self.jobs_on(node), self.queue.shortfalls(node)
        impact = SlurmImpact(
            pending=[Pending(s.job, s.message) for s in shortfalls if not s.already],
            jobs=shown,
            empty_by=empty_by(shown),
            requeue_gpu_hours=requeue_gpu_hours(shown),
            shortfalls=shortfalls,
            out_already=not node.in_service,
        )
        killed, idle = self._killed(node), self._idle_gpus(node)
        in_the_way = {work.name for work in drain.work} - {*killed}
        stakes = [self._stake(job) for job in jobs if job.id in in_the_way and not job.ending]
        faulty = {n for s in stakes for n in s.nodes if n in self._verdicts or n in self._healths}
        beside = sum(self._idle_gpus(self._nodes[name]) for name in faulty - {node.name})
        exposure = Exposure([s for s in stakes if s.gpus], idle, beside, self._now, slurm=True)
        notes = [*(shortfall.message for shortfall in shortfalls), *_notes(node, drain)]
        return Prediction(impact, (), self.outlook(node, shown), killed, notes, exposure)

    def _killed(self, node: Node) -> list[str]:
        broken = [_strike(node, gpu) for gpu in self._verdicts.get(node.name, ()) if gpu.broken]
        return [
            job.id
            for job in self._jobs.get(node.name, [])
            if any(hit(_run(job, node), strike) is Hit.CERTAIN for strike in broken)
            or Requeue.HIT.covers(job, self._healths.get(node.name))
        ]

    def _idle_gpus(self, node: Node) -> int:
        jobs, killed = self._jobs.get(node.name, []), self._killed(node)
        if node.busy and not jobs:
            return 0
        held = (
            len(j.nodes[node.name] or ()) or j.gpus // len(j.nodes)
            for j in jobs
            if j.id not in killed
        )
        health = self._healths.get(node.name)
        parts = health.faulty if health else self._verdicts.get(node.name, ())
        return max(node.gpus - sum(held), min(node.gpus, sum(part.broken for part in parts)))

    def _stake(self, job: Job) -> Stake:
        """Describe a job. It ends at its time limit, unless it says that it ends sooner."""
        ends = (end for end in (job.progress.end, job.ends_by) if end and end > self._now)
        return Stake(
            job.id,
            job.gpus,
            batch=True,
            start=self._now - job.ran if job.ran else job.start,
            progress=replace(job.progress, end=min(ends, default=None)),
            lost=not job.requeueable,
            stopped=job.id in self._stopped,
            members=[job.id],
            nodes=list(job.nodes) if job.requeueable else (),
        )

    def is_still_held(self, drain: Drain) -> bool:
        return False

    def has_taken_work(self, node: str) -> bool:
        return False

    def jobs_on(self, node: Node) -> list[JobOnNode]:
        sick = self._verdicts.get(node.name, ())
        return [self._job_on(job, node, sick) for job in self._jobs.get(node.name, [])]

    @staticmethod
    def outlook(node: Node, jobs: Sequence[JobOnNode]) -> str:
        """Say how long a drain waits for a node's jobs, and what it would cost not to."""
        if node.busy and not jobs:
            return "Jobs run on it, and the input does not show them."
        return _outlook(jobs)

    def reserve(self, drain: Drain, *, stops_work: bool = True) -> None:
        if stops_work:
            self._stopped.update(work.name for work in drain.work if work not in drain.awaited)
        self.queue.put(self._nodes[drain.node], in_service=False)

    def release(self, wave: Sequence[Drain]) -> None:
        for drain in wave:
            node, stays_out = self._nodes[drain.node], drain.need.action.by_hand
            self.queue.put(node, in_service=node.in_service and not stays_out)

    def close(self) -> None:
        """Do nothing: the cluster was never changed."""

    def _job_on(self, job: Job, node: Node, sick: Sequence[Verdict]) -> JobOnNode:
        answers = {had_device(_run(job, node), _strike(node, gpu)) for gpu in sick}
        end, zone = job.ends_by, self._zone
        return JobOnNode(
            job.id,
            job.name,
            job.user,
            len(job.nodes),
            job.gpus,
            job.nodes[node.name],
            Hit.CERTAIN in answers or (None if Hit.POSSIBLE in answers else False),
            local_time(end, zone) if end else None,
            job.requeueable,
            round(job.gpus * job.ran / 3600, 3),
        )


def _run(job: Job, node: Node) -> Run:
    if (indices := job.nodes[node.name]) is None:
        return Run(job.start)
    addresses = [card for index, card in enumerate(node.cards) if index in indices]
    return Run(job.start, None, len(indices), addresses)


def _strike(node: Node, gpu: Verdict) -> Strike:
    """Describe a fault. It ends with its last line, as the GPU may have been reset since."""
    address = gpu.pci if gpu.device is Device.GPU and gpu.pci in node.cards else None
    return Strike(address, last=gpu.last_fault, sound_gpus=node.gpus - 1)


def _notes(node: Node, drain: Drain) -> Iterator[str]:
    if not node.in_service:
        why = f" ({node.reason})" if node.reason else ""
        stays_out = drain.need.action.by_hand  # of which the plan says as much
        later = "" if stays_out else "; later waves do not count on it"
        yield f"It is {'+'.join(node.state)} already{why}{later}."


def empty_by(jobs: Sequence[JobOnNode]) -> datetime | None:
    """Return when the last of the jobs must end, or None if there is none or one has no limit."""
    ends = [job.ends_by for job in jobs if job.ends_by]
    return max(ends) if ends and len(ends) == len(jobs) else None


def requeue_gpu_hours(jobs: Sequence[JobOnNode]) -> float:
    return round(sum(job.requeue_gpu_hours for job in jobs), 3)


def _outlook(jobs: Sequence[JobOnNode]) -> str:
    if not jobs:
        return "No job runs on it."
    endless = all_of([job.job for job in jobs if not job.ends_by])
    until = (
        f"until {end:%Y-%m-%d %H:%M %Z} at the latest"
        if (end := empty_by(jobs))
        else f"with no end in sight for {endless}"
    )
    hours = requeue_gpu_hours(jobs)
    cost = f"{hours:,.0f}" if hours >= 10 else f"{hours:.1f}" if hours >= 0.1 else "under 0.1"
    text = f"Draining waits for {counted(len(jobs), 'job')}, {until}."
    if stuck := [job.job for job in jobs if not job.requeueable]:
        lost = f"Stopping would lose {cost} GPU-hours of work done so far"
        return f"{text} {lost}, and {all_of(stuck)} cannot be requeued."
    return f"{text} Requeueing would lose {cost} GPU-hours of work done so far."
