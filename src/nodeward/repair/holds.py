"""The costs of a drain that hold a repair."""

from collections.abc import Iterator, Set
from enum import StrEnum

from msgspec import Struct

from nodeward.scheduler.impact import Impact
from nodeward.words import counted, some_of


class Cost(StrEnum):
    BUDGET = "budget"
    PENDING = "pending"
    PREEMPTION = "preemption"
    LOSS = "loss"
    GANG = "gang"
    UNKNOWN = "unknown"


ALLOWABLE = [cost for cost in Cost if cost is not Cost.BUDGET]


class Hold(Struct, frozen=True):
    cost: Cost
    subjects: list[str]
    """The pods or gangs."""
    reason: str
    release: str
    """What would end it."""


def holds_of(impact: Impact, killed: Set[str]) -> Iterator[Hold]:
    """One for each kind of cost. `killed` are the pods that a fault has stopped already."""
    # No exception here: the Eviction API refuses whether or not the pod still does any work.
    if blocked := impact.blocked:
        first, pods = blocked[0], [entry.pod for entry in blocked]
        release = f"let {first.budget} allow a disruption, as by adding a replica"
        if set(pods) <= killed:
            release = f"delete {some_of(pods)}, which the fault has stopped already"
        yield Hold(
            Cost.BUDGET,
            pods,
            f"{first.budget} would block the eviction of {_name(pods)}: {first.reason}.",
            release,
        )
    if pending := [entry for entry in impact.pending if entry.pod not in killed]:
        pods = [entry.pod for entry in pending]
        message = pending[0].reason
        release = f"make room for {some_of(pods)}, or let the work end"
        yield Hold(
            Cost.PENDING, pods, f"Draining would leave {_name(pods)} Pending: {message}", release
        )
    if preempted := [entry for entry in impact.preempted if entry.pod not in killed]:
        pods, by = [entry.pod for entry in preempted], preempted[0].by
        gone = [entry.pod for entry in preempted if not entry.replaced]
        reason = (
            f"Draining would make {by} preempt {_name(pods)}."
            + f" Nothing replaces {some_of(gone)}." * bool(gone)
        )
        yield Hold(Cost.PREEMPTION, pods, reason, f"make room for {by}")
    if lost := [entry for entry in impact.lost if entry.pod not in killed]:
        pods = [entry.pod for entry in lost]
        reason = f"Draining would lose {_name(pods)}: {lost[0].reason}."
        yield Hold(Cost.LOSS, pods, reason, f"let {some_of(pods)} finish, or move the work by hand")
    if stalled := [entry for entry in impact.stalled if not set(entry.pods) <= killed]:
        gangs, idle = [entry.gang for entry in stalled], sum(entry.idle_gpus for entry in stalled)
        reason = (
            f"Draining would stall {some_of(gangs)}"
            + f", leaving {counted(idle, 'GPU')} idle" * bool(idle)
        )
        yield Hold(
            Cost.GANG,
            gangs,
            f"{reason}.",
            f"let {some_of(gangs)} finish, or checkpoint and stop it",
        )
    if unknown := [entry for entry in impact.unknown if entry.pod not in killed]:
        pods = [entry.pod for entry in unknown]
        reason = f"nodeward cannot tell where {_name(pods)} would go: {unknown[0].reason}."
        yield Hold(Cost.UNKNOWN, pods, reason, f"check by hand that {some_of(pods)} can move")


def _name(pods: list[str]) -> str:
    return pods[0] + f" (and {counted(len(pods) - 1, 'other pod')})" * (len(pods) > 1)
