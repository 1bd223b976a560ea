"""Maintenance on the simulated fleet."""

from datetime import timedelta

import pytest
from msgspec.structs import replace

from nodeward.protocol.maintenance import Maintenance, Request
from nodeward.repair import Cap, Cost, Rules
from nodeward.repair.flow import Cordon, Phase, Verb
from nodeward.repair.rules import Strategy
from tests.lines import START
from tests.live.world import GPUS, REBOOT, RESET, World


def fleet(nodes=6, at_once="2", **settings):
    world = World(
        nodes, rules=Rules(Cap.parse("3"), max_maintenance=Cap.parse(at_once)), **settings
    )
    for node in world.nodes.values():
        node.labels, node.site_tasks = {"pool": "a"}, ("driver",)
    return world


def ask(world, *tasks, **spec):
    spec = {"selector": "" if "nodes" in spec else "pool=a"} | spec
    world.maintenance["m"] = Request("m", "m.1", Maintenance(tasks or ("reboot",), **spec))


def status(world):
    world.run_pass()
    return world.maintenance["m"].status


def out(world):
    return [node.name for node in world.nodes.values() if node.cordon is Cordon.OURS]


def test_every_node_gets_its_tasks_once_and_only_its_budget_is_out_at_a_time():
    world, most = fleet(), 0
    ask(world, "driver", "reboot")
    for _ in range(20):
        world.run(1)
        most = max(most, len(out(world)))
    assert [node.tasks for node in world.nodes.values()] == [["site_task", "reboot_node"]] * 6
    assert (most, out(world), world[0].done[0].name) == (2, [], "driver")
    assert (status(world).stage, status(world).done) == ("done", 6)


def test_a_fault_goes_first_and_its_node_takes_the_maintenance_before_it_returns():
    world = fleet(at_once="3")
    world[5].faults[GPUS[0]] = RESET
    ask(world)
    world.run(1)
    assert world[5].tasks == ["reset_gpu"]
    world.run(20)
    assert (world[5].tasks, world.state(5).id) == (["reset_gpu", "reboot_node"], "n5-1")
    assert status(world).done == 6


def test_a_fault_that_comes_while_a_node_waits_its_turn_is_repaired_at_once():
    world = fleet(at_once="1")
    world[4].work = {"job": (GPUS[1], Cost.LOSS)}
    ask(world, "driver")
    world.run(1)
    world[4].faults[GPUS[0]] = RESET
    world.run(20)
    assert (world[4].tasks, world[4].cordon, status(world).done) == (["reset_gpu"], "none", 5)


def test_it_halts_at_the_first_failure_and_goes_on_after_a_persons_word():
    world = fleet(at_once="1")
    ask(world, "driver")
    world.run(9, works=False)
    assert (out(world), status(world).stage, status(world).failed) == (["n0"], "halted", ("n0",))
    world[0].boot()
    assert world.run().phase is Phase.STUCK, "a boot does not do the task"
    world.say(Verb.RELEASE)
    world.run(20)
    assert (status(world).stage, status(world).done, status(world).skipped) == ("done", 5, 1)


def test_a_held_node_stays_in_service_and_holds_no_other_up():
    world = fleet(at_once="1")
    world[0].work = {"web": (None, Cost.PENDING)}
    ask(world)
    world.run(20)
    assert (out(world), status(world).done, status(world).held) == ([], 5, 1)
    assert "flagged for a person at" in world.state().outlook
    assert world.run(hours=5).needs_person


def test_a_cancel_sees_through_what_has_begun_and_begins_no_more():
    world = fleet()
    ask(world)
    world.run(1)
    request = world.maintenance["m"]
    world.maintenance["m"] = replace(request, spec=replace(request.spec, cancelled=True))
    world.run()
    assert [len(node.tasks) for node in world.nodes.values()] == [1, 1, 0, 0, 0, 0]
    assert (out(world), status(world).stage, status(world).done) == ([], "cancelled", 2)
    assert not any(record.repair.open for record in world.records.values())


def test_drains_begin_only_within_its_window():
    world = fleet(at_once="1")
    opens = START + timedelta(hours=1)
    ask(world, not_before=opens, not_after=opens + timedelta(minutes=15))
    world.run_until(START + timedelta(hours=3), world.new_controller())
    begun = [s.started_at - opens for r in world.records.values() for s in r.all if s.started_at]
    assert sorted(begun) == [timedelta(), timedelta(minutes=11)]
    assert (status(world).stage, out(world)) == ("expired", [])


def test_a_node_held_for_service_is_checked_when_it_is_released():
    world = fleet()
    ask(world, "hold", nodes=("n0", "typo"))
    assert world.run(days=1).phase is Phase.SERVICING
    assert "No managed node is called typo" in status(world).message
    world.say(Verb.RELEASE)
    assert (world.run().outcome, world[0].done[-1].task) == ("repaired", "verify")


def test_a_node_whose_agent_lacks_the_task_is_not_drained():
    world = fleet()
    world[0].site_tasks, world[0].work = (), {"web": (None, None)}
    ask(world, "driver", nodes=("n0",))
    assert (world.run().needs_person, world[0].evicted, out(world)) == (True, [], [])


def test_a_request_that_makes_no_sense_says_so_and_does_nothing():
    world = fleet()
    ask(world, "rm -rf")
    world.run()
    assert (status(world).stage, world.records) == ("invalid", {})


