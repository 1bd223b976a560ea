"""The phases in which a node waits for a person: for a new card, for service, or when it is stuck."""

from nodeward.protocol.actions import Action
from nodeward.protocol.health import Task
from nodeward.protocol.repairs import Phase
from nodeward.repair.flow import maintenance
from nodeward.repair.flow.causes.base import set_action
from nodeward.repair.flow.causes.fault import is_forgotten
from nodeward.repair.flow.context import Effect, StepContext
from nodeward.repair.flow.remediate import has_reset_after_all, seems_mended, verify

AWAITS_SERVICE = "The node is empty, and waits for a person to work on it."


def replacing(step: StepContext) -> Effect:
    repair, health = step.repair, step.health
    # A card that is gone from its slot stays listed until another takes its place.
    names = {component.name for component in health.components} if health else set()
    if (
        health
        and not health.unchecked
        and names.isdisjoint(repair.cards)
        and not step.blockers.place
    ):
        # The swap took a boot, so a fault that stands after it goes to a person.
        set_action(repair, Action.REBOOT_NODE)
        repair.set_attempts({Task.REBOOT_NODE: 1})
        repair.cards, repair.failure, repair.repaired_at = (), None, step.now
        return verify(step)
    return step.stay(repair.reason)


def servicing(step: StepContext) -> Effect:
    """Wait until the agent no longer asks for service. It goes on asking until the part holds."""
    repair, health = step.repair, step.health
    if repair.planned:
        return _held_for_service(step)
    if health is None or health.action is Action.SERVICE_NODE:
        return step.stay(AWAITS_SERVICE)
    if is_forgotten(repair, health):
        return step.stay(
            "Its agent has lost its state, so only a person can say that it is mended."
        )
    if health.action.needs_drain:
        set_action(repair, health.action)
        repair.fault, repair.failure = health.summary, None
        return step.go(Phase.WAITING, "The node needs another repair.")
    if reason := health.unchecked or health.unfit or step.blockers.place:
        return step.stay(f"{reason.rstrip('.')}.")
    repair.parts, repair.failure, repair.repaired_at = (), None, step.now
    return verify(step)


def _held_for_service(step: StepContext) -> Effect:
    """Keep a node out until a person releases it, or its request is gone. Then check it."""
    repair = step.repair
    if not repair.repaired_at and maintenance.is_wanted(step):
        return step.stay(
            "The node is empty, and waits for the cloud." if repair.due_at else AWAITS_SERVICE
        )
    if reason := step.blockers.place:
        return step.stay(reason)
    repair.repaired_at = step.now
    return verify(step)


def stuck(step: StepContext) -> Effect:
    repair = step.repair
    if (phase := repair.unheard_in) and step.health and not step.blockers.place:
        effect = step.go(phase, "The agent is heard again.")
        repair.failure, repair.harmed_at = None, None
        repair.order = None if phase is Phase.VERIFYING else repair.last_task
        return effect
    is_ending = repair.test_job and any(work.uses_gpus for work in step.node.work)  # the last job
    is_retest = repair.awaits_retest and repair.approved_by and not is_ending
    if (is_retest or seems_mended(step) or has_reset_after_all(step)) and not step.blockers.place:
        if is_retest:
            repair.failure = repair.harmed_at = None
        repair.repaired_at = step.now
        return verify(step)
    return step.stay(repair.reason)
