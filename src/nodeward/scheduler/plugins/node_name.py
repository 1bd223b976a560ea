"""NodeName: a pod that names its node goes nowhere else."""

from collections.abc import Iterator

from nodeward.scheduler.framework import FilterResult, Incoming, Plugin

REASON = "node(s) didn't match the requested node name"


def filter_nodes(incoming: Incoming) -> Iterator[FilterResult]:
    if name := incoming.spec.node_name:
        others = incoming.state.everywhere.copy()
        if name in incoming.state.number:
            others[incoming.state.number[name]] = False
        yield FilterResult({REASON: others})


PLUGIN = Plugin("NodeName", filter_nodes)
