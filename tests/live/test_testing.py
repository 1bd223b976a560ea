"""The test before a node returns, as the controller sees it."""

from datetime import timedelta

import pytest
from msgspec.structs import replace

from nodeward.errors import NodewardError
from nodeward.protocol.health import Result, Task, TaskStatus
from nodeward.protocol.node_tests import NodeTest, NodeTestResult
from nodeward.repair import Cap, Cost, Rules
from nodeward.repair.flow import Cordon, NodeTestJob, Outcome, Phase, Switch, Verb, listing
from nodeward.repair.flow.fleet import Overview
from nodeward.ticket.repairs import of_controller
from tests.live.test_maintenance import ask, out, status
from tests.live.world import GPUS, REBOOT, REPLACE, RESET, WHEN_IDLE, World

PASSED, FAILED, BROKE, SKIPPED = NodeTestResult


def with_dcgm(*results, nodes=1, **settings):
    """Each node's runs give these results in turn, and then passes."""
    world = World(nodes, **settings)
    for node in world.nodes.values():
        node.dcgm = list(results)
    return world


def levels(node):
    return [order.level for order in node.done if order.task is Task.VERIFY]


def untested(world):
    return listing.listing_of(Overview(None, world.records), []).untested


@pytest.mark.parametrize(("need", "level"), [(RESET, 2), (REBOOT, 3)])
def test_the_level_fits_the_fault(need, level):
    world = with_dcgm()
    world[0].faults[GPUS[0]] = need
    state = world.run()
    assert (state.outcome, state.untested, levels(world[0])) == ("repaired", None, [level])
    assert state.reason == f"The node passed its checks, and dcgmi diag -r {level}."


def test_a_new_card_gets_the_long_test_and_maintenance_the_medium_one():
    world = with_dcgm(nodes=2)
    world[0].faults[GPUS[0]] = REPLACE
    world.run()
    world[0].faults, world[0].swaps = {}, 1
    ask(world, nodes=("n1",))
    world.run()
    assert (levels(world[0]), levels(world[1]), out(world)) == ([3], [2], [])


def test_a_failed_test_escalates_and_goes_into_the_evidence():
    world = with_dcgm(FAILED, FAILED)
    world[0].faults[GPUS[0]] = RESET
    state = world.run(12)
    assert (state.phase, world[0].tasks, levels(world[0])) == (
        "stuck",
        ["reset_gpu", "reboot_node"],
        [2, 3],
    )
    assert state.reason == "dcgmi diag -r 3 failed: as it says."
    (tried,) = of_controller(
        [replace(state, tests=(*state.tests, NodeTest("Job a/b", FAILED, "ml/x")))]
    )
    assert tried.tests == [
        "dcgmi diag -r 2 failed: as it says",
        "dcgmi diag -r 3 failed: as it says",
        "Job a/b failed",
    ]


def test_a_node_that_has_failed_a_test_returns_only_by_a_pass_or_a_person():
    world = with_dcgm(FAILED, SKIPPED, SKIPPED)
    world[0].faults[GPUS[0]] = RESET
    assert world.run(12).reason == "No test has passed since dcgmi diag -r 2 failed: as it says."
    world[0].boot()
    assert (world.run().phase, len(levels(world[0]))) == ("stuck", 3)
    world.say(Verb.RELEASE)
    assert (world.run().outcome, untested(world)) == ("released", ["n0"])


def under_test(world):
    """Runs until the agent has begun a test, and no further."""
    while not (world[0].running and world[0].running.task is Task.VERIFY):
        world[0].end_order()
        world.run_pass()
        world[0].take_order()
    world.run_pass()


def test_a_node_that_keeps_going_down_under_its_test_has_failed_it():
    world = with_dcgm()
    world[0].faults[GPUS[0]] = REBOOT
    for _ in range(2):
        under_test(world)
        world[0].boot()
    state = world.run()
    assert (state.phase, state.reason) == (
        "stuck",
        "The test failed: the node went down under it twice.",
    )


