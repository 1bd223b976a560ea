"""One controller for a month of simulated time, which runs only when something is due."""

from datetime import timedelta

import pytest

from nodeward.errors import NodewardError
from nodeward.protocol.health import Task
from nodeward.repair import Cap, Cost, Rules
from nodeward.repair.flow import Verb
from tests.lines import START
from tests.live.world import GPUS, REBOOT, REPLACE, RESET, WHEN_IDLE, World

GPU = GPUS[0]
MINUTE, HOUR, DAY = timedelta(minutes=1), timedelta(hours=1), timedelta(days=1)


@pytest.fixture(scope="module")
def world():
    """Node n has its fault on day 2n + 1, then five together, and one more."""
    world = World(100, rules=Rules(Cap.parse("5")), max_per_hour=Cap.parse("3"))

    def fault(number, need, work=None, day=None, **facts):
        def strike():
            world[number].faults[GPU], world[number].work = need, dict(work or {})
            vars(world[number]).update(facts)

        world.at(START + (day or 2 * number + 1) * DAY, strike)

    def lasts(task, duration, day):
        world.at(START + day * DAY - MINUTE, lambda: world.durations.update({task: duration}))

    fault(0, RESET)
    fault(1, REBOOT, {"job": (GPU, Cost.LOSS)})
    world.at(START + 3 * DAY + 6 * HOUR, lambda: world[1].work.clear())
    fault(2, WHEN_IDLE, {"job": (GPU, None)})
    fault(3, REBOOT, {"job": (GPU, None)}, unkillable={"job"})
    world.at(START + 7 * DAY + 70 * MINUTE, lambda: world.say(Verb.APPROVE, 3))
    lasts(Task.RESET_GPU, 11 * MINUTE, 9)
    fault(4, RESET)
    lasts(Task.RESET_GPU, 2 * MINUTE, 10)
    lasts(Task.REBOOT_NODE, 2 * HOUR, 11)
    fault(5, REBOOT)
    lasts(Task.REBOOT_NODE, 10 * MINUTE, 12)
    fault(6, REBOOT, unchecked="The driver is not loaded")
    fault(7, REPLACE)
    fault(8, REBOOT, {"job": (GPU, Cost.PENDING)})
    world.at(START + 17 * DAY + HOUR, lambda: world[8].work.update(job=(GPU, None)))
    for number in range(9, 14):
        fault(number, RESET, day=25)
    fault(14, WHEN_IDLE, {"job": (GPU, None)}, day=26)
    world.at(START + 26 * DAY + HOUR, lambda: vars(world[14]).update(silent=True))
    world.run_until(START + 30 * DAY, world.new_controller())
    return world


def story(world, number, *topics):
    """Each phase or notice, with the minutes since the fault."""
    state, brief = world.state(number), {"noticed", "cordoning", "returning"}
    told = [(t, n.topic) for t, n in world.notices if n.node == state.node and n.topic in topics]
    entries = told or [(e.time, e.phase) for e in state.timeline if e.phase not in brief]
    return [(word.value, (time - state.noticed_at) / MINUTE) for time, word in entries]


def test_a_repair_takes_as_long_as_its_tasks(world):
    assert world.state(0).noticed_at == START + DAY
    assert story(world, 0)[-3:] == [("resetting", 0), ("verifying", 2), ("done", 3)]


def test_a_hold_is_overdue_after_four_hours_and_ends_with_its_work(world):
    assert story(world, 1, "held", "overdue") == [("held", 0), ("overdue", 240)]
    assert story(world, 1)[1] == ("draining", 360)


def test_work_may_finish_for_a_day(world):
    assert story(world, 2)[:2] == [("waiting", 0), ("draining", 24 * 60)]


def test_a_drain_gives_its_place_up_for_as_long_again(world):
    assert story(world, 3)[1:4] == [("draining", 0), ("waiting", 30), ("draining", 60)]
    assert world.state(3).outcome == "repaired"


def test_a_slow_reset_becomes_a_reboot(world):
    assert {("resetting", 0), ("rebooting", 10)} <= {*story(world, 4)}


def test_a_slow_reboot_is_stuck_until_the_node_boots(world):
    assert story(world, 5)[-3:] == [("stuck", 30), ("verifying", 120), ("done", 121)]


def test_checks_that_do_not_pass_end_with_a_person(world):
    assert story(world, 6)[-2:] == [("verifying", 10), ("stuck", 40)]


def test_people_are_reminded_of_a_swap_after_a_week(world):
    assert story(world, 7, "replace", "overdue") == [("replace", 0), ("overdue", 7 * 24 * 60)]


def test_a_hold_lifts_as_soon_as_there_is_room(world):
    assert story(world, 8)[1] == ("draining", 60)


def test_the_hourly_limit_eases_after_an_hour(world):
    starts = sorted(dict(story(world, number))["draining"] for number in range(9, 14))
    assert starts == [0, 0, 0, 60, 60]


def test_the_time_in_which_work_may_finish_does_not_count_as_a_hold(world):
    assert story(world, 14, "overdue") == [("overdue", 28 * 60)]


def test_room_that_comes_just_after_a_plan_is_found_by_the_next():
    world, began = World(), START + timedelta(seconds=4094.03)  # just under a power of two
    world[0].work = {"job": (GPU, Cost.PENDING)}
    world.at(began, lambda: world[0].faults.update({GPU: REBOOT}))
    world.at(began + MINUTE / 60, lambda: world[0].work.update(job=(GPU, None)))
    world.run_until(START + DAY, world.new_controller())
    assert (world.state().started_at - began).total_seconds() == pytest.approx(2, abs=0.01)


def test_a_predictor_that_fails_holds_no_empty_node_up_and_is_asked_again():
    world = World(20, rules=Rules(Cap.parse("2")))
    world[0].faults[GPU], world[0].work, world[1].faults[GPU] = REBOOT, {"job": (GPU, None)}, RESET
    working = world.predictor

    def predictor():
        if world.clock.time < START + MINUTE / 2:
            raise NodewardError("the cluster cannot be read")
        return working()

    world.predictor = predictor
    world.run_until(START + HOUR, world.new_controller())
    assert [world.state(n).started_at - START for n in range(2)] == [MINUTE / 2, timedelta()]


def test_quiet_time_costs_no_passes(world):
    assert world.passes < 400
