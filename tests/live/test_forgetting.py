"""What is neither a cure nor a person's word, and the time that does not count."""

from datetime import timedelta

import pytest

from nodeward.repair import Cost
from nodeward.repair.flow import Cordon, Phase, Verb
from tests.live.world import GPUS, REBOOT, REPLACE, RESET, World

GPU = GPUS[0]


def held(need=RESET):
    world = World()
    world[0].faults[GPU], world[0].work = need, {"a": (GPU, Cost.GANG)}
    assert world.run().held
    return world


def resetting(**settings):
    world = World(**settings)
    world[0].faults[GPU], world[0].work = RESET, {"bystander": (GPUS[1], None)}
    world.run_pass()
    world[0].take_order()
    world.run_pass()
    return world


def test_a_new_node_object_is_cordoned_again():
    world = held()
    world[0].cordon, world[0].marked, world[0].wiped = Cordon.NONE, False, True
    state = world.run()
    assert (world[0].cordon, state.id, state.held) == (Cordon.OURS, "n0-1", True)


def deleted_after_a_harmful_reboot():
    world = World()
    world[0].faults[GPU], world[0].boots_without_driver = REBOOT, True
    assert world.run().phase is Phase.VERIFYING
    world[0].gone, world[0].cordon, world[0].marked = True, Cordon.NONE, False
    assert not world.run().open
    return world


@pytest.mark.parametrize("days_ahead", [0, 2])
def test_a_deleted_node_is_still_unverified_when_it_registers_again(days_ahead):
    world = deleted_after_a_harmful_reboot()
    world.clock.error = timedelta(days=days_ahead)
    world.run()
    world[0].gone, world[0].wiped = False, True
    assert (world.run().open, world[0].cordon) == (True, Cordon.OURS)


def test_people_are_told_of_its_return_though_the_repair_goes_on_at_once():
    world = deleted_after_a_harmful_reboot()
    world[0].gone, world[0].wiped = False, True
    assert world.run().phase is Phase.VERIFYING
    assert "has registered again" in world.told[-1].text


def test_a_node_that_stays_away_for_days_is_a_new_one():
    world = deleted_after_a_harmful_reboot()
    assert world.run(days=2).gone_in is None


@pytest.mark.parametrize(("work", "pages"), [({}, 1), ({"a": (GPU, Cost.BUDGET)}, 0)])
def test_nobody_is_called_to_swap_a_card_of_a_node_that_has_come_back_with_work(work, pages):
    world = World()
    world[0].faults[GPU] = REPLACE
    assert world.run().phase is Phase.REPLACING
    world[0].gone, world[0].cordon, world[0].marked = True, Cordon.NONE, False
    world.run()
    world[0].gone, world[0].wiped, world[0].work, world.told = False, True, work, []
    world.run()
    assert [notice.topic for notice in world.told].count("replace") == pages


def test_a_later_repair_returns_no_node_under_a_reset_that_still_hangs():
    world = resetting(keep_repairs=1)
    world[0].gone, world[0].cordon, world[0].marked = True, Cordon.NONE, False
    for days in (0, 2):
        world.clock.time += timedelta(days=days)
        world.run_pass()
    world[0].gone, world[0].wiped = False, True
    world.run_pass()
    world.say(Verb.CANCEL)
    world.run_pass()
    assert (world.state().id, world[0].cordon) == ("n0-2", Cordon.OURS)
    assert (world.run().outcome, world[0].cordon) == ("cancelled", Cordon.NONE)


def test_a_reset_that_hangs_keeps_its_node_out_though_a_reboot_has_been_ordered_since():
    world = resetting()
    world.clock.time += timedelta(minutes=31)
    world.run_pass()
    assert world.state().phase is Phase.REBOOTING
    world.say(Verb.CANCEL)
    world.run_pass()
    assert world[0].cordon is Cordon.OURS
    assert (world.run().outcome, world[0].cordon) == ("cancelled", Cordon.NONE)


