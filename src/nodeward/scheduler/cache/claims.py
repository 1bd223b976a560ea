"""A pod's volume claims, and what a simulation has decided about those not yet bound."""

from collections import Counter

import msgspec

from nodeward.kube.cluster import Cluster
from nodeward.kube.meta import Metadata
from nodeward.kube.pods import Pod
from nodeward.kube.storage import (
    DEFAULT_CLASS,
    LEGACY_CLASS,
    SELECTED_NODE,
    PersistentVolumeClaim,
    PhaseStatus,
    StorageClass,
)
from nodeward.scheduler.state import PodInfo, State

TO_BE_CREATED = "ToBeCreated"
"""The phase of a claim that exists only in a manifest or a template."""


class Claims:
    def __init__(self, state: State) -> None:
        self.users: Counter[str] = Counter()
        self.selected: dict[str, str] = {}
        """For each unbound claim that a placed pod uses, the node."""
        self.promised: dict[str, str] = {}
        """For each volume picked for such a claim, the claim."""
        for resident in state.all_residents():
            self.update(resident, 1)

    def update(self, resident: PodInfo, sign: int) -> None:
        for key in named_claims(resident.pod):
            self.users[key] += sign

    def node_of(self, claim: PersistentVolumeClaim) -> str | None:
        return self.selected.get(claim.key) or claim.metadata.annotations.get(SELECTED_NODE)


def named_claims(pod: Pod) -> list[str]:
    references = (volume.persistent_volume_claim for volume in pod.spec.volumes)
    return [f"{pod.namespace}/{reference.claim_name}" for reference in references if reference]


def claims_of(pod: Pod, state: State) -> dict[str, PersistentVolumeClaim | None]:
    found: dict[str, PersistentVolumeClaim | None] = {}
    known = state.cluster.all(PersistentVolumeClaim)
    for volume in pod.spec.volumes:
        if reference := volume.persistent_volume_claim:
            found[reference.claim_name] = known.get(f"{pod.namespace}/{reference.claim_name}")
        elif volume.ephemeral:
            name = f"{pod.name}-{volume.name}"
            # It lives and dies with one pod, so a pod that does not exist yet gets a new one.
            existing = known.get(f"{pod.namespace}/{name}") if pod.metadata.uid else None
            spec = volume.ephemeral.volume_claim_template.spec
            metadata = Metadata(name, namespace=pod.namespace)
            fresh = PersistentVolumeClaim(metadata=metadata, spec=spec)
            found[name] = existing or to_be_created(fresh, state.cluster)
    return found


def to_be_created(claim: PersistentVolumeClaim, cluster: Cluster) -> PersistentVolumeClaim:
    """Mark a claim as new, and give it the default class as admission would."""
    spec = claim.spec
    if spec.storage_class_name is None and LEGACY_CLASS not in claim.metadata.annotations:
        classes = cluster.all(StorageClass).values()
        defaults = [c for c in classes if c.metadata.annotations.get(DEFAULT_CLASS) == "true"]
        newest = max(defaults, key=lambda c: c.metadata.creation_timestamp or "", default=None)
        spec = msgspec.structs.replace(spec, storage_class_name=newest and newest.name)
    return msgspec.structs.replace(claim, spec=spec, status=PhaseStatus(TO_BE_CREATED))