def test_a_test_past_its_deadline_has_broken_and_a_cancel_waits_for_it_to_stop():
    late, cancelled = with_dcgm(), with_dcgm()
    for world in (late, cancelled):
        world[0].faults[GPUS[0]] = RESET
        under_test(world)
    late.clock.time += timedelta(hours=2)
    cancelled.say(Verb.CANCEL)
    for world in (late, cancelled) * 3:
        world.run_pass()
    assert (late.state().phase, late[0].tasks) == ("stuck", ["reset_gpu"])
    assert (cancelled[0].order, out(cancelled)) == (None, ["n0"])
    assert (cancelled.run().outcome, out(cancelled)) == ("cancelled", [])


def test_a_reset_that_works_after_all_is_followed_by_a_test_of_that_gpu_alone():
    world = with_dcgm()
    node = world[0]
    node.faults[GPUS[0]], node.work["train"] = RESET, (GPUS[1], Cost.LOSS)
    world.run_pass()
    order = node.take_order()
    world.clock.time += timedelta(minutes=11)
    world.run_pass()
    assert world.state().gpus == ()
    node.faults, node.running, node.receipt = {}, None, TaskStatus(order.id, Result.SUCCEEDED)
    assert (world.run().outcome, node.done[-1].gpus) == ("repaired", GPUS[:1])


def test_a_run_that_broke_is_no_pass_and_no_reason_to_reboot():
    world = with_dcgm(BROKE, BROKE)
    world[0].faults[GPUS[0]] = RESET
    for tries in (1, 2):
        assert (world.run().phase, len(levels(world[0])), out(world)) == ("stuck", tries, ["n0"])
        world.say(Verb.APPROVE)
    assert (world.run().outcome, world[0].tasks, out(world)) == ("repaired", ["reset_gpu"], [])


@pytest.mark.parametrize(
    ("dcgm", "why"), [([SKIPPED], "cannot run: as it says"), (None, "reports no test")]
)
def test_a_node_that_cannot_be_tested_returns_and_says_so_until_it_has_been(dcgm, why):
    world = World()
    world[0].faults[GPUS[0]], world[0].dcgm = RESET, dcgm
    state = world.run()
    assert (state.outcome, why in state.untested, untested(world)) == ("repaired", True, ["n0"])
    assert "returns untested" in state.reason
    world[0].dcgm = []
    ask(world, "test", nodes=("n0",))
    assert (world.run().untested, untested(world)) == (None, [])


def test_without_repair_nothing_stresses_a_gpu():
    world = with_dcgm(enabled=frozenset([Switch.CORDON]))
    world[0].faults[GPUS[0]] = RESET
    world.run()
    world[0].boot()
    assert (world.run().untested, levels(world[0])) == (
        "DCGM runs only when --enable lists repair",
        [0],
    )


def test_a_long_test_has_a_deadline_of_its_own():
    world = with_dcgm()
    world[0].faults[GPUS[0]], world.durations[Task.VERIFY] = REBOOT, timedelta(minutes=50)
    world.run_until(world.clock.time + timedelta(hours=2), world.new_controller())
    assert world.state().outcome is Outcome.REPAIRED


def test_a_test_that_is_asked_for_waits_for_an_idle_node_and_moves_nothing():
    world = with_dcgm(nodes=2)
    world[0].work["train"], world[1].work["web"] = (GPUS[0], None), (None, None)
    ask(world, "test", nodes=("n0", "n1"))
    world.run(days=3)
    world.run(days=3)
    assert (world.state(0).phase, world.state(1).outcome, out(world)) == ("noticed", "repaired", [])
    del world[0].work["train"]
    world.run()
    assert [(levels(n), n.tasks, n.evicted) for n in world.nodes.values()] == [([3], [], [])] * 2
    assert (status(world).stage, status(world).done) == ("done", 2)


@pytest.mark.parametrize(
    ("result", "stage", "done"),
    [(FAILED, "running", 3), (BROKE, "halted", 1), (SKIPPED, "halted", 1)],
)
def test_a_bad_node_does_not_halt_the_tests_of_the_others_but_a_bad_test_does(result, stage, done):
    world = with_dcgm(nodes=4, rules=Rules(Cap.parse("2")))
    world[0].dcgm = [result]
    ask(world, "test", nodes=tuple(world.nodes))
    world.run(20)
    assert (status(world).stage, status(world).done, status(world).failed) == (stage, done, ("n0",))
    assert (out(world), world[0].tasks) == (["n0"], [])


