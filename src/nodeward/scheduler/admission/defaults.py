"""The defaults that a pod gets and a pod template does not."""

from collections.abc import Callable

from msgspec.structs import replace

from nodeward.kube.pods import PodSpec, Requirements, Taint, Toleration
from nodeward.kube.quantity import resources_of
from nodeward.kube.requests import container_totals, is_pod_level

NOT_READY = Taint("node.kubernetes.io/not-ready", effect="NoExecute")
UNREACHABLE = Taint("node.kubernetes.io/unreachable", effect="NoExecute")


def each_container(spec: PodSpec, change: Callable[[Requirements], Requirements]) -> PodSpec:
    return spec.map_containers(lambda each: replace(each, resources=change(each.resources)))


def with_default_requests(spec: PodSpec) -> PodSpec:
    spec = each_container(
        spec, lambda r: Requirements(resources_of({**r.limits, **r.requests}), r.limits)
    )
    if (whole := spec.resources) is None or not (whole.requests or whole.limits):
        return spec
    stated_limits, stated_requests = (container_totals(spec, s) for s in ("limits", "requests"))
    pages = {k: v for k, v in stated_limits.items() if k.startswith("hugepages-")}
    limits = {k: v for k, v in pages.items() if k not in whole.requests} | dict(whole.limits)
    if not limits:
        return spec
    totals = {k: v for k, v in stated_requests.items() if is_pod_level(k) and k not in pages}
    requests = {k: v for k, v in limits.items() if is_pod_level(k)} | totals | dict(whole.requests)
    return replace(spec, resources=Requirements(resources_of(requests), resources_of(limits)))


def with_default_tolerations(spec: PodSpec) -> PodSpec:
    """Tolerate a node that stops answering for five minutes, unless the pod says otherwise."""
    added = [
        Toleration(taint.key, "Exists", effect=taint.effect, toleration_seconds=300)
        for taint in (NOT_READY, UNREACHABLE)
        if not any(
            t.key in ("", taint.key) and t.effect in ("", taint.effect) for t in spec.tolerations
        )
    ]
    return replace(spec, tolerations=(*spec.tolerations, *added))
