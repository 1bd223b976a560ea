"""Nodes and labels as a user names them."""

from nodeward.errors import NodewardError, did_you_mean
from nodeward.kube.meta import ZONE, Expression
from nodeward.scheduler.state import State
from nodeward.words import some_of


def nodes_named(state: State, text: str) -> list[int]:
    key, is_label, value = text.partition("=")
    if not is_label:
        if text not in state.number:
            raise NodewardError(f"there is no node {text}{did_you_mean(text, state.number)}")
        return [state.number[text]]
    key = label_key(state, key)
    if not (nodes := state.topology.having([Expression(key, "In", (value,))])).any():
        hint = did_you_mean(value, state.topology.domains(key).values)
        raise NodewardError(f"no node has the label {key}={value}{hint}")
    return [int(node) for node in nodes.nonzero()[0]]


def label_key(state: State, key: str) -> str:
    """`zone` will do for `topology.kubernetes.io/zone`."""
    if state.topology.domains(key).values:
        return key
    keys = {known for node in state.nodes for known in node.labels}
    alike = sorted(known for known in keys if known.endswith(f"/{key}"))
    if len(alike) == 1 or ZONE in alike:
        return ZONE if ZONE in alike else alike[0]
    hint = f"; it could be {some_of(alike)}" if alike else did_you_mean(key, keys)
    raise NodewardError(f"no node has the label {key}{hint}")
