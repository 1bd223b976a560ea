"""What a cluster's dump seems to lack."""

import re
from collections.abc import Iterable

from nodeward.kube.cluster import Cluster
from nodeward.kube.devices import (
    DeviceClass,
    ResourceClaim,
    ResourceClaimTemplate,
    ResourceSlice,
)
from nodeward.kube.kinds import BUILT_IN
from nodeward.kube.meta import Object
from nodeward.kube.objects import Node
from nodeward.kube.pods import Pod
from nodeward.words import some_of

_COMPLETE = "`nodeward snapshot` saves all that is needed"
_NOT_FOUND = re.compile(
    r'(persistentvolume(?:claim)?|RuntimeClass) "([^"]*)" not found|no (PriorityClass) with name (\S+)'
)


_DEVICE_KINDS = (DeviceClass, ResourceSlice, ResourceClaim, ResourceClaimTemplate)


class UndecidableError(Exception):
    """nodeward cannot decide for a pod. The message says why, and what would settle it."""


def lacks_kind(cluster: Cluster, kind: type[Object], name: str = "") -> str:
    """Say that a pod needs an object of DRA whose kind the dump lacks, and which others it lacks."""
    if kind in cluster.unread:
        return unread_kind(kind)
    kinds = [each.__name__ for each in _DEVICE_KINDS if not cluster.all(each)]
    needed = f"{kind.__name__} {name}" if name else "devices"
    return f"it needs {needed}, and the dump has no {some_of(kinds, 4, 'or')}; {_COMPLETE}"


def unread_kind(kind: type[Object]) -> str:
    return f"its devices depend on {kind.api}, which the API server did not let nodeward list"


UNREAD_CLAIMS = (
    "the dump lacks the ResourceClaims of running pods, so it does not show which devices are "
    f"free; {_COMPLETE}"
)


NO_PODS = f"the dump has no Pod, so it does not show what runs there; {_COMPLETE}"


def is_partial(cluster: Cluster) -> bool:
    """Say whether a dump lacks Namespaces or Services, which every cluster has."""
    return not (cluster.all(BUILT_IN["Namespace"]) and cluster.all(BUILT_IN["Service"]))


def what_is_missing(cluster: Cluster) -> list[str]:
    """Say which kinds a partial dump lacks, and if it seems to have only some nodes' pods."""
    if not is_partial(cluster):
        return []
    usual = ("Pod", "Namespace", "Service", "PodDisruptionBudget")
    kinds = [kind for kind in usual if not cluster.all(BUILT_IN[kind])]
    notes = [f"The dump has no {some_of(kinds, 4, 'or')}, so none was considered; {_COMPLETE}."]
    nodes, pods = cluster.all(Node), cluster.all(Pod).values()
    empty = len(nodes.keys() - {pod.spec.node_name for pod in pods})
    if pods and 2 * empty > len(nodes):
        notes.append(
            f"It shows no pod on {empty:,} of {len(nodes):,} nodes. If it has only some of the pods, "
            "there is less room than this answer counts on."
        )
    return notes


def missing_objects(messages: Iterable[str | None]) -> list[str]:
    """Warn of the objects that the scheduler's or the API server's messages call missing."""
    matches = (_NOT_FOUND.search(message) for message in messages if message)
    names = sorted({" ".join(filter(None, match.groups())) for match in matches if match})
    return [f"the dump lacks {some_of(names)} and may be partial; {_COMPLETE}"] if names else []
