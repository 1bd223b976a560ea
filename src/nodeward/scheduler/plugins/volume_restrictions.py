"""VolumeRestrictions: disks and ReadWriteOncePod claims that cannot be shared."""

from collections.abc import Iterator

import numpy as np

from nodeward.kube.pods import Pod
from nodeward.scheduler.cache.claims import Claims, named_claims
from nodeward.scheduler.framework import (
    FilterResult,
    Incoming,
    Plugin,
    UnschedulableError,
    conflicts,
)
from nodeward.scheduler.state import PodInfo

DISK_IN_USE = "node(s) had no available disk"
CLAIM_IN_USE = (
    "node(s) unavailable due to PersistentVolumeClaim with ReadWriteOncePod access mode "
    "already in-use by another pod"
)


def _disks(pod: Pod) -> dict[tuple[str, ...], bool]:
    """Each disk named in the pod, and whether it could be shared with another such reader."""
    found: dict[tuple[str, ...], bool] = {}
    for volume in pod.spec.volumes:
        if disk := volume.gce_persistent_disk or volume.iscsi or volume.rbd:
            found[disk.pd_name, disk.iqn, disk.pool, disk.image] = disk.read_only
        elif disk := volume.aws_elastic_block_store:
            found[(disk.volume_id,)] = False
    return found


def filter_nodes(incoming: Incoming) -> Iterator[FilterResult]:
    if not incoming.spec.volumes:
        return
    state = incoming.state
    if wanted := _disks(incoming.pod):

        def clashes(resident: PodInfo) -> bool:
            held = _disks(resident.pod)
            return any(not (held[disk] and wanted[disk]) for disk in held.keys() & wanted.keys())

        counts = np.array([sum(map(clashes, residents)) for residents in state.residents], float)
        yield conflicts(DISK_IN_USE, counts, clashes)

    exclusive = set()
    for name, claim in incoming.claims.items():
        if claim is None:
            raise UnschedulableError(f'persistentvolumeclaim "{name}" not found')
        if "ReadWriteOncePod" in claim.spec.access_modes:
            exclusive.add(claim.key)
    if in_use := sum(state.index(Claims).users[key] > 0 for key in exclusive):
        counts = state.zeros() + in_use
        yield conflicts(CLAIM_IN_USE, counts, lambda r: len(exclusive & {*named_claims(r.pod)}))


PLUGIN = Plugin("VolumeRestrictions", filter_nodes)
