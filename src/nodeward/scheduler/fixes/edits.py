"""Fixes that change the pod, or lift a cordon."""

from collections.abc import Iterator

import numpy as np
from msgspec.structs import replace

from nodeward.kube.pods import Toleration
from nodeward.kube.quantity import in_thousandths, is_bytes, spell
from nodeward.scheduler import cycle, obstacles
from nodeward.scheduler.filtering import Filtering
from nodeward.scheduler.fixes import labels
from nodeward.scheduler.fixes.fix import Fix
from nodeward.scheduler.plugins import node_affinity, node_unschedulable, taint_toleration
from nodeward.scheduler.plugins.node_resources_fit import reason_for
from nodeward.scheduler.plugins.node_unschedulable import CORDON
from nodeward.scheduler.plugins.ruling import Incoming

_MOST = 4


def find(filtering: Filtering) -> Iterator[Fix]:
    """One for each combination of obstacles, from the node that comes closest."""
    incoming, state = filtering.incoming, filtering.incoming.state
    refused = obstacles.refusals(filtering)
    editable = [node_unschedulable.REASON, taint_toleration.REASON, node_affinity.REASON]
    editable += map(reason_for, incoming.demand.units)
    closeness = labels.closeness(incoming)
    for resource, units in incoming.demand.units.items():
        closeness *= np.clip(state.free(resource) / units, 0, 1)
    combination = np.zeros(len(state.nodes), np.int64)
    for reason, nodes in refused.items():
        if reason in editable:
            combination |= nodes << (editable.index(reason) % 60)
        else:
            closeness[nodes] = 0
    found: list[int] = []
    for bits in sorted(set(combination[closeness > 0].tolist()), key=lambda n: (n.bit_count(), n)):
        # What needs all of an earlier fix and more is no smaller.
        if bits and len(found) < _MOST and not any(bits & earlier == earlier for earlier in found):
            node = int((closeness * (combination == bits)).argmax())
            if fix := _fit_to(incoming, node):
                found.append(bits)
                yield fix


def _fit_to(incoming: Incoming, number: int) -> Fix | None:
    state, node = incoming.state, incoming.state.nodes[number]
    spec, units = incoming.spec, dict(incoming.demand.units)
    steps: list[tuple[str, str]] = []
    for resource, wanted in incoming.demand.units.items():
        if (free := int(state.free(resource)[number])) < wanted:
            units[resource] = free >> 20 << 20 if is_bytes(resource) and free >> 20 else free
            old, new = (
                spell(resource, in_thousandths(resource, n)) for n in (wanted, units[resource])
            )
            steps.append(("request", f"lower the pod's {resource} request from {old} to {new}"))
    if state.cordoned[number] and not node_unschedulable.tolerates_cordon(spec):
        steps.append(("uncordon", f"uncordon {node.name}"))
    for taint, nodes in taint_toleration.untolerated(incoming).blocking.items():
        if number in nodes:
            toleration = Toleration(taint.key, "Equal", taint.value, taint.effect)
            spec = replace(spec, tolerations=(*spec.tolerations, toleration))
            # The cordon's own taint goes when the cordon does.
            if taint != CORDON or not state.cordoned[number]:
                steps.append(("toleration", f"tolerate {taint}"))
    spec, corrections = labels.corrected(spec, node)
    steps += [("label", text) for text in corrections]

    with state.trial():
        state.set(state.cordoned, number, False)
        changed = cycle.prepare(
            replace(incoming.pod, spec=spec), state, replace(incoming.demand, units=units)
        )
        decision = cycle.decide(changed, may_preempt=False)
    if decision.node is None or not steps:
        return None
    kinds = list(dict.fromkeys(kind for kind, _ in steps))
    return Fix(kinds, ", and ".join(text for _, text in steps), state.nodes[decision.node].name)
