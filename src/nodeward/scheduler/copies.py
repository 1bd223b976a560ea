"""How many more pods like one would fit."""

import numpy as np
from msgspec.structs import replace

from nodeward.kube.pods import Pod, PodStatus
from nodeward.scheduler import cycle
from nodeward.scheduler.filtering import Filtering
from nodeward.scheduler.plugins.node_resources_fit import needs_of
from nodeward.scheduler.state import State

MOST_SIMULATED = 1000


def more_copies(pod: Pod, state: State) -> tuple[int, bool]:
    """Without preemption. Also whether that is all of them, or only as many as were tried."""
    pod = replace(pod, status=PodStatus())
    decision = cycle.decide(cycle.prepare(pod, state), may_preempt=False)
    if decision.node is None or decision.filtering is None:
        return 0, True
    if _only_room_matters(decision.filtering):
        each = [state.free(name) // units for name, units in needs_of(decision.incoming).items()]
        return int(np.min(each, axis=0)[decision.filtering.feasible].sum()), True
    with state.trial():
        for count in range(MOST_SIMULATED):
            copy = replace(pod, metadata=replace(pod.metadata, name=f"{pod.name}+{count}", uid=""))
            if not cycle.assume(cycle.decide(cycle.prepare(copy, state), may_preempt=False)):
                return count, True
    return MOST_SIMULATED, False


def _only_room_matters(filtering: Filtering) -> bool:
    incoming = filtering.incoming
    changeable = sum(ruling.probe is not None for ruling in filtering.rulings)
    return changeable == 1 and not incoming.claims and not filtering.nominated
