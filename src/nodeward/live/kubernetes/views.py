"""Kubernetes objects in the step function's terms."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime

from msgspec.structs import replace

from nodeward.health import Urgency
from nodeward.kube.objects import Node
from nodeward.kube.pods import Pod
from nodeward.kube.quantity import is_gpu
from nodeward.kubeapi import condition
from nodeward.kubeapi.condition import Condition
from nodeward.kubeapi.node_health import NodeHealth
from nodeward.kubeapi.repairs import FLEET, NodeRepair, Pause
from nodeward.kubeapi.resources import OPT_OUT
from nodeward.live.controller.backend import FleetSnapshot
from nodeward.live.kubernetes import devices
from nodeward.live.kubernetes.cache import ClusterCache, KnownNode
from nodeward.progress import Progress
from nodeward.protocol import health as protocol
from nodeward.protocol.repairs import CauseName
from nodeward.repair.flow import Cordon, NodeView, Phase, Record, RepairState, Work
from nodeward.repair.flow.causes.fault import standing
from nodeward.repair.flow.causes.withdrawn import is_harmless
from nodeward.repair.flow.fleet import Overview
from nodeward.repair.kubernetes import KubernetesPredictor, killed_pods, work_of
from nodeward.scheduler.state import State

_SWITCHED_OFF = (
    "node.cloudprovider.kubernetes.io/shutdown",
    "node.kubernetes.io/out-of-service",
    "ToBeDeletedByClusterAutoscaler",
    "karpenter.sh/disrupted",
)
"""The taints of a node that is down on purpose, and must not be power-cycled."""


def _is_down(node: Node) -> bool:
    return not node.ready and all(taint.key not in _SWITCHED_OFF for taint in node.spec.taints)


def snapshot_of(cache: ClusterCache, repairs: Mapping[str, NodeRepair]) -> FleetSnapshot:
    """Collect the managed nodes: those with an agent, or with GPUs, which should have one."""
    resources, healths, silent = cache.healths.copy(), {}, set()
    hung, unsettled = set(), {name for name, found in resources.items() if found.order}
    claimable = devices.nodes_with_gpus(cache)
    for name, (node, marks) in cache.nodes.copy().items():
        health = found.status if (found := resources.get(name)) else None
        if marks.opted_out or not (health or node.gpus or name in claimable):
            continue
        if health:
            healths[name] = health
        if not health or cache.hearing.is_silent(name):
            silent.add(name)
            if health and _is_down(node) and not marks.cordoned:
                hung.add(name)
        elif is_harmless(health) and _withdrawn(node):
            unsettled.add(name)
    records = {name: found.status for name, found in repairs.items() if found.status}
    fleet = cache.fleets.items.get(FLEET)
    word = (fleet and fleet.spec) or Pause()
    unreadable = {
        name: f"its NodeRepair cannot be read ({why})"
        for name, why in cache.repairs.unreadable.items()
    }
    return FleetSnapshot(
        healths,
        silent,
        records,
        word.paused,
        unsettled,
        hung,
        frozenset(word.acknowledged),
        fleet.status if fleet else None,
        unreadable,
        [each.request for _, each in sorted(cache.maintenance.copy().items())],
    )


def _withdrawn(node: Node) -> int:
    offered = node.allocatable.units()
    return sum(max(0, count - offered.get(name, 0)) for name, count in node.gpus.items())


def stale_conditions(cache: ClusterCache) -> Iterator[tuple[str, Condition]]:
    """Yield the conditions to correct. A silent agent cannot take back its own all-clear."""
    for name, (node, marks) in cache.nodes.copy().items():
        shown = next((c for c in node.status.conditions if c.type == condition.TYPE), None)
        if shown is None or marks.opted_out:
            continue
        if cache.hearing.is_silent(name):
            if shown.status == "False":
                yield name, condition.SILENT
        elif shown.reason == condition.SILENT.reason:
            found = cache.healths.items.get(name)
            if found and found.status:
                yield name, Condition.of(found.status)


def detailed(overview: Overview, cache: ClusterCache) -> Overview:
    managed = overview.silent.union(overview.healths, overview.records)
    marks = {name: known.marks for name, known in cache.nodes.copy().items() if name in managed}
    busy, held = devices.cards_in_use(cache)

    def work_on(node: str) -> list[Work]:
        work = work_of(cache.pods_on(node), claims=devices.claims_in(cache))
        return [replace(item, gpus=held[item.name]) if item.name in held else item for item in work]

    cluster, work = cache.cluster(), {name: work_on(name) for name in marks}

    def owners_on(node: str) -> list[str]:
        record = overview.records.get(node)
        is_open = record is not None and record.repair.open
        listed = {item.name for item in work[node] if item.uses_gpus or is_open}
        return cluster.owner_names(pod for pod in cache.pods_on(node) if pod.key in listed)

    return replace(
        overview,
        owners={name: owners_on(name) for name in marks},
        busy=busy,
        labels={name: mark.labels for name, mark in marks.items()},
        work=work,
        cordoned=frozenset(name for name, mark in marks.items() if mark.cordoned),
    )


def predictor_of(
    cluster: State,
    records: Mapping[str, Record],
    healths: Mapping[str, protocol.NodeHealth],
    now: datetime,
) -> KubernetesPredictor:
    """Model the cluster, with the faults of the nodes that are about to go, and no others."""
    doomed = {node: r.repair for node, r in records.items() if _is_doomed(r.repair)}
    faults = {n: standing(healths[n], doomed[n].dismissed) for n in doomed.keys() & healths.keys()}
    broken = {n: sum(c.broken for c in faults[n].faulty) if n in faults else 0 for n in doomed}
    return KubernetesPredictor(cluster, broken, killed_pods(cluster, faults), now)


def _is_doomed(state: RepairState) -> bool:
    """Say whether a node's room is about to go, though it may not be cordoned yet."""
    return (
        state.open
        and state.cause is not CauseName.WITHDRAWN
        and (state.phase is not Phase.NOTICED or state.urgency is Urgency.NOW)
    )


