"""VolumeBinding: bound volumes must be reachable, and unbound claims must find or get one."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from nodeward.kube.meta import Expression, selector_of
from nodeward.kube.quantity import parse_quantity
from nodeward.kube.storage import (
    CSIDriver,
    CSIStorageCapacity,
    PersistentVolume,
    PersistentVolumeClaim,
    StorageClass,
)
from nodeward.scheduler.cache.arrays import Mask
from nodeward.scheduler.cache.claims import TO_BE_CREATED, Claims
from nodeward.scheduler.framework import FilterResult, Incoming, Plugin, UnschedulableError
from nodeward.scheduler.state import State

OUT_OF_REACH = "node(s) didn't match PersistentVolume's node affinity"
NO_VOLUME = "node(s) didn't find available persistent volumes to bind"
NO_ROOM = "node(s) did not have enough free storage"
_NO_PROVISIONER = ("", "kubernetes.io/no-provisioner")

_Unbound = list[tuple[PersistentVolumeClaim, StorageClass]]


def _sorted_claims(incoming: Incoming) -> tuple[list[PersistentVolume], _Unbound]:
    """The volumes of the bound claims, and the claims that wait for the pod, smallest first."""
    cluster, claims = incoming.state.cluster, list(filter(None, incoming.claims.values()))
    for claim in claims:
        if claim.status.phase == "Lost":
            raise UnschedulableError(
                f'persistentvolumeclaim "{claim.name}" bound to non-existent persistentvolume '
                f'"{claim.spec.volume_name}"'
            )
        if claim.metadata.deletion_timestamp:
            raise UnschedulableError(f'persistentvolumeclaim "{claim.name}" is being deleted')
    bound, unbound = [], []
    for claim in sorted(claims, key=lambda claim: claim.size):
        storage_class = cluster.all(StorageClass).get(claim.class_name)
        new = claim.status.phase == TO_BE_CREATED
        if claim.bound or (new and claim.spec.volume_name):
            bound.append(cluster.all(PersistentVolume).get(claim.spec.volume_name))
        elif storage_class and storage_class.waits_for_pod and not claim.spec.volume_name:
            unbound.append((claim, storage_class))
        elif not new:  # a new one is bound before the pod is tried, wherever its provisioner likes
            raise UnschedulableError("pod has unbound immediate PersistentVolumeClaims")
    return list(filter(None, bound)), unbound


def _reach(volume: PersistentVolume, state: State) -> Mask:
    required = volume.spec.node_affinity.required
    return state.remember((__name__, required), lambda: state.topology.selected(required))


def _by_class(state: State) -> dict[str, list[PersistentVolume]]:
    volumes = defaultdict(list)
    known = state.cluster.all(PersistentVolume).values()
    for volume in sorted(known, key=lambda volume: (volume.size, volume.name)):
        if not volume.metadata.deletion_timestamp and volume.status.phase != "Released":
            volumes[volume.class_name].append(volume)
    return volumes


def _suitable(claim: PersistentVolumeClaim, state: State) -> list[PersistentVolume]:
    """List the volumes that suit a claim, smallest first. One reserved for it is its only choice."""
    promised, suitable = state.index(Claims).promised, []
    wanted = selector_of(claim.spec.selector) if claim.spec.selector else None
    for volume in state.remember(__name__, lambda: _by_class(state)).get(claim.class_name, ()):
        if volume.size < claim.size or volume.spec.volume_mode != claim.spec.volume_mode:
            continue
        ref = volume.spec.claim_ref
        owner = f"{ref.namespace}/{ref.name}" if ref else promised.get(volume.name)
        if owner == claim.key:
            return [volume]
        if (
            owner is None
            and volume.status.phase in ("Available", "")
            and set(claim.spec.access_modes) <= set(volume.spec.access_modes)
            and (wanted is None or wanted.matches(volume.labels))
        ):
            suitable.append(volume)
    return suitable


def _can_provision(storage_class: StorageClass, state: State) -> Mask:
    if storage_class.provisioner in _NO_PROVISIONER:
        return ~state.everywhere
    allowed = np.full(len(state.nodes), not storage_class.allowed_topologies)
    for topology in storage_class.allowed_topologies:
        if labels := topology.match_label_expressions:
            allowed |= state.topology.having(Expression(e.key, "In", e.values) for e in labels)
    return allowed


def _has_room(claim: PersistentVolumeClaim, storage_class: StorageClass, state: State) -> Mask:
    driver = state.cluster.all(CSIDriver).get(storage_class.provisioner)
    if not claim.size or driver is None or not driver.spec.storage_capacity:
        return state.everywhere
    room = ~state.everywhere
    for pool in state.cluster.all(CSIStorageCapacity).values():
        size = pool.maximum_volume_size or pool.capacity or 0
        if pool.storage_class_name == storage_class.name and parse_quantity(size) >= claim.size:
            room |= state.topology.having(selector_of(pool.node_topology).expressions)
    return room


def filter_nodes(incoming: Incoming) -> Iterator[FilterResult]:
    if not incoming.spec.volumes or not incoming.claims:
        return
    state = incoming.state
    bound, unbound = _sorted_claims(incoming)
    out_of_reach, no_volume, no_room, elsewhere = (~state.everywhere for _ in range(4))
    for volume in bound:
        out_of_reach |= ~_reach(volume, state)
    taken: dict[str, Mask] = {}
    for claim, storage_class in unbound:
        needy = state.everywhere.copy()
        if selected := state.index(Claims).node_of(claim):
            elsewhere |= np.arange(len(needy)) != state.number.get(selected, -1)
        for volume in _suitable(claim, state) if not selected else ():
            takes = needy & _reach(volume, state) & ~taken.get(volume.name, ~state.everywhere)
            taken[volume.name] = taken.get(volume.name, takes) | takes
            needy &= ~takes
        needy &= ~(no_volume | no_room)  # the first claim that fails gives the reason
        provisions = _can_provision(storage_class, state)
        no_volume |= needy & ~provisions
        no_room |= needy & provisions & ~_has_room(claim, storage_class, state)
    no_volume |= elsewhere
    no_room &= ~elsewhere
    yield FilterResult({OUT_OF_REACH: out_of_reach, NO_VOLUME: no_volume, NO_ROOM: no_room})


def reserve(incoming: Incoming, node: int) -> None:
    """Give each waiting claim its volume, or its node, so that later pods find them taken."""
    if not incoming.spec.volumes or not incoming.claims:
        return
    state = incoming.state
    for claim, _ in _sorted_claims(incoming)[1]:
        claims = state.index(Claims)
        volume = next((v for v in _suitable(claim, state) if _reach(v, state)[node]), None)
        if volume and not claims.node_of(claim):
            state.put(claims.promised, volume.name, claim.key)
        else:
            state.put(claims.selected, claim.key, state.nodes[node].name)


PLUGIN = Plugin("VolumeBinding", filter_nodes, reserve=reserve)
