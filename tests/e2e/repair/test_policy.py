"""Switches, caps, the brake, and what people can say."""

import json
import signal
import time

from tests.e2e.repair.rig import wait
from tests.live.receiver import receiver
from tests.objects import pod, workload


def test_each_step_is_switched_on_in_turn_with_the_charts_own_permissions(fleet):
    (sick,) = fleet.add(1)
    fleet.run(workload("Deployment", "serve", 1, gpus=1))
    fleet.add(1, start=False)
    sick.machine.fault("off_bus")
    try:
        for enable, phase, says, state in [
            ([], "noticed", "only observes", (False, 1)),
            (["cordon"], "waiting", "does not list drain", (True, 1)),
            (["cordon", "drain"], "waiting", "does not list repair", (True, 0)),
        ]:
            fleet.bed.install(enable)
            controller = fleet.controller()
            sick.until(phase, says)
            wait(lambda: sick.repair.get("moves"), "a forecast")
            assert (sick.cordoned, len(sick.work), sick.machine.done) == (*state, [])
            controller.stop()
    finally:
        fleet.bed.install(["cordon", "drain", "repair"])


def test_a_held_node_goes_ahead_when_room_appears_or_a_person_approves(fleet):
    crowded, lonely = fleet.add(2)
    fleet.run(pod("notebook-1", on=lonely.name, gpus=4, owner=None))
    fleet.run(workload("Deployment", "serve", 2, gpus=2))
    with receiver() as (address, heard):
        fleet.controller(f"--webhook={address}")
        crowded.machine.fault("remap")
        lonely.machine.fault("remap")
        crowded.until("waiting", "lets ml/serve")
        crowded.machine.fault("off_bus")
        crowded.until("waiting", "Pending: 0/3 nodes are available")
        (notice,) = wait(lambda: heard, "the webhook")
    assert (notice["topic"], notice["node"], crowded.cordoned) == ("held", crowded.name, True)
    assert "or `nodeward repairs approve" in fleet.nodeward("repairs").stdout

    (spare,) = fleet.add(1, start=False)
    assert crowded.until("done")["outcome"] == "repaired"
    assert len(spare.work) == 2
    fleet.nodeward("repairs", "approve", lonely.name)
    assert (lonely.until("done")["outcome"], lonely.work) == ("repaired", [])


def test_repairs_make_progress_on_a_full_cluster_with_a_queue(fleet):
    nodes = fleet.add(4)
    fleet.run(*(pod(f"job-{n}", gpus=4, owner=None) for n in range(16)))
    fleet.controller("--max-waiting=1", "--max-unavailable=1")
    for node in nodes[:3]:
        node.machine.fault("remap")
    wait(
        lambda: sum("stays in service" in n.repair.get("reason", "") for n in nodes) == 2, "the cap"
    )

    finished = set()
    while sick := [node for node in nodes if node.machine.sick]:
        (waiting,) = wait(lambda: [n for n in sick if n.repair["phase"] == "waiting"], "a turn")
        assert sum(node.cordoned for node in nodes) == 1
        for name in (name for node in nodes for name in node.work):  # each job ends by itself
            finished.add(name)
            fleet.finish(name)
        waiting.until("done")
    wait(
        lambda: not any(node.cordoned for node in nodes) and all(node.work for node in nodes),
        "all work",
    )
    assert len(fleet.pods()) == 16, "no job was evicted"


def test_the_brake_starts_nothing_but_returns_nodes_and_counts_managed_ones_only(fleet):
    first, opted_out, *others = fleet.add(6)
    fleet.bed.tool("kubectl", "label", "node", opted_out.name, "nodeward.io/managed=false")
    with receiver() as (address, heard):
        fleet.controller(f"--webhook={address}", "--max-unavailable=5")
        first.machine.hooks["check"] = lambda gpus: not wait(lambda: heard, "the brake")
        first.machine.fault("hang")
        first.until("verifying")
        fleet.nodeward("repairs", "pause")
        for node in (opted_out, *others):
            node.machine.fault("hang")
        assert (first.until("done")["outcome"], heard[0]["topic"]) == ("repaired", "brake")
        others[0].until("noticed", "paused")
        fleet.nodeward("repairs", "resume")
        others[0].until("noticed", "The brake is on")
        listed = json.loads(fleet.nodeward("repairs", "-o", "json").stdout)
        assert (listed["fleet"]["nodes"], listed["fleet"]["faulty"]) == (5, 4)
        assert not any(node.cordoned for node in fleet.nodes)

        fleet.nodeward("repairs", "approve", others[0].name)  # then only three are faulty
        assert [node.until("done")["outcome"] for node in others] == ["repaired"] * 4
    assert (opted_out.repair, opted_out.machine.done) == ({}, [])


def test_a_silent_agent_means_unknown(fleet):
    node, sound = fleet.add(2, "--heartbeat=1s")
    fleet.run(pod("job-1", on=node.name, owner=None))
    controller = fleet.controller("--agent-silence=3s")
    node.machine.fault("off_bus")
    node.until("waiting", "would lose")
    node.agent.kill()
    node.until("waiting", "silent")
    fleet.finish("ml/job-1")
    time.sleep(1.5)
    assert (node.repair["phase"], node.cordoned) == ("waiting", True)
    assert 'nodeward_nodes{state="silent"} 1.0' in controller.get("/metrics")[1]
    sound.agent.child.send_signal(signal.SIGSTOP)
    wait(lambda: sound.object["status"]["conditions"][0]["status"] == "Unknown", "unknown")
    sound.agent.child.send_signal(signal.SIGCONT)
    wait(lambda: sound.object["status"]["conditions"][0]["status"] == "False", "known again")
    node.start()
    assert node.until("done")["outcome"] == "repaired"
