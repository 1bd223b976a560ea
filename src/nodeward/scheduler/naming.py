"""Nodes, labels and pods as a user names them."""

import re

from nodeward.errors import NodewardError, did_you_mean
from nodeward.kube.cluster import Cluster
from nodeward.kube.meta import ZONE, Expression
from nodeward.kube.pods import Pod
from nodeward.scheduler.state import State
from nodeward.words import some_of


def nodes_named(state: State, text: str) -> list[int]:
    """Find the nodes for `label=value`, or for names with commas between them."""
    key, is_label, value = text.partition("=")
    if not is_label:
        return list(dict.fromkeys(_number(state, name) for name in text.split(",")))
    key = label_key(state, key)
    if not (nodes := state.topology.having([Expression(key, "In", (value,))])).any():
        hint = did_you_mean(value, state.topology.domains(key).values)
        raise NodewardError(f"no node has the label {key}={value}{hint}")
    return [int(node) for node in nodes.nonzero()[0]]


def _number(state: State, name: str) -> int:
    name = re.sub("^[Nn]odes?/", "", name.strip())  # as `kubectl get -o name` prints it
    if name not in state.number:
        hint = did_you_mean(name, state.number)
        raise NodewardError(f"there is no node {name or 'without a name'}{hint}")
    return state.number[name]


def label_key(state: State, key: str) -> str:
    """Find the label that is meant: `zone` will do for `topology.kubernetes.io/zone`."""
    if state.topology.domains(key).values:
        return key
    keys = {known for node in state.nodes for known in node.labels}
    alike = sorted(known for known in keys if known.endswith(f"/{key}"))
    if len(alike) == 1 or ZONE in alike:
        return ZONE if ZONE in alike else alike[0]
    hint = f"; it could be {some_of(alike)}" if alike else did_you_mean(key, keys)
    raise NodewardError(f"no node has the label {key}{hint}")


def without_kind(pod: str) -> str:
    return re.sub("^[Pp]ods?/", "", pod)


def pod_named(cluster: Cluster, name: str) -> Pod:
    pods = cluster.all(Pod)
    name = name if name in pods else without_kind(name)
    if found := pods.get(name) or pods.get(f"default/{name}"):
        return found
    if len(alike := [pod for pod in pods.values() if pod.name == name]) == 1:
        return alike[0]
    if alike:
        keys = some_of([pod.key for pod in alike])
        raise NodewardError(f"{name} could be {keys}; give its namespace")
    start = name.rpartition("/")[2][:3]
    similar = [key for key, pod in pods.items() if pod.name.startswith(start)]
    raise NodewardError(f"there is no pod {name}{did_you_mean(name, similar[:2000])}")
