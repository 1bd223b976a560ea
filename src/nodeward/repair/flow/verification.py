"""A node's way back: the agent's checks, the site's test, and the lifting of the cordon."""

from collections.abc import Sequence

from nodeward.protocol.health import Result, Task
from nodeward.protocol.node_tests import SITE_CHECK, NodeTest, NodeTestResult
from nodeward.protocol.repairs import Outcome, Phase
from nodeward.repair.flow import maintenance, testing
from nodeward.repair.flow.context import Effect, StepContext
from nodeward.repair.flow.observation import Cordon
from nodeward.repair.flow.remediate import (
    MOST_REFUSALS,
    fail,
    give_order,
    has_harmed,
    has_rebooted,
    receipt_of,
    stay_unless_unheard,
)
from nodeward.words import some_of


def _verification_failure(step: StepContext) -> str | None:
    health = step.node.health
    return step.cause.verification_failure(step.repair, health) if health else None


def verifying(step: StepContext) -> Effect:
    receipt = receipt_of(step)
    if failure := _verification_failure(step):
        testing.record(step.repair, receipt.tests if receipt else ())
        return fail(step, failure)
    if receipt and receipt.result is Result.REFUSED and has_rebooted(step):
        receipt = None  # it was ordered for the boot before, and is ordered again
    if receipt and receipt.result in (Result.FAILED, Result.REFUSED):
        unnamed = NodeTest(SITE_CHECK, NodeTestResult.FAILED, receipt.detail)  # by an older agent
        return _conclude(step, receipt.tests or [unnamed])
    unready = step.unready_reason()  # a driver or a device plugin can take minutes to come up
    is_checked = receipt and receipt.result is Result.SUCCEEDED and not has_rebooted(step)
    if receipt and is_checked and not unready:
        return _await_job(step, receipt.tests) or _conclude(step, receipt.tests)
    return _await_agent(step, unready)


def _await_job(step: StepContext, earlier: Sequence[NodeTest]) -> Effect | None:
    """Have the site's job test the node, if it is to. `earlier` are the agent's tests."""
    repair, job = step.repair, step.node.test_job
    if repair.order is None:
        return None
    if not testing.has_job(repair):
        if repair.order.level or testing.why_no_job(step):
            return None
        repair.test_job = testing.job_name(repair.order)
        return step.stay("The site's job tests the node.")
    if job and job.outcome:
        return _conclude(step, [*earlier, job.outcome])
    trouble = step.seen.last_error or (job.waits_for if job else "")
    if step.has_run_out():
        late = NodeTest(
            f"job {repair.test_job}", NodeTestResult.BROKE, trouble or "its time ran out"
        )
        return _conclude(step, [*earlier, late])
    return step.stay(
        f"The site's job tests the node. {trouble}".rstrip(), Effect.TEST, overdue=False
    )


def _conclude(step: StepContext, tests: Sequence[NodeTest]) -> Effect:
    """End a verification. Only a test that has failed says that the repair has not worked."""
    repair, untested = step.repair, testing.why_untested(step, tests)
    testing.record(repair, tests)
    for test in tests:
        if test.result not in (NodeTestResult.PASSED, NodeTestResult.SKIPPED):
            reason = f"{test.story[0].upper()}{test.story[1:]}.".replace("Dcgmi", "dcgmi", 1)
            is_failure = test.result is NodeTestResult.FAILED
            return fail(step, reason) if is_failure else _leave_to_a_person(step, reason)
    if repair.failed_test:
        return _leave_to_a_person(step, f"No test has passed since {repair.failed_test}.")
    if untested and repair.asks_test:
        return _leave_to_a_person(step, f"The node cannot be tested: {untested}.")
    repair.untested = untested
    if untested:
        reason = f"The node passed its checks, but returns untested: {untested}."
    else:
        passed = [test.name for test in tests if test.result is NodeTestResult.PASSED]
        reason = f"The node passed its checks, and {some_of(passed)}."
    outcome = Outcome.REPAIRED if repair.repaired_at or repair.failure else Outcome.CLEARED
    return maintenance.take_up(step) or step.end(outcome, reason)


def _leave_to_a_person(step: StepContext, reason: str) -> Effect:
    """Keep a node out whose test has given no answer. An approval runs the test again."""
    repair = step.repair
    repair.failure, repair.awaits_retest, repair.approved_by = reason, True, None
    repair.harmed_at = step.now if has_harmed(step) else None
    return step.go(Phase.STUCK, reason)


def _await_agent(step: StepContext, unready: str | None) -> Effect:
    """Wait for the node to be ready, and then for the agent's checks."""
    repair, receipt = step.repair, receipt_of(step)
    is_ordered = repair.order is not None and not has_rebooted(step)
    if step.agent_has_run_out():
        if receipt and not unready and testing.is_under_way(step):
            return _conclude(step, [NodeTest("the test", NodeTestResult.BROKE, "its time ran out")])
        # A check that never began has not failed.
        if unready or receipt or repair.refusals + 1 >= MOST_REFUSALS:
            return fail(step, f"The node did not pass its checks in time. {unready or ''}".rstrip())
        repair.refusals, is_ordered = repair.refusals + 1, False
    if unready:
        return stay_unless_unheard(step, unready)
    if repair.order is None or not is_ordered:
        if has_rebooted(step) and testing.is_under_way(step):
            repair.interruptions += 1
        if repair.interruptions > 1:
            crashed = NodeTest(
                "the test", NodeTestResult.FAILED, "the node went down under it twice"
            )
            return _conclude(step, [crashed])
        give_order(step, Task.VERIFY)
        repair.timed_from = step.now
        return step.stay("Checking the node.")
    delivered = receipt or step.node.order == repair.order.id
    return step.stay("Checking the node.", Effect.NOTHING if delivered else Effect.ORDER)


def returning(step: StepContext) -> Effect:
    repair, node = step.repair, step.node
    if node.cordon is Cordon.OURS and step.is_running():
        return step.stay("It returns once the task that its agent is at has ended.")
    if node.cordon is Cordon.OURS and repair.outcome in (Outcome.REPAIRED, Outcome.CLEARED):
        if repair.outcome is Outcome.REPAIRED and (failure := _verification_failure(step)):
            return fail(step, failure)
        if node.health and node.health.action.needs_drain:
            repair.outcome = None
            return step.go(Phase.WAITING, "The fault is back.")
        if step.health is None or step.health.beyond_this_release:
            return step.stay(step.unready_reason() or repair.reason)
    if node.cordon is Cordon.OURS or node.marked:
        return step.stay(step.seen.last_error or repair.reason, Effect.UNCORDON)
    ending = next(entry for entry in reversed(repair.timeline) if entry.phase is Phase.RETURNING)
    repair.finished_at = step.now
    return step.go(Phase.DONE, ending.reason)
