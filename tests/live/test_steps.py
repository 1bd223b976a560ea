"""Each deadline and each way out."""

from datetime import timedelta

import pytest

from nodeward.errors import NodewardError
from nodeward.live.controller.loop import Controller
from nodeward.protocol.health import Result, TaskStatus
from nodeward.repair import Cap, Cost, Rules
from nodeward.repair.flow import Cordon, Phase, Verb
from nodeward.repair.flow.settings import parse_switches
from tests.e2e.api import until
from tests.live.world import GPUS, REBOOT, REPLACE, RESET, WHEN_IDLE, FixedCosts, World

FIRST, SECOND = GPUS


def world_with(need, work=None, nodes=1, faulty=1, **settings):
    world = World(nodes, **settings)
    for number in range(faulty):
        world[number].faults[FIRST], world[number].work = need, dict(work or {})
    return world


def topics(world):
    return [notice.topic.value for _, notice in world.notices if notice.for_people]


def test_only_the_holder_goes_for_a_reset_and_the_rest_when_it_fails():
    world = world_with(
        RESET, {"holder": (FIRST, None), "other": (SECOND, None), "web": (None, None)}
    )
    world.run(1, works=False)
    assert (world[0].evicted, world[0].tasks) == (["holder"], ["reset_gpu"])
    assert world.run().outcome == "repaired"
    assert (world[0].evicted, world[0].tasks) == (
        ["holder", "other", "web"],
        ["reset_gpu", "reboot_node"],
    )


def test_the_scheduler_is_asked_again_before_a_failed_reset_takes_the_whole_node():
    world = world_with(RESET, {"other": (SECOND, Cost.PENDING)})
    world.run(1, works=False)
    assert (world.run().held, world[0].evicted) == (True, [])


@pytest.mark.parametrize("cost", list(Cost))
def test_allow_and_approval_cover_every_cost_but_a_budget(cost):
    allowed = world_with(
        REBOOT, {"job": (None, cost)}, rules=Rules(allow=frozenset([cost]) - {Cost.BUDGET})
    )
    approved = world_with(REBOOT, {"job": (None, cost)})
    assert approved.run().held
    approved.say(Verb.APPROVE)
    assert allowed.run().open == approved.run().open == (cost is Cost.BUDGET)


def test_a_hold_is_told_once_and_again_at_its_deadline():
    world = world_with(REBOOT, {"job": (None, Cost.LOSS)})
    world.run()
    assert not world.run(hours=3).needs_person
    assert world.run(hours=2).needs_person
    assert topics(world) == ["held", "overdue"]


def test_when_idle_lets_work_finish_up_to_its_deadline():
    world = world_with(WHEN_IDLE, {"job": (FIRST, None)})
    world.run()
    assert (world.run(hours=23).needs_person, world[0].evicted, world[0].cordon) == (
        False,
        [],
        "ours",
    )
    assert (world.run(hours=2).outcome, world[0].evicted) == ("repaired", ["job"])


def test_past_the_waiting_cap_an_urgent_node_is_cordoned_and_an_idle_one_repaired():
    world = world_with(REPLACE, nodes=20)
    world.run()
    world[1].faults[FIRST], world[1].work = WHEN_IDLE, {"job": (FIRST, None)}
    world[2].faults[FIRST] = WHEN_IDLE
    world[3].faults[FIRST], world[3].work = REBOOT, {"job": (FIRST, Cost.LOSS)}
    world.run()
    assert [world[number].cordon for number in range(4)] == ["ours", "none", "none", "ours"]
    assert [world.state(number).phase for number in range(4)] == [
        "replacing",
        "noticed",
        "done",
        "waiting",
    ]
    world.run(hours=25)
    assert world.state(1).outcome == "repaired", "its work has had its time, and can move"


@pytest.mark.parametrize(
    ("nodes", "faulty", "braked"),
    [
        (0, 0, False),
        (1, 1, False),
        (2, 2, False),
        (3, 3, False),
        (4, 4, True),
        (20, 4, False),
        (19, 4, True),
    ],
)
def test_the_brake_takes_more_than_three_nodes_and_more_than_a_fifth(nodes, faulty, braked):
    world = world_with(RESET, nodes=nodes, faulty=faulty)
    world.run_pass()
    assert sum(node.cordon is Cordon.OURS for node in world.nodes.values()) == faulty * (not braked)
    assert topics(world) == ["brake"] * braked


