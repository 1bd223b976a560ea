"""NodeVolumeLimits: a CSI driver can attach only so many volumes to a node."""

import functools
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping

import numpy as np

from nodeward.kube.pods import Pod
from nodeward.kube.storage import (
    CSINode,
    PersistentVolume,
    PersistentVolumeClaim,
    StorageClass,
    VolumeAttachment,
)
from nodeward.scheduler.cache.arrays import Numbers, union
from nodeward.scheduler.cache.claims import claims_of
from nodeward.scheduler.framework import FilterResult, Incoming, Plugin
from nodeward.scheduler.state import PodInfo, State

REASON = "node(s) exceed max volume count"

_EBS, _GCE, _AZURE = "ebs.csi.aws.com", "pd.csi.storage.gke.io", "disk.csi.azure.com"
_MIGRATED = {
    "kubernetes.io/aws-ebs": _EBS,
    "kubernetes.io/gce-pd": _GCE,
    "kubernetes.io/azure-disk": _AZURE,
}

_Volume = tuple[str, str]
"""The driver, and the volume or the claim that will get one."""


def _attached_by(claim: PersistentVolumeClaim, state: State) -> _Volume | None:
    if volume := state.cluster.all(PersistentVolume).get(claim.spec.volume_name):
        spec = volume.spec
        sources = {
            _EBS: spec.aws_elastic_block_store,
            _GCE: spec.gce_persistent_disk,
            _AZURE: spec.azure_disk,
        }
        driver = spec.csi.driver if spec.csi else next((d for d in sources if sources[d]), None)
        return (driver, volume.name) if driver else None
    if storage_class := state.cluster.all(StorageClass).get(claim.class_name):
        return _MIGRATED.get(storage_class.provisioner, storage_class.provisioner), claim.key
    return None


def _volumes(pod: Pod, state: State) -> set[_Volume]:
    claims = filter(None, claims_of(pod, state).values())
    return set(filter(None, (_attached_by(claim, state) for claim in claims)))


def _limits(state: State) -> dict[str, Numbers]:
    limits: dict[str, Numbers] = defaultdict(lambda: state.zeros() + np.inf)
    for name, csi_node in state.cluster.all(CSINode).items():
        for driver in csi_node.spec.drivers if name in state.number else ():
            if driver.allocatable.count is not None:
                limits[driver.name][state.number[name]] = driver.allocatable.count
    return dict(limits)


class _Attached:
    def __init__(self, state: State) -> None:
        self._state = state
        self.holders: dict[_Volume, Counter[int]] = defaultdict(Counter)
        self.counts: dict[str, Numbers] = defaultdict(state.zeros)
        for resident in state.all_residents():
            self.update(resident, 1)
        for attachment in state.cluster.all(VolumeAttachment).values():
            spec, node = attachment.spec, state.number.get(attachment.spec.node_name)
            known = spec.source.volume in state.cluster.all(PersistentVolume)
            holders = self.holders[spec.attacher, spec.source.volume]
            # One that no pod uses is still on its way off the node.
            if node is not None and known and not holders[node]:
                self.counts[spec.attacher][node] += 1

    def update(self, resident: PodInfo, sign: int) -> None:
        for volume in _volumes(resident.pod, self._state):
            holders = self.holders[volume]
            holders[resident.node] += sign
            if holders[resident.node] == (sign > 0):  # its first user has come, or its last gone
                self.counts[volume[0]][resident.node] += sign


class _Slots:
    def __init__(
        self, state: State, wanted: set[_Volume], limits: Mapping[str, Numbers], node: int
    ) -> None:
        self._state, self._wanted, self._node = state, wanted, node
        self._attached = state.index(_Attached)
        self._spare = {d: limits[d][node] - self._attached.counts[d][node] for d, _ in wanted}
        self._changes: Counter[_Volume] = Counter()

    def _holders(self, volume: _Volume) -> int:
        return self._attached.holders[volume][self._node] + self._changes[volume]

    def change(self, resident: PodInfo, sign: int) -> None:
        for volume in _volumes(resident.pod, self._state):
            self._changes[volume] += sign
            if volume[0] in self._spare and self._holders(volume) == (sign > 0):
                self._spare[volume[0]] -= sign

    def reasons(self) -> list[str]:
        new = Counter(volume[0] for volume in self._wanted if not self._holders(volume))
        return [REASON] if any(count > self._spare[driver] for driver, count in new.items()) else []


def filter_nodes(incoming: Incoming) -> Iterator[FilterResult]:
    state = incoming.state
    if not incoming.spec.volumes or not incoming.claims:
        return
    limits = state.remember(__name__, lambda: _limits(state))
    if not (wanted := {volume for volume in _volumes(incoming.pod, state) if volume[0] in limits}):
        return
    attached = state.index(_Attached)
    new: dict[str, Numbers] = defaultdict(state.zeros)
    for volume in wanted:
        new[volume[0]] += 1
        new[volume[0]][list(+attached.holders[volume])] -= 1
    over = [(count > 0) & (attached.counts[d] + count > limits[d]) for d, count in new.items()]
    probe = functools.partial(_Slots, state, wanted, limits)
    yield FilterResult({REASON: union(over)}, probe, unresolvable=False)


PLUGIN = Plugin("NodeVolumeLimits", filter_nodes)
