"""Lists the repairs that were tried on a node.

A controller's record names pods, jobs and people in its free text, so none of that is copied.
"""

import re
from collections.abc import Iterable, Iterator

from nodeward.health import RecordedRepair
from nodeward.logs import Boot
from nodeward.protocol.health import Task
from nodeward.protocol.node_tests import NodeTest
from nodeward.protocol.repairs import Outcome, Phase, RepairState
from nodeward.sources.model import whole_address
from nodeward.ticket.model import RepairStep, RepairTried

_STEPS = {
    Phase.RESETTING: "A reset was ordered",
    Phase.REBOOTING: "A reboot or power cycle was ordered",
    Phase.MAINTAINING: "A task of the site's was ordered",
    Phase.VERIFYING: "The node was checked",
    Phase.REPLACING: "It waited for a new card",
    Phase.SERVICING: "It waited for service",
    Phase.STUCK: "Nothing was left to try",
}
_FAILURE = re.compile(
    r"(The (?:reset|reboot|site's check|site's task) (?:failed|did not end in time)"
    r"|The node did not pass its checks in time)(?:: \S+ ended( with status -?\d+))?"
)


def of_controller(states: Iterable[RepairState]) -> Iterator[RepairTried]:
    for state in states:
        ordered = ", ".join(f"{task} ×{count}" for task, count in state.attempts.items())
        yield RepairTried(
            state.noticed_at,
            "controller",
            f"{state.cause}: {ordered or 'no reset or reboot'}",
            [whole_address(pci) for pci in state.gpus],
            str(state.outcome or state.phase),
            list(_steps(state)),
            [_without_tenants(test) for test in state.tests],
        )


def _without_tenants(test: NodeTest) -> str:
    """Word a test. What DCGM says is about the card, but the site's own may say anything."""
    return (test if test.name.startswith("dcgmi ") else NodeTest(test.name, test.result)).story


def _steps(state: RepairState) -> Iterator[RepairStep]:
    phase = None
    for entry in state.timeline:
        if failure := _FAILURE.match(entry.reason):
            yield RepairStep(entry.time, None, failure[1] + (failure[2] or ""))
        if entry.phase != phase and entry.phase in _STEPS:
            yield RepairStep(entry.time, entry.phase, _STEPS[entry.phase])
        phase = entry.phase


def resets_in(states: Iterable[RepairState], host: str) -> Iterator[RecordedRepair]:
    """Yield the resets that are known to have worked, as they leave no line in the log."""
    for state in states:
        was_reset = state.outcome is Outcome.REPAIRED and set(state.attempts) == {Task.RESET_GPU}
        if was_reset and state.repaired_at:
            for pci in state.gpus or (None,):
                yield RecordedRepair(host, pci, state.repaired_at, gpus_only=True)


def of_recorded(repairs: Iterable[RecordedRepair], told_by: str) -> Iterator[RepairTried]:
    for repair in repairs:
        what = "card replaced" if repair.replaced else "reset" if repair.gpus_only else "repaired"
        slots = [whole_address(repair.pci)] if repair.pci else []
        yield RepairTried(repair.time, told_by, what, slots)


def of_boots(boots: Iterable[Boot], first_fault: float) -> Iterator[RepairTried]:
    """Yield the boots after the first fault, whatever they were for."""
    for boot in boots:
        if boot.moment.time and boot.moment.at > first_fault:
            yield RepairTried(boot.moment.time, "log", "the node booted")
