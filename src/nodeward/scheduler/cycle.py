"""One scheduling cycle: filter, then score or preempt."""

from collections.abc import Collection
from enum import StrEnum
from typing import NamedTuple

import msgspec
import numpy as np

from nodeward.kube.pods import Pod, PodStatus
from nodeward.kube.requests import Demand
from nodeward.scheduler import preemption
from nodeward.scheduler.cache.arrays import Indices, Numbers
from nodeward.scheduler.filtering import Filtering, summary
from nodeward.scheduler.framework import Incoming, UnschedulableError
from nodeward.scheduler.plugins import volume_binding
from nodeward.scheduler.plugins.order import SCORERS
from nodeward.scheduler.profile import DEFAULT_SCHEDULER, Profile
from nodeward.scheduler.state import PodInfo, State

GATED = "Scheduling is blocked due to non-empty scheduling gates"
_PREEMPTION = " no new claims to deallocate, preemption: "
_NO_NODES: Indices = np.zeros(0, np.intp)
_USUAL = Profile()
_RUNNING = PodStatus("Running")


class Outcome(StrEnum):
    FITS = "fits"
    PREEMPTS = "preempts"
    PENDING = "pending"
    REJECTED = "rejected"
    UNKNOWN = "unknown"


class Decision(NamedTuple):
    outcome: Outcome
    incoming: Incoming
    message: str | None = None
    node: int | None = None
    feasible: Indices = _NO_NODES
    totals: Numbers | None = None
    """For each feasible node. The scheduler scores nothing if it has no choice."""
    victims: tuple[PodInfo, ...] = ()
    filtering: Filtering | None = None


def prepare(pod: Pod, state: State, demand: Demand | None = None) -> Incoming:
    profile = state.profiles.get(pod.spec.scheduler_name or DEFAULT_SCHEDULER)
    return Incoming(pod, state, profile or _USUAL, demand)


def why_unknown(incoming: Incoming) -> str | None:
    name = incoming.spec.scheduler_name or DEFAULT_SCHEDULER
    if name not in incoming.state.profiles:
        return f"its scheduler is {name}, whose rules nodeward does not know"
    if incoming.spec.resource_claims:
        return "it has a resource claim, and nodeward does not simulate dynamic resource allocation"
    if incoming.profile.unsupported:
        return (
            f"nodeward cannot follow the scheduler's configuration ({incoming.profile.unsupported})"
        )
    return None


def decide(incoming: Incoming, *, may_preempt: bool = True) -> Decision:
    """Changes nothing; see `assume`."""
    if incoming.spec.scheduling_gates:
        return Decision(Outcome.PENDING, incoming, GATED)
    if reason := why_unknown(incoming):
        return Decision(Outcome.UNKNOWN, incoming, reason)
    return by_default_rules(incoming, may_preempt=may_preempt)


def by_default_rules(incoming: Incoming, *, may_preempt: bool = True) -> Decision:
    state = incoming.state
    try:
        filtering = Filtering(incoming)
    except UnschedulableError as error:
        return Decision(Outcome.PENDING, incoming, _early_message(incoming, str(error)))
    feasible = filtering.feasible.nonzero()[0]
    nominated = state.number.get(incoming.pod.status.nominated_node_name)
    if nominated is not None and filtering.feasible[nominated]:
        feasible = np.array([nominated])
    if len(feasible) == 1:
        return Decision(
            Outcome.FITS, incoming, None, int(feasible[0]), feasible, filtering=filtering
        )
    if len(feasible):
        totals = _total(plugin_scores(incoming, feasible).values(), len(feasible))
        # The scheduler draws lots among the best. Here the first by name wins.
        best = int(feasible[totals.argmax()])
        return Decision(Outcome.FITS, incoming, None, best, feasible, totals, filtering=filtering)
    tally, hopeful = filtering.diagnose()
    message = summary(len(state.nodes), tally)
    if may_preempt:
        choice = preemption.preempt(filtering, hopeful)
        if not isinstance(choice, str):
            victims = tuple(choice.victims)
            return Decision(
                Outcome.PREEMPTS,
                incoming,
                message,
                choice.node,
                victims=victims,
                filtering=filtering,
            )
        message += _PREEMPTION + choice
    return Decision(Outcome.PENDING, incoming, message, filtering=filtering)


def brief(message: str) -> str:
    """The scheduler's message without its account of preemption."""
    return message.partition(_PREEMPTION)[0]


def _early_message(incoming: Incoming, reason: str) -> str:
    """The odd ending is the scheduler's own: a later plugin misses the state it never made."""
    return f"0/{len(incoming.state.nodes)} nodes are available: {reason}. not found"


def _total(scores: Collection[Numbers | int], size: int) -> Numbers:
    totals = np.empty(size)
    totals.fill(sum([alike for alike in scores if isinstance(alike, int)]))
    for each in scores:
        if not isinstance(each, int):
            totals += each
    return totals


def plugin_scores(incoming: Incoming, nodes: Indices) -> dict[str, Numbers | int]:
    """Weighted. A plugin with nothing to say is absent."""
    return {
        name: scores if weight == 1 else scores * weight
        for name, weight in incoming.profile.weights.items()
        if (scores := SCORERS[name](incoming, nodes)) is not None
    }


def assume(decision: Decision) -> PodInfo | None:
    """Evict the victims and put the pod on its node, if it has one."""
    if decision.node is None:
        return None
    incoming, state = decision.incoming, decision.incoming.state
    for victim in decision.victims:
        state.remove(victim)
    volume_binding.reserve(incoming, decision.node)
    for key, other in list(state.nominated.items()):
        outranked = other.node == decision.node and other.pod.priority < incoming.pod.priority
        if key == incoming.pod.key or (decision.victims and outranked):
            state.put(state.nominated, key, None)
    running = msgspec.structs.replace(incoming.pod, status=_RUNNING)
    state.add(resident := PodInfo(running, decision.node, incoming.demand))
    return resident
