"""How a pod ended, by its own status or by what remembers it."""

import functools
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence

from msgspec.structs import replace

from nodeward.kube.cluster import Cluster
from nodeward.kube.devices import ResourceClaim
from nodeward.kube.gpus import known_gpus
from nodeward.kube.meta import condition, epoch
from nodeward.kube.objects import Event, Node
from nodeward.kube.pods import ContainerStatus, Pod, Termination
from nodeward.kube.quantity import MEMORY, approximately
from nodeward.postmortem.runs import Ending, Rank
from nodeward.protocol.repairs import Record
from nodeward.sizing.formula import AFTER_A_KILL
from nodeward.sizing.heaps import MIB, heap_of

_REASONS = {
    "PreemptionByScheduler": Ending.PREEMPTED,
    "Preempting": Ending.PREEMPTED,
    "Preempted": Ending.PREEMPTED,
    "EvictionByEvictionAPI": Ending.EVICTED,
    "TerminationByKubelet": Ending.EVICTED,
    "DeletionByTaintManager": Ending.EVICTED,
    "DeletionByDeviceTaintManager": Ending.EVICTED,
    "TaintManagerEviction": Ending.EVICTED,
    "Evicted": Ending.EVICTED,
    "DeadlineExceeded": Ending.TIME_LIMIT,
    "DeletionByPodGC": Ending.NODE_LOST,
    "NodeLost": Ending.NODE_LOST,
}
"""By the reason of a pod's status, of its DisruptionTarget condition, or of an event."""
_CONTAINER_REASONS = {
    "ContainerStatusUnknown": Ending.GONE,  # the kubelet makes its exit code up
    "StartError": Ending.GONE,
    "ContainerCannotRun": Ending.GONE,
    "Unknown": Ending.NODE_LOST,  # how the runtime finds a container after a reboot
}
"""The ends of a container that are not its program's."""


def ranks_of(pod: Pod, cluster: Cluster) -> list[Rank]:
    """Describe a pod's run, after the one that a restart of a container has ended, if any."""
    status, node = pod.status, pod.spec.node_name
    if not node:
        ending = Ending.PENDING if pod.waiting else Ending.GONE
        return [Rank(pod.key, "", ending, said="it never started")]
    gpus = known_gpus(pod, cluster.all(ResourceClaim))
    start = epoch(status.start_time or pod.metadata.creation_timestamp)
    base = Rank(pod.key, node, Ending.RUNNING, start, gpus=gpus, uid=pod.metadata.uid)
    sidecars = {container.name for container in pod.spec.init_containers if container.is_sidecar}
    every = (*status.init_container_statuses, *status.container_statuses)
    statuses = [each for each in every if each.name not in sidecars]
    present = _present_run(pod, base, statuses)
    machine = cluster.find(Node, "", node)
    if machine and machine.unreachable and not pod.finished and present.end is None:
        present = replace(
            present, ending=Ending.NODE_LOST, said="its kubelet has stopped answering"
        )
    before = _first_failure(pod, base, [(each, each.last_state.terminated) for each in statuses])
    if before is None:
        return [present]
    is_waiting = any(each.state.waiting is not None for each in statuses)
    if is_waiting and present.ending in (Ending.RUNNING, Ending.PENDING):
        return [before]  # a crash loop
    return [before, replace(present, start=max(before.end or 0, present.start or 0) or None)]


def _present_run(pod: Pod, base: Rank, statuses: Sequence[ContainerStatus]) -> Rank:
    status = pod.status
    failed = _first_failure(pod, base, [(each, each.state.terminated) for each in statuses])
    ends = (each.state.terminated.finished_at for each in statuses if each.state.terminated)
    over = replace(base, end=epoch(max(filter(None, ends), default=None)))
    if stop := _disruption(pod):
        ending, said = stop
        if failed and failed.ending.is_for_memory and ending is not Ending.NODE_MEMORY:
            return failed
        return replace(failed or over, ending=ending, said=said)
    if status.phase == "Succeeded":
        return replace(over, ending=Ending.COMPLETED)
    if failed:
        if pod.terminating and failed.ending is Ending.FAILED and failed.exit_code in (137, 143):
            return replace(failed, ending=Ending.CANCELLED, said="it was deleted")
        return failed
    if status.phase == "Failed":
        return replace(
            over, ending=Ending.GONE, said=_words(status.reason or "Failed", status.message)
        )
    return replace(base, ending=Ending.PENDING) if status.phase == "Pending" else base