def test_an_uncordon_right_after_a_boot_is_undone_once():
    world = held(REPLACE)
    world[0].boot()
    world.run()
    world[0].cordon = Cordon.NONE
    assert (world.run().open, world[0].cordon) == (True, Cordon.OURS)
    world[0].cordon = Cordon.NONE
    assert (world.run().outcome, world[0].cordon) == ("cancelled", Cordon.NONE)


@pytest.mark.parametrize(("days", "days_ahead", "is_open"), [(0, 1, True), (1, 0, False)])
def test_only_time_that_has_really_passed_makes_it_a_persons_word(days, days_ahead, is_open):
    world = held(REPLACE)
    world[0].boot()
    world.run()
    world.run(days=days)
    world.clock.error, world[0].cordon = timedelta(days=days_ahead), Cordon.NONE
    assert world.run().open is is_open


def test_a_jump_of_the_clock_within_a_pass_starts_the_watch_anew():
    world = held()
    world.run(minutes=1)
    assert world.hearing.contact("n0").watched_for > 0
    world.clock.error = timedelta(days=1)
    assert world.hearing.contact("n0").watched_for == 0


def test_a_fault_that_its_agent_has_forgotten_is_still_repaired():
    world = held()
    world[0].lose_state()
    assert world.run().held
    world[0].work.clear()
    assert (world.run().outcome, world[0].tasks, world[0].faults) == ("repaired", ["reset_gpu"], {})


def test_a_reset_that_works_while_the_node_is_cut_off_is_not_followed_by_a_reboot():
    world = resetting()
    world[0].silent = True
    world.run(hours=1)
    assert world.run(hours=1).needs_person
    world[0].silent = False
    assert (world.run().outcome, world[0].tasks, world[0].evicted) == (
        "repaired",
        ["reset_gpu"],
        [],
    )


def test_a_check_is_run_though_the_controller_was_away_past_its_deadline():
    world = resetting()
    world[0].end_order()
    world.run_pass()
    assert world.state().phase is Phase.VERIFYING
    world.hearing.went_blind()
    assert (world.run(hours=3).outcome, world[0].tasks) == ("repaired", ["reset_gpu"])


def test_a_boot_before_the_check_began_does_not_fail_it():
    world = resetting()
    world[0].end_order()
    world.run_pass()
    world[0].boot()
    world[0].take_order()
    assert (world.run().outcome, world[0].tasks) == ("repaired", ["reset_gpu"])


def test_a_deadline_falls_on_time_once_a_wrong_clock_is_right():
    world = World()
    world.clock.error, world[0].faults[GPU] = timedelta(days=1), REBOOT
    world.run_pass()
    world[0].take_order()
    world.run_pass()
    world[0].silent, world.clock.error = True, timedelta()
    world.run_pass()
    world.run(0, hours=1)
    world.run_pass()
    assert (world.state().phase, world.told[-1].topic) == (Phase.STUCK, "stuck")


def test_a_notice_is_sent_once_by_whichever_controller_finds_it_unsent():
    world = World()
    world.webhook_is_up, world[0].faults[GPU] = False, REPLACE
    world.run()
    world.webhook_is_up = True
    world.run()
    assert [notice.topic for notice in world.told] == ["replace"]


def test_an_error_in_one_nodes_step_is_shown_and_holds_no_other_up():
    world = World(2)
    world[0].faults[GPU] = world[1].faults[GPU] = RESET
    world.malformed = {"n0"}
    world.run()
    assert (world.state(0), world.state(1).outcome) == (None, "repaired")
    assert world.status.errors["n0"].startswith("TypeError: can't compare")
    world.malformed = set()
    assert (world.run().outcome, world.status.errors) == ("repaired", {})


def test_a_fault_that_joins_a_repair_after_a_boot_is_not_cleared_by_forgetting():
    world = held()
    world[0].boot()
    world[0].faults[GPU] = RESET
    world.run()
    world[0].lose_state()
    assert (world.run().open, world[0].cordon) == (True, Cordon.OURS)