def test_tests_go_on_past_a_bad_node_with_one_place_and_halt_at_the_third():
    world = with_dcgm(FAILED, nodes=6)
    world[1].dcgm = []
    ask(world, "test", nodes=tuple(world.nodes))
    world.run(30)
    assert (status(world).stage, status(world).done, out(world)) == (
        "halted",
        1,
        ["n0", "n2", "n3"],
    )


def test_a_node_that_nothing_can_test_stays_in_service_and_needs_a_person():
    world = World()
    ask(world, "test", nodes=("n0",))
    state = world.run()
    assert (state.needs_person, "Nothing can test it" in state.reason, out(world)) == (
        True,
        True,
        [],
    )


class WithJobs(World):
    def __init__(self):
        super().__init__(has_test_job=True)
        self.jobs, self[0].dcgm = {}, []

    def view(self, node):
        return replace(
            super().view(node), test_job=self.jobs.get(self.state() and self.state().test_job)
        )

    def test(self, state):
        assert self[0].cordon is Cordon.OURS
        self.jobs.setdefault(state.test_job, NodeTestJob(None, "It is Pending."))

    def end_test(self, state):
        del self.jobs[state.test_job]

    def uncordon(self, state):
        assert not any(job.is_active for job in self.jobs.values())
        super().uncordon(state)

    def finish(self, result):
        self.jobs[self.state().test_job] = NodeTestJob(NodeTest("the job", result), is_active=False)
        return self.run()


def test_the_sites_job_takes_dcgms_place_and_runs_again_after_each_attempt():
    world = WithJobs()
    world[0].faults[GPUS[0]] = RESET
    assert (world.run().phase, levels(world[0])) == (Phase.VERIFYING, [0])
    assert (world.finish(FAILED).phase, world[0].tasks) == (
        "verifying",
        ["reset_gpu", "reboot_node"],
    )
    assert (world.finish(PASSED).outcome, len(world.jobs)) == ("repaired", 2)


def test_dcgm_tests_one_gpu_while_work_runs_on_another():
    world = WithJobs()
    world[0].faults[GPUS[0]], world[0].work["train"] = RESET, (GPUS[1], None)
    assert (world.run().untested, levels(world[0]), world.jobs) == (None, [2], {})
    assert world[0].done[-1].gpus == GPUS[:1]


def test_a_job_is_ended_when_its_time_is_up_or_its_repair_is_cancelled():
    world = WithJobs()
    world[0].faults[GPUS[0]] = RESET
    world.run()
    assert world.run(minutes=80).phase is Phase.VERIFYING
    state = world.run(minutes=20)
    assert (state.phase, world.jobs, world[0].tasks) == ("stuck", {}, ["reset_gpu"])
    assert state.reason.endswith("did not run to its end: It is Pending.")
    world.say(Verb.APPROVE)
    assert (world.run().phase, len(world.jobs)) == ("verifying", 1)
    world.say(Verb.CANCEL)
    assert (world.run().outcome, world.jobs, out(world)) == ("cancelled", {}, [])


def test_a_job_that_cannot_be_ended_needs_a_person():
    def refuse(state):
        raise NodewardError("forbidden")

    world = WithJobs()
    world[0].faults[GPUS[0]], world.end_test = RESET, refuse
    world.controller = world.start_controller()
    world.run()
    world.say(Verb.CANCEL)
    state = world.run()
    assert (state.needs_person, state.reason) == (True, "It cannot end the test yet: forbidden.")


@pytest.mark.parametrize(("need", "cordon"), [(RESET, Cordon.OURS), (WHEN_IDLE, Cordon.NONE)])
def test_a_reset_that_cannot_be_run_needs_a_person_and_becomes_no_reboot(need, cordon):
    world = World()
    world[0].faults[GPUS[0]], world[0].unrunnable = need, {"reset_gpu": "there is no nvidia-smi"}
    state = world.run(days=2)
    assert (state.needs_person, world[0].cordon, world[0].tasks) == (True, cordon, [])
    assert "cannot reset: there is no nvidia-smi" in state.reason
    world[0].unrunnable = {}
    assert (world.run().outcome, world[0].tasks) == ("repaired", ["reset_gpu"])
