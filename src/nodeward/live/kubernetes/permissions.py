"""What the agent and the controller must be allowed, and whether the API server allows it."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import msgspec

from nodeward.kube.kinds import KINDS
from nodeward.kubeapi.client import Client
from nodeward.kubeapi.resources import GROUP
from nodeward.repair.flow import Switch
from nodeward.repair.flow.fleet import FleetStatus

_REVIEWS = "/apis/authorization.k8s.io/v1/subjectaccessreviews"


class Permission(NamedTuple):
    verb: str
    resource: str
    """With any subresource, such as `pods/eviction`."""
    group: str = ""
    namespace: str = ""
    name: str = ""

    def __str__(self) -> str:
        return f"{self.verb} {self.resource}"


def _each(verbs: str, resources: str, *rest: str) -> Iterator[Permission]:
    return (Permission(v, r, *rest) for r in resources.split() for v in verbs.split())


def of_agent() -> list[Permission]:
    return [
        *_each("list watch create", "nodehealths", GROUP),
        *_each("patch", "nodehealths/status", GROUP),
        Permission("get", "nodes"),
        Permission("patch", "nodes/status"),
        Permission("list", "resourceslices", "resource.k8s.io"),
        Permission("get", "resourceclaims", "resource.k8s.io"),
    ]


def of_controller(namespace: str, status: FleetStatus) -> list[Permission]:
    apis = [kind.api for kind in KINDS.values()]
    needed = [
        *(p for api in apis for p in _each("list watch", api.plural, api.group)),
        *_each("list watch", "nodehealths noderepairs repairfleets nodemaintenances", GROUP),
        *_each("patch", "nodehealths noderepairs", GROUP),
        *_each("patch", "noderepairs/status repairfleets/status nodemaintenances/status", GROUP),
        *_each("create", "noderepairs repairfleets", GROUP),
        *_each("get update", "leases", "coordination.k8s.io", namespace, "nodeward"),
        Permission("create", "leases", "coordination.k8s.io", namespace),
        Permission("patch", "nodes/status"),
    ]
    if Switch.CORDON in status.enabled:
        needed.append(Permission("patch", "nodes"))
    if Switch.DRAIN in status.enabled:
        needed += [Permission("create", "pods/eviction"), Permission("patch", "pods")]
    if Switch.REPAIR in status.enabled and status.test_namespace:
        needed += _each("create delete", "jobs", "batch", status.test_namespace)
    return needed


def denied(
    client: Client, namespace: str, account: str, needed: Sequence[Permission]
) -> list[Permission]:
    """Ask what a service account may not do. A review is only a question, and is not stored."""
    groups = [
        "system:authenticated",
        "system:serviceaccounts",
        f"system:serviceaccounts:{namespace}",
    ]
    who = {"user": f"system:serviceaccount:{namespace}:{account}", "groups": groups}

    def is_allowed(permission: Permission) -> bool:
        resource, _, subresource = permission.resource.partition("/")
        what = permission._asdict() | {"resource": resource, "subresource": subresource}
        answer = client.send("POST", _REVIEWS, {"spec": {**who, "resourceAttributes": what}})
        return bool(msgspec.json.decode(answer)["status"].get("allowed"))

    with ThreadPoolExecutor(8) as pool:
        answers = pool.map(is_allowed, needed)
        return [each for each, allowed in zip(needed, answers, strict=True) if not allowed]
