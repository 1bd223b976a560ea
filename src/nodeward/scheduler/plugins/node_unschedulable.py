"""NodeUnschedulable: a cordoned node takes only pods that tolerate the cordon."""

from collections.abc import Iterator

from nodeward.kube.pods import PodSpec, Taint
from nodeward.scheduler.framework import FilterResult, Incoming, Plugin

REASON = "node(s) were unschedulable"
CORDON = Taint("node.kubernetes.io/unschedulable", effect="NoSchedule")


def tolerates_cordon(spec: PodSpec) -> bool:
    return any(toleration.tolerates(CORDON) for toleration in spec.tolerations)


def filter_nodes(incoming: Incoming) -> Iterator[FilterResult]:
    state = incoming.state
    refused = state.closed if tolerates_cordon(incoming.spec) else state.closed | state.cordoned
    yield FilterResult({REASON: refused})


PLUGIN = Plugin("NodeUnschedulable", filter_nodes)
