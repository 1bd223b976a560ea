"""The test before a node returns: which one it gets, and what its result means.

The agent runs the site's check and DCGM. The site's job takes DCGM's place, once the agent is done.
"""

import hashlib
from collections.abc import Sequence

from nodeward.protocol.health import Task, TaskRequest
from nodeward.protocol.node_tests import LONG, MEDIUM, SITE_CHECK, NodeTest, NodeTestResult
from nodeward.protocol.repairs import Phase, RepairDraft
from nodeward.repair.flow.context import StepContext
from nodeward.repair.flow.settings import Switch

JOB_PREFIX = "nodeward-test-"
_MOST_KEPT = 8


def level_for(repair: RepairDraft) -> int:
    """Choose DCGM's level. The long one is for what may show only under load, or has come back.

    That is a fault that took a reboot, such as a GPU off the bus, and any work by hand.
    """
    rebooted = not repair.planned and repair.attempts.get(Task.REBOOT_NODE)
    by_hand = repair.action.by_hand and not repair.due_at
    return LONG if repair.asks_test or repair.failure or rebooted or by_hand else MEDIUM


def agents_level(step: StepContext) -> int:
    """Return the level at which the agent is to run DCGM, or 0."""
    if Switch.REPAIR not in step.settings.enabled or why_no_job(step) is None:
        return 0
    return 0 if _is_in_use(step) and not gpus_for(step) else level_for(step.repair)


def _is_in_use(step: StepContext) -> bool:
    return any(work.uses_gpus for work in step.node.work)


def gpus_for(step: StepContext) -> tuple[str, ...]:
    """Choose the GPUs to test, where none stands for all. Beside work, only those that were reset."""
    repair = step.repair
    return repair.last_task.gpus if _is_in_use(step) and repair.last_task else repair.gpus


def is_under_way(step: StepContext) -> bool:
    """Say whether the verification's order stresses the node, by the agent or by the site's job."""
    order, health = step.repair.order, step.health
    return has_job(step.repair) or bool(order and order.level and health and health.can_test)


def why_no_job(step: StepContext) -> str | None:
    if not step.settings.has_test_job:
        return "the controller has no --test-job"
    if Switch.REPAIR not in step.settings.enabled:
        return "--enable does not list repair"
    if step.repair.borrowed_cordon:
        return "the site's job does not run under someone else's cordon"
    if _is_in_use(step):
        return "the site's job needs every GPU, and work is using some"
    return None


def job_name(order: TaskRequest) -> str:
    """Name the job of a verification. It must do as a label's value, however long the node's name."""
    return f"{JOB_PREFIX}{hashlib.sha256(order.id.encode()).hexdigest()[:12]}"


def has_job(repair: RepairDraft) -> bool:
    """Say whether the repair's last job is that of the verification under way."""
    verifies = repair.phase is Phase.VERIFYING and not repair.outcome
    return bool(verifies and repair.order and repair.test_job == job_name(repair.order))


def record(repair: RepairDraft, tests: Sequence[NodeTest]) -> None:
    repair.tests = (*repair.tests, *tests)[-_MOST_KEPT:]
    for test in (test for test in tests if test.name != SITE_CHECK):  # which runs each time
        if test.result in (NodeTestResult.PASSED, NodeTestResult.FAILED):
            repair.failed_test = test.story if test.result is NodeTestResult.FAILED else ""


def why_untested(step: StepContext, tests: Sequence[NodeTest]) -> str | None:
    """Say why a node has computed nothing, unless one of these tests has passed."""
    if any(test.result is NodeTestResult.PASSED for test in tests):
        return None
    if tests:
        return tests[-1].story
    if Switch.REPAIR not in step.settings.enabled:
        return "DCGM runs only when --enable lists repair"
    if _is_in_use(step) and not gpus_for(step):
        return "work is using its GPUs"
    return (step.settings.has_test_job and why_no_job(step)) or "its agent reports no test"
