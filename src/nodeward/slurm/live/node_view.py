"""A Slurm node, in the terms of the step function."""

from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta

from msgspec.structs import replace

from nodeward.errors import NodewardError
from nodeward.protocol.health import TaskRequest
from nodeward.repair.allowances import Allowed
from nodeward.repair.flow import Cordon, NodeView, OperatorRequest, Outcome, Phase, RepairState
from nodeward.repair.flow.fleet import Overview
from nodeward.slurm.client import reasons
from nodeward.slurm.client.messages import AgentReport
from nodeward.slurm.live import reports
from nodeward.slurm.live.hearing import SlurmHearing
from nodeward.slurm.model import Job, Node
from nodeward.slurm.predictor import Requeue, work_of, work_on

_TIME_TO_NAME = timedelta(seconds=45)
_UNREADY = {
    "REBOOT_REQUESTED": "Slurm has yet to reboot the node",
    "REBOOT_ISSUED": "slurmd has not registered since the reboot",
    "NOT_RESPONDING": "slurmd does not respond",
    "INVALID_REG": "slurmd has registered less than slurm.conf expects",
}


def cordon_of(node: Node, state: RepairState | None) -> Cordon:
    """Say whose the drain is: ours if its reason names the repair that the journal has open."""
    if state and state.open and (reasons.repair_of(node) == state.id or _lost_reason(node, state)):
        return Cordon.OURS
    return Cordon.THEIRS if reasons.is_spoken_for(node) else Cordon.NONE


def _lost_reason(node: Node, state: RepairState) -> bool:
    """Say whether Slurm has erased our reason. No person can drain a node without giving one."""
    was_ours = state.cordoned_at is not None and not state.borrowed_cordon
    still_is = state.outcome is not Outcome.HANDED_OVER
    return was_ours and still_is and "DRAIN" in node.state and reasons.is_erased(node)


def require_drain(node: Node, state: RepairState) -> None:
    if cordon_of(node, state) is not (Cordon.THEIRS if state.borrowed_cordon else Cordon.OURS):
        raise NodewardError("somebody has changed the node's drain")


def view_of(
    node: Node,
    jobs: Sequence[Job],
    state: RepairState | None,
    order: TaskRequest | None,
    request: OperatorRequest | None,
    now: datetime,
    hearing: SlurmHearing,
    requeue: Requeue,
    allowed: Allowed,
) -> NodeView:
    report, cordon = reports.reported(node.extra), cordon_of(node, state)
    work = work_on(node, jobs, requeue, report.health if report else None, allowed)
    return NodeView(
        health=report.health if report else None,
        silent=not hearing.hears(node, report)
        or (bool(work) and _owes_holders(report, state, now)),
        cordon=cordon,
        marked=cordon is Cordon.OURS,
        unmanaged=reports.exemption(node, under_repair=bool(state and state.open)),
        unready=next((why for flag, why in _UNREADY.items() if flag in node.state), None),
        work=work,
        order=order.id if order else None,
        request=request,
        contact=hearing.contact(node.name),
        down=is_down(node),
        wiped=reports.is_asleep(node),  # `idle_on_node_suspend` lifts a drain
        work_noun="job",
    )


def is_down(node: Node) -> bool:
    rebooting = any(flag.startswith("REBOOT") for flag in node.state) and node.in_service
    return "NOT_RESPONDING" in node.state and not reports.is_asleep(node) and not rebooting


def _owes_holders(report: AgentReport | None, state: RepairState | None, now: datetime) -> bool:
    """Say whether the agent has yet to name the holders. Until then, all jobs seem in the way."""
    if not (report and report.indexed and state and state.gpus and state.cordoned_at):
        return False
    unnamed = all(gpu.holders is None for gpu in report.health.components)
    return unnamed and state.phase is Phase.WAITING and now - state.cordoned_at < _TIME_TO_NAME


def detailed(
    overview: Overview, nodes: Sequence[Node], jobs: Mapping[str, Sequence[Job]]
) -> Overview:
    return replace(
        overview,
        labels={node.name: node.labels for node in nodes},
        work={name: list(map(work_of, running)) for name, running in jobs.items()},
        cordoned=frozenset(node.name for node in nodes if not node.in_service),
    )
