"""What it means when a repair's cordon is gone, or has become someone else's.

A person's uncordon cancels the repair. But a new Node object and a node that Slurm has powered down
lose their cordon by nobody's word, and NVIDIA's driver manager uncordons a node after each boot.
"""

from datetime import datetime

from msgspec.structs import replace

from nodeward.protocol.repairs import Entry, Outcome, Phase, RepairState
from nodeward.repair.flow.causes.base import next_id
from nodeward.repair.flow.context import Effect, StepContext
from nodeward.repair.flow.observation import Cordon, NodeView
from nodeward.repair.flow.settings import Settings


def note_boot(step: StepContext) -> None:
    """Keep the time of a boot for as long as an uncordon may be the driver manager's."""
    repair, node = step.repair, step.node
    boot = node.kubelet_boot or (node.health.boot_id if node.health else "")
    if boot and boot != repair.seen_boot:
        repair.booted_at, repair.seen_boot = step.now if repair.seen_boot else None, boot
    if repair.recordons and node.cordon is not Cordon.NONE:
        repair.recordons, repair.booted_at = False, None
    if repair.booted_at and step.has_passed(step.settings.deadlines.verify, repair.booted_at):
        repair.booted_at = None


def _is_ours(step: StepContext) -> bool:
    repair = step.repair
    return repair.cordoned_at is not None or (repair.phase is Phase.CORDONING and step.node.marked)


def is_lost(step: StepContext) -> bool:
    """Say whether the cordon has gone in a way that is no person's word."""
    repair, node = step.repair, step.node
    if node.cordon is not Cordon.NONE or not _is_ours(step) or repair.borrowed_cordon:
        return False
    unverified = (
        step.is_running()
        or repair.phase is Phase.VERIFYING
        or (repair.phase is Phase.REBOOTING and repair.order is None)
    )
    return bool(repair.recordons or node.wiped or repair.booted_at or unverified)


def restore(step: StepContext) -> Effect:
    repair = step.repair
    if not repair.recordons:
        repair.recordons = True
        step.note(
            "Its cordon has gone, and is put back; `nodeward repairs cancel` ends the repair."
        )
        if repair.phase in (Phase.REPLACING, Phase.SERVICING) and step.drain().work:
            return step.go(Phase.WAITING, "Work has arrived on the node.")
    return step.stay(step.seen.last_error or repair.reason, Effect.CORDON, overdue=repair.overdue)


def ending(step: StepContext) -> tuple[Outcome, str] | None:
    """Say how a change of the cordon ends the repair, if it does."""
    cordon, borrowed = step.node.cordon, step.repair.borrowed_cordon
    if not _is_ours(step):
        return None
    if cordon is Cordon.NONE:
        if borrowed:  # lifting their own cordon is no word on our repair
            return Outcome.HANDED_OVER, "The cordon that the repair relied on was lifted."
        return Outcome.CANCELLED, "Someone uncordoned the node."
    if cordon is Cordon.THEIRS and not borrowed:
        return Outcome.HANDED_OVER, "Someone else has taken the cordon over."
    return None


def note_deletion(step: StepContext) -> None:
    """Keep the phase of a repair whose node is deleted, to go on from if that comes back."""
    repair = step.repair
    if step.node.gone and repair.cordoned_at and not repair.borrowed_cordon:
        repair.gone_in = repair.unheard_in or repair.phase


def after_deletion(
    last: RepairState, view: NodeView, now: datetime, settings: Settings
) -> RepairState:
    """Go on from a repair whose node was deleted, once that has registered again.

    The repair has given up its place, so a task or a check that was under way waits for one. A
    sound node that maintenance has not touched yet waits for a new turn in service.
    """
    limit = settings.deadlines.hold  # which a jump of the clock must not use up
    is_over = now > last.since + limit and view.contact.watched_for >= limit.total_seconds()
    if (phase := last.gone_in) is None or is_over:
        return replace(last, gone_in=None)
    if view.unmanaged:
        return last
    repair, why = last.draft(), "The node was deleted under repair, and has registered again."
    repair.id, repair.since, repair.request = next_id(last.node, last), now, ""
    repair.outcome = repair.finished_at = repair.gone_in = repair.harmed_at = None
    repair.last_task = last.last_task and replace(last.last_task, repair=repair.id)
    is_untouched = last.planned and not (last.last_task or last.failure or last.failed_test)
    if phase in (Phase.WAITING, Phase.DRAINING) and is_untouched:
        repair.phase, repair.holds, repair.notified = Phase.NOTICED, (), ()
        repair.cordoned_at = repair.started_at = repair.waited_from = repair.timed_from = None
    elif phase in (Phase.WAITING, Phase.DRAINING):
        repair.phase = Phase.WAITING
    elif phase.under_repair:
        repair.phase, repair.unheard_in = Phase.STUCK, phase
    else:
        repair.phase = phase
    repair.reason = f"{why} {last.failure or ''}".rstrip()
    repair.timeline = (Entry(now, repair.phase, why),)
    return repair.freeze()