def test_no_more_repairs_begin_in_an_hour_than_the_rate_allows():
    world = world_with(RESET, nodes=30, faulty=3, max_per_hour=Cap.parse("2"))
    world.run(20)
    assert "--max-per-hour allows 2 nodes" in world.state(2).reason
    world.run(minutes=61)
    assert world.state(2).outcome == "repaired"


def test_a_relapse_escalates_across_repairs():
    world = world_with(RESET)
    for _ in range(3):
        world[0].faults[FIRST] = RESET
        state = world.run(minutes=10)
    assert (world[0].tasks, state.phase, topics(world)) == (
        ["reset_gpu", "reboot_node"],
        "stuck",
        ["stuck"],
    )


def test_a_cancel_waits_for_a_running_reset_and_withdraws_one_that_has_not_begun():
    running, untaken = world_with(RESET), world_with(RESET)
    for world in (running, untaken):
        world.run_pass()
        world.say(Verb.CANCEL)
    running[0].take_order()
    for world in (running, untaken):
        world.run_pass()
    assert (running[0].cordon, untaken[0].cordon, untaken[0].order) == ("ours", "none", None)
    assert running.run().outcome == untaken.run().outcome == "cancelled"
    assert untaken[0].tasks == []


def test_a_cancelled_fault_stays_dismissed_until_it_worsens():
    world = world_with(RESET, {"job": (FIRST, Cost.LOSS)})
    world.run()
    world.say(Verb.CANCEL)
    assert not world.run(days=500).open
    world[0].faults[FIRST] = REBOOT
    assert world.run().held


def test_work_that_arrives_takes_an_order_back_without_using_up_the_attempt():
    world = world_with(REBOOT)
    world.run_pass()
    world[0].work["tolerates the cordon"] = None, None
    world.run_pass()
    assert (world[0].order, world.state().reboots) == (None, 0)
    assert (world.run(seconds=6).outcome, world[0].tasks) == ("repaired", ["reboot_node"])


def test_an_order_is_taken_back_if_its_fault_clears_first():
    world = world_with(REBOOT)
    world.run_pass()
    world[0].faults.clear()
    assert (world.run().outcome, world[0].tasks) == ("cleared", [])


def test_an_agent_that_keeps_refusing_ends_with_a_person():
    world = world_with(REBOOT)
    for _ in range(4):
        world.run_pass()
        if order := world[0].order:
            world[0].receipt = TaskStatus(order.id, Result.REFUSED, "not today")
        world.run_pass()
        world.clock.time += timedelta(seconds=6)
    assert (world.state().phase, world.state().reason) == (
        "stuck",
        "The agent refused the reboot: not today.",
    )


def test_a_driver_may_take_its_time_after_a_reboot_but_not_for_ever():
    world = world_with(REBOOT)
    world.run(1)
    world[0].unchecked = "NVML cannot be read"
    world.run()
    assert world.run(minutes=29).phase is Phase.VERIFYING
    assert "in time. NVML cannot be read" in world.run(minutes=2).reason


def test_opting_out_hands_the_node_back():
    world = world_with(REPLACE)
    world.run()
    world[0].unmanaged = "It has opted out."
    assert (world.run().outcome, world[0].cordon) == ("handed_over", "none")


def test_finished_repairs_are_kept_within_bounds():
    world = world_with(RESET, keep_repairs=3, keep_for=timedelta(days=30))
    for _ in range(5):
        world[0].faults[FIRST] = RESET
        world.run(days=1)
    assert [state.id for state in world.snapshot().records["n0"].all] == ["n0-3", "n0-4", "n0-5"]
    assert world.run(days=31) is None


@pytest.mark.parametrize(
    ("text", "says"), [("drain", "needs cordon"), ("cordn", "did you mean cordon")]
)
def test_switches_that_make_no_sense_are_refused(text, says):
    with pytest.raises(ValueError, match=says):
        parse_switches(text)