def view_of(
    name: str,
    known: KnownNode | None,
    resource: NodeHealth | None,
    repair: NodeRepair | None,
    pods: Sequence[Pod],
    cache: ClusterCache,
) -> NodeView:
    health = resource.status if resource else None
    order = resource.order.id if resource and resource.order else None
    request = repair.spec.request if repair and repair.spec else None
    contact = cache.hearing.contact(name)
    if known is None:
        return NodeView(
            unmanaged="The node is gone.", order=order, request=request, gone=True, contact=contact
        )
    marks = known.marks
    # Thousands of nodes may only be noticed, and for those nobody asks whether they are back.
    under_way = repair and repair.status and repair.status.repair.phase is not Phase.NOTICED
    return NodeView(
        health,
        cache.hearing.is_silent(known.node.name),
        Cordon.OURS if marks.ours else Cordon.THEIRS if marks.cordoned else Cordon.NONE,
        marked=marks.mark is not None,
        unmanaged=f"The node has the label {OPT_OUT}=false." if marks.opted_out else None,
        unready=_why_unready(known, health, cache) if under_way else None,
        work=work_of(pods, cache.clock.now(), claims=devices.claims_in(cache)),
        ended=work_of(pods, ended=True),
        order=order,
        request=request,
        contact=contact,
        down=_is_down(known.node),
        wiped=marks.mark is None,  # `kubectl uncordon` leaves the mark
        kubelet_boot=marks.boot_id,
        awaits_go=awaits_go(resource),
        capacity=known.node.gpus | devices.capacity_of(known.node, cache),
        withdrawn=_withdrawn(known.node),
        checkpoints=_checkpoints(repair.status.repair, cache) if repair and repair.status else {},
    )


def _checkpoints(state: RepairState, cache: ClusterCache) -> dict[str, float]:
    pods = (cache.pods.items.get(key) for job in state.notified for key in job.members)
    running = (pod for pod in pods if pod and not (pod.terminating or pod.finished))
    return {pod.key: Progress.of_annotations(pod.annotations).checkpoint or 0 for pod in running}


def awaits_go(resource: NodeHealth | None) -> bool:
    order = resource.order if resource else None
    receipt = resource.status.receipt if resource and resource.status else None
    if order is None or receipt is None:
        return False
    return order.needs_go and not order.go and receipt.order == order.id and not receipt.ended


def _why_unready(
    known: KnownNode, health: protocol.NodeHealth | None, cache: ClusterCache
) -> str | None:
    node, boot_id = known.node, health.boot_id if health else ""
    if known.marks.boot_id and known.marks.boot_id != boot_id:  # so Ready may be from before it
        return "The kubelet has not reported since the boot"
    if not node.ready:
        return "The node is not Ready"
    capacity = [units for name, units in node.capacity.units().items() if is_gpu(name)]
    offered = sum(units for name, units in node.allocatable.units().items() if is_gpu(name))
    if not any(capacity) and devices.uses_dra(node, cache):
        return devices.why_not_back(node, health, cache)
    if capacity and offered < max(sum(capacity), 1):
        return f"The device plugin offers {offered} of {sum(capacity)} GPUs"
    return None