def test_a_node_is_emptied_ahead_of_its_clouds_maintenance_and_returns_after():
    world = fleet(maintenance_label="due")
    world[0].labels["due"] = str(int((START + timedelta(hours=5)).timestamp()))
    world[0].work = {"web": (None, None)}
    assert world.run(hours=2) is None
    assert (world.run(hours=1).phase, world[0].evicted) == (Phase.SERVICING, ["web"])
    world[0].boot()
    del world[0].labels["due"]
    assert (world.run().outcome, world[0].tasks) == ("repaired", [])


def test_maintenance_does_not_use_up_the_hourly_repairs():
    world = fleet(max_per_hour=Cap.parse("1"))
    ask(world)
    world.run(20)
    world[0].faults[GPUS[0]] = REBOOT
    world.run()
    assert (world.state().cause, world.state().outcome) == ("fault", "repaired")


def test_a_fault_between_two_tasks_halts_it():
    world = fleet(at_once="1")
    ask(world, "driver", "reboot")
    for _ in range(20):
        world.run(1)
        if world[0].tasks[-1:] == ["site_task"]:
            world[0].faults[GPUS[0]] = RESET
    assert (status(world).stage, status(world).failed) == ("halted", ("n0",))
    assert [node.tasks for node in world.nodes.values() if node.tasks] == [["site_task"]]


def test_a_fault_that_keeps_coming_back_is_not_taken_for_new_while_maintenance_waits():
    alone, waiting = fleet(), fleet()
    waiting[0].site_tasks = ()
    ask(waiting, "driver", nodes=("n0",))
    for world in (alone, waiting):
        for _ in range(5):
            world[0].faults[GPUS[0]] = RESET
            world.run(minutes=1)
    assert (waiting[0].tasks, waiting.state().phase) == (alone[0].tasks, Phase.STUCK)


def test_a_clouds_maintenance_goes_before_a_request_that_waits():
    world = fleet(maintenance_label="due")
    world[0].site_tasks, world[0].work = (), {"web": (None, None)}
    ask(world, "driver", nodes=("n0",))
    world.run()
    world[0].labels["due"] = str(int((START + timedelta(hours=1)).timestamp()))
    assert (world.run().phase, world[0].evicted) == (Phase.SERVICING, ["web"])
    world[0].site_tasks = ("driver",)
    del world[0].labels["due"]
    world.run(20)
    assert (world[0].tasks, status(world).done) == (["site_task"], 1)


def test_under_cheapest_a_fault_with_a_price_goes_first_too():
    world = World(6, rules=Rules(Cap.parse("1"), strategy=Strategy.CHEAPEST))
    world[5].faults[GPUS[0]], world[5].work = RESET, {"web": (GPUS[0], Cost.PENDING)}
    ask(world, nodes=tuple(world.nodes)[:5])
    world.run(1)
    assert [node.tasks for node in world.nodes.values()] == [[]] * 5 + [["reset_gpu"]]


def test_a_clouds_maintenance_does_not_queue_behind_emptier_nodes():
    world = World(6, rules=Rules(Cap.parse("1")), maintenance_label="due")
    world[5].work = {"web": (None, None)}
    world[5].labels["due"] = str(int((START + timedelta(hours=1)).timestamp()))
    ask(world, nodes=tuple(world.nodes)[:5])
    world.run(2)
    assert world.state(5).phase is Phase.SERVICING


def test_a_notice_that_was_stored_keeps_its_phase():
    world = fleet()
    world.webhook_is_up = False
    ask(world, "hold", nodes=("n0",))
    world.run()
    world.webhook_is_up = True
    world.run()
    assert [notice.phase for notice in world.told] == ["servicing"]


def away_and_back(world):
    world[0].gone, world[0].cordon, world[0].marked = True, Cordon.NONE, False
    world[0].work = {}
    world.run()
    world[0].gone, world[0].wiped = False, True


@pytest.mark.parametrize("other_is_done", [False, True])
def test_a_node_that_was_deleted_before_any_task_waits_for_its_turn_again(other_is_done):
    world = fleet(2, at_once="1")
    for node in world.nodes.values():
        node.work, node.unkillable = {"a": (GPUS[0], None)}, {"a"}
    ask(world)
    assert (world.run().phase, out(world)) == (Phase.DRAINING, ["n0"])
    if other_is_done:
        world[1].work = {}
    away_and_back(world)
    assert world.maintenance["m"].status.stage == "running"
    if not other_is_done:
        assert (world.run().phase, out(world)) == (Phase.NOTICED, ["n1"])
        world[1].work = {}
    world.run(20)
    assert ([node.tasks for node in world.nodes.values()], out(world)) == (
        [["reboot_node"]] * 2,
        [],
    )


def test_a_node_that_has_failed_its_task_stays_out_through_a_deletion():
    world = fleet(2, at_once="1")
    ask(world, "driver")
    assert world.run(works=False).phase is Phase.STUCK
    world.paused = True
    world.say(Verb.APPROVE)
    assert world.run().phase is Phase.WAITING
    away_and_back(world)
    assert (world.run().phase, out(world)) == (Phase.WAITING, ["n0"])


def test_a_request_ends_without_a_node_that_stays_deleted():
    world = fleet(2)
    ask(world)
    world.run_pass()
    world[0].gone, world[0].order = True, None
    world.run()
    world.run(days=2)
    assert (status(world).stage, status(world).done) == ("done", 1)
