"""The ResourceQuota admission plugin."""

from collections import Counter
from collections.abc import Iterator, Mapping

from nodeward.kube.cluster import Cluster
from nodeward.kube.meta import Expression
from nodeward.kube.objects import ResourceQuota, ScopeExpression
from nodeward.kube.pods import Pod
from nodeward.kube.quantity import CPU, MEMORY, PODS, STORAGE, is_extended, spell
from nodeward.kube.requests import demand_of, qos_of
from nodeward.scheduler.admission.validation import RejectedError

_ONE = 1000
_MUST_BE_STATED = [side + name for side in ("", "requests.", "limits.") for name in (CPU, MEMORY)]


class QuotaError(RejectedError):
    """A quota has no room for the pod, or needs it to state a resource."""


def usage_of(pod: Pod) -> dict[str, int]:
    """Return what a pod uses, under each name by which a quota can limit it."""
    usage = {"count/pods": _ONE}
    if pod.finished:
        return usage
    demand, usage[PODS] = demand_of(pod), _ONE
    for name, amount in demand.requested.items():
        usage[f"requests.{name}"] = amount
        if not is_extended(name):
            usage[name] = amount
    limited = demand.limited.keys() & {CPU, MEMORY, STORAGE}
    return usage | {f"limits.{name}": demand.limited[name] for name in limited}


def _in_scope(scope: ScopeExpression, pod: Pod) -> bool:
    if scope.scope_name == "PriorityClass":
        expression = Expression("", scope.operator, scope.values)
        return expression.accepts(pod.spec.priority_class_name or None)
    affinity = pod.spec.affinity
    terms = [
        term
        for rules in filter(None, [affinity.pod_affinity, affinity.pod_anti_affinity])
        for term in (*rules.required, *(p.pod_affinity_term for p in rules.preferred))
    ]
    return {
        "Terminating": pod.spec.active_deadline_seconds is not None,
        "NotTerminating": pod.spec.active_deadline_seconds is None,
        "BestEffort": qos_of(pod) == "BestEffort",
        "NotBestEffort": qos_of(pod) != "BestEffort",
        "CrossNamespacePodAffinity": any(t.namespaces or t.namespace_selector for t in terms),
    }.get(scope.scope_name, False)


def _applies(quota: ResourceQuota, pod: Pod) -> bool:
    scopes = *map(ScopeExpression, quota.spec.scopes), *quota.spec.scope_selector.match_expressions
    return quota.namespace == pod.namespace and all(_in_scope(scope, pod) for scope in scopes)


class Quotas:
    """Keeps count of the pods that it has let in."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._used: dict[str, Counter[str]] = {}

    def _of(self, pod: Pod) -> Iterator[tuple[ResourceQuota, Counter[str]]]:
        for quota in self._cluster.within(ResourceQuota, pod.namespace):
            if not _applies(quota, pod):
                continue
            if quota.key not in self._used:
                used = self._used[quota.key] = Counter(quota.status.used)
                for other in self._cluster.all(Pod).values() if not used else ():  # a manifest
                    used.update(usage_of(other) if _applies(quota, other) else {})
            yield quota, self._used[quota.key]

    def charge(self, pod: Pod) -> None:
        quotas, usage = list(self._of(pod)), usage_of(pod)
        for quota, _ in quotas:
            _insist_on_statements(quota, pod)
        for quota, used in quotas:
            hard = quota.spec.hard
            if over := sorted(k for k in hard if usage.get(k) and used[k] + usage[k] > hard[k]):
                asked, taken, most = (_listed(over, amounts) for amounts in (usage, used, hard))
                figures = f"requested: {asked}, used: {taken}, limited: {most}"
                raise QuotaError(f"exceeded quota: {quota.name}, {figures}")
        for _, used in quotas:
            used.update(usage)

    def count(self, pod: Pod, sign: int) -> None:
        """Count a pod that has come or gone, with no check."""
        for _, used in self._of(pod):
            used.update({name: sign * amount for name, amount in usage_of(pod).items()})

    def room_for(self, pod: Pod) -> int | None:
        """Say how many more like it would be let in, or None if no quota limits that."""
        usage = usage_of(pod)
        rooms = (
            max(0, (hard - used[name]) // usage[name])
            for quota, used in self._of(pod)
            for name, hard in quota.spec.hard.items()
            if usage.get(name)
        )
        return min(rooms, default=None)


def _listed(names: list[str], amounts: Mapping[str, int]) -> str:
    return ",".join(f"{name}={spell(name, amounts[name])}" for name in names)


def _insist_on_statements(quota: ResourceQuota, pod: Pod) -> None:
    whole = pod.spec.resources
    if whole and (whole.requests or whole.limits):
        return
    missing = []
    for limited in sorted(quota.spec.hard.keys() & _MUST_BE_STATED):
        side, _, name = limited.rpartition(".")
        stated = {c.name: getattr(c.resources, side or "requests") for c in pod.spec.all_containers}
        if silent := [container for container, amounts in stated.items() if name not in amounts]:
            missing.append(f"{limited} for: {','.join(sorted(silent))}")
    if missing:
        raise QuotaError(f"failed quota: {quota.name}: must specify {'; '.join(missing)}")
