"""A fault goes all the way round."""

import csv
import io
import json
import subprocess
import sys

from tests.e2e.api import url
from tests.e2e.repair.rig import PLUGIN, wait
from tests.lines import at, xid
from tests.objects import pod, workload


def test_a_fault_goes_round_and_the_pods_land_where_the_plan_had_room(fleet, tmp_path):
    (sick,) = fleet.add(1)
    fleet.run(workload("Deployment", "serve", 2, gpus=2))
    small, large = fleet.add(1, gpus=1) + fleet.add(1)
    (log := tmp_path / "kern.log").write_text(at(0, xid(79, bus="10"), sick.name) + "\n")
    (planned,) = json.loads(fleet.nodeward("plan", log, "-o", "json").stdout)["repairs"]
    controller, evicted = fleet.controller(), sick.work
    sick.machine.hooks["reboot"] = lambda gpus: sick.work and f"rebooted under {sick.work}"

    sick.machine.fault("off_bus")

    repair = sick.until("done")
    phases = "noticed cordoning waiting draining rebooting verifying returning done"
    assert [entry["phase"] for entry in repair["timeline"]] == phases.split()
    assert (repair["outcome"], sick.machine.did("reset", "reboot", "check")) == (
        "repaired",
        ["reboot", "check"],
    )
    promised = {move["pod"]: move["to"] for move in repair["moves"]}
    assert promised == {move["pod"]: move["to"] for move in planned["impact"]["moved"]}
    assert promised == dict.fromkeys(evicted, large.name)
    assert (len(large.work), small.work, sick.work) == (2, [], [])
    node = sick.object
    assert not node["spec"]
    assert "nodeward.io/repair" not in node["metadata"].get("annotations", {})
    assert [
        c["status"] for c in node["status"]["conditions"] if c["type"] == "GPURepairNeeded"
    ] == ["False"]
    described = fleet.bed.tool("kubectl", "describe", "node", sick.name)
    assert "RebootNode" in described
    assert "RepairDraining" in described

    assert "passed its checks" in fleet.nodeward("repairs", "show", sick.name).stdout
    export = fleet.nodeward("repairs", "export").stdout
    (row,) = csv.DictReader(io.StringIO(export))
    assert row["fault"] < row["start"] < row["drained"] < row["end"]
    (outages := tmp_path / "outages.csv").write_text(export)
    study = [sys.executable, "-m", "nodeward", "report", "--outages", outages, "--fleet-size", "3"]
    report = json.loads(subprocess.run([*study, "-o", "json"], capture_output=True).stdout)
    assert report["availability"]["outages"] == 1

    assert controller.get("/healthz") == sick.agent.get("/healthz") == (200, "ok\n")
    assert 'nodeward_repairs_kept{outcome="repaired"} 1.0' in controller.get("/metrics")[1]
    assert "nodeward_gpu_remapped_rows{" in sick.agent.get("/metrics")[1]
    assert controller.stop() == sick.agent.stop() == 0
    assert all("time" in json.loads(line) for line in controller.log.read_text().splitlines())


def test_only_the_holder_of_a_gpu_that_resets_alone_is_evicted(fleet):
    (node,) = fleet.add(1, knows_holders=True)
    fleet.run(pod("first-1", gpus=1, owner=None))
    fleet.run(pod("second-1", gpus=1, owner=None), pod("web-1", owner=None))
    fleet.controller()
    labels = []
    node.machine.hooks["reset"] = lambda gpus: labels.append(
        node.object["metadata"]["labels"][PLUGIN]
    )

    node.machine.fault("hang", gpu=1)

    assert node.until("done")["outcome"] == "repaired"
    assert node.work == ["ml/first-1", "ml/web-1"]
    assert node.machine.done == [
        (step, [1]) for step in ("stop", "reset", "restore", "plugin", "check")
    ]
    assert [*labels, node.object["metadata"]["labels"][PLUGIN]] == ["paused-for-nodeward", "true"]


def test_a_worn_card_keeps_its_node_out_until_the_uuid_changes(fleet):
    (node,) = fleet.add(1)
    fleet.controller()
    node.machine.fault("worn", gpu=2)
    assert node.machine.get(2, "uuid") in node.until("replacing")["reason"]

    node.reboot()
    wait(
        lambda: node.health["bootId"] == node.machine.boot_id and "unchecked" not in node.health,
        "the boot",
    )
    listed = fleet.nodeward("repairs")
    assert (listed.returncode, node.repair["phase"], node.cordoned) == (1, "replacing", True)

    node.machine.swap(2)
    node.reboot()
    assert (node.until("done")["outcome"], node.cordoned) == ("repaired", False)


def test_a_node_is_not_returned_until_its_kubelet_offers_every_gpu(fleet):
    (node,) = fleet.add(1)
    fleet.controller()
    status = f"{url('Node', name=node.name)}/status"
    fleet.api.call("PATCH", status, {"status": {"allocatable": {"nvidia.com/gpu": "3"}}})
    node.machine.fault("hang")
    node.until("verifying", "offers 3 of 4 GPUs")
    fleet.api.call("PATCH", status, {"status": {"allocatable": {"nvidia.com/gpu": "4"}}})
    assert node.until("done")["outcome"] == "repaired"