def _disruption(pod: Pod) -> tuple[Ending, str] | None:
    """Say who stopped a pod, if anyone is known to have."""
    status, target = pod.status, condition(pod.status.conditions, "DisruptionTarget")
    if not (pod.finished or pod.terminating or status.reason == "NodeLost"):
        return None
    if status.reason in _REASONS:
        return _stop(status.reason, status.message)
    return _stop(target.reason, target.message) if target.status == "True" else None


def _stop(reason: str, message: str) -> tuple[Ending, str]:
    ending = _REASONS.get(reason, Ending.EVICTED)
    if "low on resource: memory" in message:
        ending = Ending.NODE_MEMORY
    return ending, _words(reason, message)


def _words(reason: str, message: str) -> str:
    return f"{reason}: {message.strip().rstrip('.')}" if message else reason


def _first_failure(
    pod: Pod, base: Rank, ends: Sequence[tuple[ContainerStatus, Termination | None]]
) -> Rank | None:
    # Under cgroup v1 the kernel may kill only a child, and the container go on to succeed.
    failed = [(each, end) for each, end in ends if end and end.exit_code]
    if not failed:
        return None
    container, end = min(
        failed, key=lambda pair: (pair[1].finished_at or "~", pair[1].reason != "OOMKilled")
    )
    ending, advice = (
        _CONTAINER_REASONS.get(end.reason, Ending.FAILED),
        _memory_advice(pod, container.name),
    )
    if end.reason == "OOMKilled":
        ending = Ending.MEMORY_LIMIT if advice else Ending.NODE_MEMORY
    said = f"container {container.name} exited with {end.exit_code}"
    if end.reason not in ("", "Error"):
        said += f", {end.reason}"
    return replace(
        base,
        ending=ending,
        start=epoch(end.started_at) or base.start,
        end=epoch(end.finished_at),
        said=said,
        exit_code=end.exit_code,
        memory_advice=advice,
        held_since=base.start if container.restart_count else None,
    )


def _memory_advice(pod: Pod, name: str) -> str:
    """Say what to change about a container that reaches its memory limit. It is empty if it has none."""
    container = next((each for each in pod.spec.all_containers if each.name == name), None)
    shared = pod.spec.resources.limits.units() if pod.spec.resources else {}
    if container is None or not (
        limit := {**shared, **container.resources.limits.units()}.get(MEMORY)
    ):
        return ""
    size = functools.partial(approximately, MEMORY)
    if (heap := heap_of(container)) and (needed := heap.with_overhead(heap.within(limit))) > limit:
        return (
            f"{heap.setting} lets the heap grow to {size(heap.within(limit))}, which is too much for the limit of "
            f"{size(limit)}. Set the heap to {heap.advised(limit) // MIB} MiB, or raise the limit to {size(needed)}."
        )
    higher = size(limit * AFTER_A_KILL)
    return f"Raise the memory limit of {name} from {size(limit)} to {higher} or more, or find the leak."


def remembered_by_repairs(records: Mapping[str, Record]) -> Iterator[Rank]:
    """Yield the pods that repairs name. An evicted one ends as the drain begins, before it is replaced."""
    for node, record in records.items():
        for repair in record.all:
            noticed, began = (
                math.floor(time.timestamp())
                for time in (repair.noticed_at, repair.started_at or repair.noticed_at)
            )
            for name in repair.evicted:
                yield Rank(
                    name, node, Ending.EVICTED, end=began, said=f"evicted by repair {repair.id}"
                )
            for name in repair.hit.keys() - repair.evicted:
                yield Rank(
                    name, node, Ending.GONE, end=noticed, said=f"last seen by repair {repair.id}"
                )


def remembered_by_events(events: Iterable[Event]) -> Iterator[Rank]:
    """Yield the pods that the scheduler or a kubelet has said it stopped. Events last for about an hour."""
    for event in events:
        pod, message = event.involved_object, event.message
        if pod.kind == "Pod" and event.reason in _REASONS and not message.startswith("Cancelling"):
            ending, said = _stop(event.reason, message)
            node = (
                message.rpartition(" on node ")[2] if " on node " in message else event.source.host
            )
            end = epoch(event.last_timestamp or event.event_time)
            yield Rank(f"{pod.namespace}/{pod.name}", node, ending, end=end, said=said, uid=pod.uid)
