"""The costs of a drain on Kubernetes, in words."""

from collections.abc import Iterator, Sequence, Set

from nodeward.protocol.repairs import Cost, Hold
from nodeward.scheduler.impact import TOLERATION, Impact
from nodeward.words import all_of, capitalised, counted

_LONGEST_REASON = 250
_IN_BRIEF = {
    Cost.BUDGET: "a pod that cannot be evicted",
    Cost.PENDING: "a pod that would stay Pending",
    Cost.PREEMPTION: "a preemption",
    Cost.LOSS: "work that would be lost",
    Cost.GANG: "a gang that would stall",
    Cost.UNKNOWN: "a pod whose fate is not known",
}


def reason_of(holds: Sequence[Hold]) -> str:
    """Say in one line why a drain is held. If that would be long, only the first hold is spelt out."""
    whole = " ".join(hold.reason for hold in holds)
    if len(whole) <= _LONGEST_REASON or len(holds) == 1:
        return whole
    return f"{holds[0].reason} Also held by {all_of([_IN_BRIEF[h.cost] for h in holds[1:]])}."


def holds_of(impact: Impact, killed: Set[str]) -> Iterator[Hold]:
    """Yield one for each kind of cost. `killed` are the pods that a fault has stopped.

    A reason tells of the first pod. A release, which someone acts on, names all.
    """
    # No exception here: the Eviction API refuses whether or not the pod still does any work.
    if blocked := impact.blocked:
        first, pods = blocked[0], [entry.pod for entry in blocked]
        obstacle = f"{first.budget} would block the eviction of"
        budgets = all_of(list(dict.fromkeys(e.budget for e in blocked if e.budget != TOLERATION)))
        release = f"let {budgets} allow a disruption, as by adding a replica"
        if first.budget == TOLERATION:
            obstacle = "Draining cannot move"
            release = "scale its workload down, or take that toleration off it"
        elif set(pods) <= killed:
            release = f"delete {all_of(pods)}, which the fault has stopped already"
        yield Hold(
            Cost.BUDGET,
            pods,
            f"{obstacle} {_name(pods)}: {first.reason}.",
            release,
        )
    if pending := [entry for entry in impact.pending if entry.pod not in killed]:
        pods = [entry.pod for entry in pending]
        message = pending[0].reason
        release = f"make room for {all_of(pods)}, or let the work end"
        if all(entry.tied_to for entry in pending):
            release = f"stop {all_of(pods)}, or accept the wait for the node"
        yield Hold(
            Cost.PENDING, pods, f"Draining would leave {_name(pods)} Pending: {message}", release
        )
    if preempted := [entry for entry in impact.preempted if entry.pod not in killed]:
        pods, by = [entry.pod for entry in preempted], preempted[0].by
        gone = [entry.pod for entry in preempted if not entry.replaced]
        reason = f"Draining would make {by} preempt {_name(pods)}."
        if gone:
            reason += f" Nothing replaces {all_of(gone)}."
        yield Hold(Cost.PREEMPTION, pods, reason, f"make room for {by}")
    if lost := [entry for entry in impact.lost if entry.pod not in killed]:
        pods = [entry.pod for entry in lost]
        reason = f"Draining would lose {_name(pods)}: {lost[0].reason}."
        yield Hold(Cost.LOSS, pods, reason, f"let {all_of(pods)} finish, or move the work by hand")
    if stalled := [entry for entry in impact.stalled if not set(entry.pods) <= killed]:
        gangs, idle = [entry.gang for entry in stalled], sum(entry.idle_gpus for entry in stalled)
        names = all_of([entry.name for entry in stalled])
        reason = f"Draining would stall {names}"
        reason += f", leaving {counted(idle, 'GPU')} idle." if idle else "."
        if why := stalled[0].reason:
            reason += f" {capitalised(why)}."
        release = f"let {names} finish, or checkpoint and stop {'them' if gangs[1:] else 'it'}"
        yield Hold(Cost.GANG, gangs, reason, release)
    if unknown := [entry for entry in impact.unknown if entry.pod not in killed]:
        pods = [entry.pod for entry in unknown]
        reason = f"nodeward cannot tell what becomes of {_name(pods)}: {unknown[0].reason}."
        yield Hold(Cost.UNKNOWN, pods, reason, f"check by hand that {all_of(pods)} can move")


def _name(pods: list[str]) -> str:
    return f"{pods[0]} (and {counted(len(pods) - 1, 'other pod')})" if pods[1:] else pods[0]
