"""From verdicts and a Slurm cluster to a plan."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import tzinfo
from typing import NamedTuple

from nodeward.health import Action, Need, Scan, Urgency, Verdict, strongest
from nodeward.repair.findings import Findings
from nodeward.repair.holds import Cost, Hold
from nodeward.repair.planning import Plan, Release, Repair, Status
from nodeward.repair.rules import Rules
from nodeward.repair.waves import precedence
from nodeward.scheduler.impact import Pending
from nodeward.slurm import predictor
from nodeward.slurm.model import Job, Node, SlurmCluster
from nodeward.slurm.predictor import SlurmImpact
from nodeward.slurm.queue import Queue, Shortfall


class _Case(NamedTuple):
    node: Node
    need: Need
    gpus: list[Verdict]
    jobs: list[Job]
    impact: SlurmImpact

    @property
    def turn(self) -> tuple[object, ...]:
        """Of repairs alike, first those whose node is empty first."""
        by = self.impact.empty_by
        wait = by.timestamp() if by else float("inf") if self.jobs else 0
        return *precedence(self.need), wait, self.node.name

    @property
    def can_wait(self) -> bool:
        """Whether the node is of use as it is. Any other is of use only once it is repaired."""
        return self.need.urgency is not Urgency.NOW and self.node.in_service


class _Slot(NamedTuple):
    wave: int | None
    shortfalls: list[Shortfall]


def make_slurm_plan(scan: Scan, cluster: SlurmCluster, rules: Rules, zone: tzinfo | None) -> Plan:
    nodes = {node.name: node for node in cluster.nodes}
    found = Findings(
        scan,
        {name: node.aliases for name, node in nodes.items()},
        {name for name, node in nodes.items() if node.gpus},
    )
    running, cases = predictor.jobs_by_node(cluster.jobs or ()), []
    for name, gpus in found.verdicts.items():
        node, jobs = nodes[name], running.get(name, [])
        impact = predictor.impact_of([predictor.job_on(j, node, gpus, zone) for j in jobs])
        cases.append(_Case(node, strongest([gpu.need for gpu in gpus]), gpus, jobs, impact))
    cases.sort(key=lambda case: case.turn)
    cap = rules.max_unavailable.of(len(found.gpu_nodes))
    slots = _schedule(cluster, cases, cap, allowed=Cost.PENDING in rules.allow)
    repairs = [_repair(case, slots[case.node.name]) for case in cases]
    held = sum(repair.status is Status.HELD for repair in repairs)
    return Plan(
        sorted(repairs, key=lambda repair: repair.wave or len(repairs) + 1),
        found.unmatched_hosts,
        found.unmatched_gpus,
        [Release([Cost.PENDING], held)] * bool(held),
        len(nodes),
        len(found.gpu_nodes),
        cap,
        [*found.notes(), *_doubts(cases)],
        scan.skipped,
        [*scan.warnings, *cluster.warnings, *found.strays()],
    )


def _schedule(
    cluster: SlurmCluster, cases: Sequence[_Case], cap: int, *, allowed: bool
) -> Mapping[str, _Slot]:
    """The nodes that cannot wait are all drained first, and the others when their wave comes."""
    queue, slots = Queue(cluster.nodes, cluster.jobs or ()), {}
    for case in cases:
        queue.put(case.node, in_service=case.can_wait)
    left, number = list(cases), 0
    while left:
        wave: dict[str, _Case] = {}
        number += 1
        for case in left:
            if len(wave) == cap:
                break
            shortfalls = queue.shortfalls(case.node)
            goes = allowed or not _costs(case, shortfalls)
            slots[case.node.name] = _Slot(number if goes else None, shortfalls)
            if goes:
                wave[case.node.name] = case
                queue.put(case.node, in_service=False)
        for case in wave.values():
            returns = case.node.in_service and case.need.action is not Action.REPLACE_GPU
            queue.put(case.node, in_service=returns)
        left = [case for case in left if case.node.name not in wave] if wave else []
    return slots


def _costs(case: _Case, shortfalls: Sequence[Shortfall]) -> list[Hold]:
    return [
        Hold(Cost.PENDING, [short.job], short.message, f"let job {short.job} run first")
        for short in shortfalls
        if case.can_wait and not short.already
    ]


def _repair(case: _Case, slot: _Slot) -> Repair:
    impact, costs = case.impact, _costs(case, slot.shortfalls)
    impact.shortfalls = slot.shortfalls
    impact.pending = [Pending(s.job, s.message) for s in slot.shortfalls if not s.already]
    holds = [] if slot.wave else costs
    unseen = "Jobs run on it, and the input does not show them."
    outlook = unseen if case.node.busy and not case.jobs else predictor.outlook(impact)
    said = {hold.reason for hold in costs}
    notes = [outlook] * bool(holds) + [s.message for s in slot.shortfalls if s.message not in said]
    return Repair(
        case.node.name,
        *case.need,
        gpus=case.gpus,
        status=Status.HELD if holds else Status.READY,
        reason=" ".join(hold.reason for hold in holds) or outlook,
        wave=slot.wave,
        impact=impact,
        holds=holds,
        accepted=costs if slot.wave else [],
        killed=[job.id for job in case.jobs if _was_killed(job, case)],
        notes=[*notes, *_notes(case)],
    )


def _was_killed(job: Job, case: _Case) -> bool:
    """A job that started after the fault may have met a GPU that was reset meanwhile."""
    return any(
        gpu.broken
        and predictor.holds(job, case.node, gpu)
        and (not gpu.last_fault or (job.start or 0) <= gpu.last_fault.timestamp())
        for gpu in case.gpus
    )


def _notes(case: _Case) -> Iterator[str]:
    node = case.node
    if not node.in_service:
        why = f" ({node.reason})" * bool(node.reason)
        yield f"It is {'+'.join(node.state)} already{why}; later waves do not count on it."
    elif case.need.action is Action.REPLACE_GPU:
        yield "It stays out until the card is swapped; later waves do not wait for that."
    for host in sorted({gpu.host for gpu in case.gpus} - {node.name}):
        yield f"Its logs call it {host}."


def _doubts(cases: Sequence[_Case]) -> Iterator[str]:
    unmapped = (case for case in cases if not case.node.cards)
    if any(job.holds_sick_gpu is None for case in unmapped for job in case.impact.jobs):
        yield (
            "Slurm names GPUs by index, and the logs by PCI address. To match them, run "
            "`nodeward agent`; or give each node's `nvidia-smi -q` among the logs, and a gres.conf "
            "that has AutoDetect=nvml."
        )
