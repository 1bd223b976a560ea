"""What the end-to-end tests cannot time: a change between two of nodeward's own calls."""

import pytest
from msgspec.structs import replace

from nodeward.errors import InputError
from nodeward.health import Action
from nodeward.protocol.health import NodeHealth, Result, TaskStatus
from nodeward.repair.flow import Phase
from nodeward.slurm.client import messages
from nodeward.slurm.client.control import Slurm
from nodeward.slurm.live import reports
from nodeward.slurm.live.agent_backend import SlurmAgentBackend
from nodeward.slurm.live.journal import Journal
from tests.slurm.fleet import Fleet, report

SICK = "g00001"


@pytest.fixture
def start(tmp_path):
    started = []

    def of(*size, **more):
        started.append(fleet := Fleet(*size, **more))
        return fleet, fleet.controller(tmp_path / f"{len(started)}.db")

    yield of
    for fleet in started:
        fleet.manager.close()


def state_of(controller):
    return controller.overview.records[SICK].repair


def order_in(fleet):
    return messages.dispatch_in(fleet.nodes[SICK].get("comment", "")).order


def by_hand(fleet):
    return lambda: fleet.nodes[SICK].update(state="IDLE+DRAIN", reason="bad DIMM")


def test_a_pass_makes_as_many_calls_for_any_number_of_nodes(start):
    def calls(size):
        fleet, controller = start(size, faulty=size // 10, jobs_each=1)
        for _ in range(2 + size // 30):  # each fault is drained, and noted on its jobs
            controller.run_pass()
        fleet.calls.clear()
        fleet.nodes[max(fleet.nodes)]["state"] += "+COMPLETING"
        controller.run_pass()
        return [command[0] for command in fleet.calls]

    assert calls(10) == calls(300) == ["scontrol", "squeue"]


def test_a_drain_that_came_since_the_census_is_not_overwritten(start):
    fleet, controller = start(2, faulty=1)
    fleet.before[SICK] = by_hand(fleet)
    controller.run_pass()
    assert fleet.nodes[SICK]["reason"] == "bad DIMM"
    assert (state_of(controller).phase, order_in(fleet)) == (Phase.NOTICED, None)


def test_a_drain_that_came_just_before_the_resume_is_not_lifted(start):
    fleet, controller = start(2, faulty=1, jobs_each=1)
    controller.run_pass()
    fleet.nodes[SICK]["extra"] = report()
    fleet.before["sinfo"] = by_hand(fleet)
    controller.run_pass()
    assert state_of(controller).phase is Phase.DONE
    assert (fleet.nodes[SICK]["state"], fleet.nodes[SICK]["reason"]) == ("IDLE+DRAIN", "bad DIMM")


def test_a_job_that_slipped_in_before_the_drain_stops_the_order(start):
    fleet, controller = start(2, faulty=1)
    fleet.before["State=DRAIN"] = lambda: fleet.jobs.update({7: SICK})
    controller.run_pass()
    controller.run_pass()
    assert (state_of(controller).phase, order_in(fleet)) == (Phase.WAITING, None)


def test_a_node_that_is_busy_with_a_hidden_job_is_not_rebooted(start):
    fleet, controller = start(2, faulty=1)
    fleet.nodes[SICK]["state"] = "MIXED"
    controller.run_pass()
    assert ("DRAIN" in fleet.nodes[SICK]["state"], order_in(fleet)) == (True, None)


def test_nothing_is_done_that_the_journal_could_not_store(start, monkeypatch):
    def full(*_):
        raise InputError("journal.db", "database or disk is full")

    fleet, controller = start(2, faulty=1)
    with monkeypatch.context() as patch:
        patch.setattr(Journal, "save", full)
        controller.run_pass()
    assert fleet.nodes[SICK]["state"] == "IDLE"
    controller.run_pass()
    assert order_in(fleet).task == Action.REBOOT_NODE


def test_an_agent_does_not_take_an_order_that_was_withdrawn_as_it_claimed_it(start):
    fleet, controller = start(2, faulty=1)
    controller.run_pass()
    order, backend = (
        order_in(fleet),
        SlurmAgentBackend(Slurm(fleet.run), SICK, list, 100, 2),
    )
    running = NodeHealth("boot", receipt=TaskStatus(order.id, Result.RUNNING))
    assert backend.refusal_reason(order) is None
    assert "not this repair's" in backend.refusal_reason(replace(order, repair="another"))
    assert backend.claim(order, running)
    fleet.before["update"] = lambda: fleet.nodes[SICK].update(comment="")
    assert not backend.claim(order, replace(running, notes=("again",)))


def test_an_agent_asks_for_no_jobs_while_its_node_is_in_service():
    fleet = Fleet(2, faulty=1, jobs_each=1)
    backend = SlurmAgentBackend(Slurm(fleet.run), SICK, list, 100, 2)
    backend.publish(reports.reported(fleet.nodes[SICK]["extra"]).health)
    assert backend.holders() is None
    assert "squeue" not in {command[0] for command in fleet.calls}


def test_a_node_may_opt_out(start):
    fleet, controller = start(2, faulty=1)
    fleet.nodes[SICK]["features"] = "ib,nodeward-ignore"
    controller.run_pass()
    assert (controller.overview.records, controller.overview.status.nodes) == ({}, 1)