def test_a_place_stays_taken_when_the_answer_to_its_write_is_lost():
    world = world_with(RESET, nodes=20, faulty=2)
    save, in_flight = world.save, []

    def lose_answer(node, record):
        if node == "n0" and record.repair.phase is Phase.DRAINING:
            in_flight.append(record)
            raise NodewardError("timed out")
        save(node, record)

    world.save = lose_answer
    for node in world.nodes.values():
        node.publish()
    controller = world.new_controller()
    controller.run_pass()
    controller.run_pass()
    assert (len(in_flight), world.state(1).phase) == (2, "waiting")


def test_no_cordon_waits_for_a_slow_prediction():
    world = world_with(REBOOT, {"job": (None, None)}, nodes=20)

    def think_until_cordoned():
        world[1].faults[FIRST] = RESET
        world[1].publish()
        until(lambda: world[1].cordon is Cordon.OURS, "the second node is cordoned")
        return FixedCosts(world.nodes)

    world.predictor = think_until_cordoned
    world[0].publish()
    Controller(world, world.settings).run_pass()
    assert world[1].cordon is Cordon.OURS


def test_no_work_is_evicted_that_the_scheduler_was_not_asked_about():
    world = world_with(RESET, {"holder": (FIRST, None), "train": (SECOND, Cost.GANG)})
    world[0].unkillable = {"holder"}
    assert world.run().phase is Phase.DRAINING
    world[0].knows_holders = False
    assert (world.run().held, {*world[0].evicted}) == (True, {"holder"})


def test_an_approval_lapses_when_the_repair_takes_more_of_the_node():
    world = world_with(RESET, {"holder": (FIRST, Cost.LOSS), "train": (SECOND, Cost.GANG)})
    world.run()
    world.say(Verb.APPROVE)
    assert (world.run(works=False).held, world[0].evicted) == (True, ["holder"])


def test_work_that_cannot_be_killed_is_rebooted_away_only_with_leave():
    world = world_with(RESET, {"holder": (FIRST, None)})
    world[0].unkillable = {"holder"}
    world.run()
    assert "an approval ends with a reboot" in world.run(minutes=31).holds[0].release
    world.say(Verb.APPROVE)
    assert (world.run().outcome, world[0].tasks) == ("repaired", ["reboot_node"])


def test_a_released_card_hides_no_new_fault_and_holds_no_brake():
    world = world_with(REPLACE, nodes=5)
    for number in range(4):
        world[number].faults[FIRST] = REPLACE
        world.run(hours=1)
        world.say(Verb.RELEASE, number)
        world.run()
    world[0].faults[SECOND] = RESET
    assert (world.run(hours=1).outcome, world[0].tasks) == ("repaired", ["reset_gpu"])
    world[0].broken.add(FIRST)
    assert world.run().phase is Phase.REPLACING
    assert "brake" not in topics(world)


def test_a_node_that_someone_else_mends_must_pass_the_sites_check_even_in_a_pause():
    world = world_with(REBOOT, enabled=parse_switches("cordon"))
    world.run()
    world.paused = True
    world[0].boot()
    assert ("check failed" in world.run(works=False).failure, world[0].cordon) == (True, "ours")
    world[0].boot()
    assert (world.run().open, world[0].cordon, world[0].tasks) == (False, "none", [])


def test_another_gpus_fault_is_no_relapse():
    world = world_with(REBOOT)
    world.run()
    world[0].faults[SECOND] = RESET
    assert (world.run(minutes=5).outcome, world[0].tasks) == (
        "repaired",
        ["reboot_node", "reset_gpu"],
    )


def test_a_fault_after_a_swap_can_be_repaired_on_approval():
    world = world_with(REPLACE)
    world.run()
    world[0].swaps, world[0].faults = 1, {SECOND: RESET}
    assert world.run().phase is Phase.STUCK
    world.say(Verb.APPROVE)
    assert world.run().outcome == "repaired"


def test_a_repair_does_not_take_on_the_evictions_of_the_one_before():
    world = World(relapse=timedelta())
    for name in ("first", "second"):
        world[0].faults[GPUS[0]], world[0].work[name] = RESET, (GPUS[0], None)
        assert world.run().evicted == (name,)


def test_a_pass_closes_its_model_of_the_cluster():
    world = World()
    world[0].faults[GPUS[0]], world[0].work = RESET, {"a": (GPUS[0], None)}
    model = world.predictor()
    world.predictor = lambda: model
    world.run_pass()
    assert model.is_closed
