"""The chart's own pods on real nodes. Only the GPUs, their driver and its tools are stand-ins."""

import json

import pytest

from tests.e2e.api import url
from tests.e2e.node.cluster import BUSYBOX, started, workload
from tests.e2e.node.machines import wait
from tests.lines import xid
from tests.objects import GPU, HOST

HOLDS_ITS_GPU = {
    "command": ["sh", "-c", "exec sleep inf 3<$(ls /dev/nvidia?)"],
    "resources": {"limits": {GPU: 1}},
}


@pytest.fixture(scope="module")
def installed():
    with started() as cluster:
        yield cluster


@pytest.fixture
def cluster(installed):
    wait(lambda: installed.gpus_offered == 2, "the device plugin offers both GPUs")
    yield installed
    print(logs := installed.logs())
    assert "Traceback" not in logs


def run_on_both_gpus(cluster):
    """Returns the uids of the pods `first` and `second`."""
    for name in ("first", "second"):
        cluster.apply(workload("Deployment", name, HOLDS_ITS_GPU))
    return [wait(lambda n=n: cluster.running(n), f"{n} runs")[0] for n in ("first", "second")]


def test_the_pods_are_ready_and_the_doctor_finds_nothing_in_the_way(cluster):
    pods = cluster.api.items(url("Pod", "nodeward"))
    assert sorted(pod["spec"]["nodeName"] for pod in pods) == ["control", "gpu"]
    assert [pod["status"]["containerStatuses"][0]["restartCount"] for pod in pods] == [0, 0]
    wait(lambda: cluster.nodeward("doctor").returncode == 0, "the doctor is content", 300)
    print(cluster.nodeward("doctor").stdout)
    checks = json.loads(cluster.nodeward("doctor", "-o", "json").stdout)["checks"]
    assert [check for check in checks if check["status"] != "ok"] == []
    assert {"driver", "reset", "reboot", "test", "kubelet", "clocks"} < {c["topic"] for c in checks}
    assert "Succeeded" in cluster.tool("helm", "test", "nodeward", "-n", "nodeward", "--timeout=9m")


def test_a_line_that_a_user_writes_does_nothing_and_a_withdrawn_gpu_comes_back(cluster):
    (plugin,) = cluster.running("device-plugin")
    with cluster.next_repair() as repair:
        cluster.gpu.run("cat >/dev/kmsg", f"<3>{xid(79, bus='10')}\n".encode())
        assert "79" in cluster.gpu.run("dmesg | grep Xid")
        cluster.gpu.kernel_says(xid(94, "Contained: SM (0x1). RST: No, D-RST: No", "11"))
        cluster.gpu.run("touch /gpus/1/xid")
    assert (repair["cause"], "cordonedAt" in repair) == ("withdrawn", False)
    gpus = cluster.status_of("nodehealths")["gpus"]
    assert [(gpu.get("action"), gpu.get("events")) for gpu in gpus] == [
        (None, None),
        ("restart_job", 1),
    ]
    assert (cluster.gpus_offered, cluster.running("device-plugin") != [plugin]) == (2, True)


def test_one_gpu_is_drained_reset_and_tested_while_a_pod_runs_on_the_other(cluster):
    uids, boot = run_on_both_gpus(cluster), cluster.gpu.boot_id
    (plugin,) = cluster.running("device-plugin")
    with cluster.next_repair() as repair:
        cluster.gpu.run("echo 1 >/gpus/0/recovery; touch /gpus/0/xid")
        cluster.gpu.kernel_says(xid(119, "Timeout waiting for RPC from GSP", "10"))
    assert (repair["outcome"], repair["attempts"]) == ("repaired", {"reset_gpu": 1})
    assert cluster.gpu.run("cat /gpus/nvidia-smi.log") == "--gpu-reset --id=0000:10:00.0"
    assert cluster.gpu.run("cat /gpus/dcgmi.log") == "diag -r 2 -j -i 1"
    assert len(repair["evicted"]) == len({*uids} & {*run_on_both_gpus(cluster)}) == 1
    assert (cluster.gpu.boot_id, cluster.running("device-plugin") != [plugin]) == (boot, True)


def test_a_real_oom_kill_is_read_and_explained(cluster, tmp_path):
    hog = {"command": ["tail", "/dev/zero"], "resources": {"limits": {"memory": "32Mi"}}}
    cluster.apply(workload("Job", "hog", hog, restartPolicy="Never", nodeSelector={HOST: "gpu"}))
    wait(lambda: [p["status"]["phase"] for p in cluster.pods("hog")] == ["Failed"], "it is killed")
    (log := tmp_path / "gpu.log").write_text(cluster.gpu.run("journalctl -k -o short-iso"))
    (kill,) = json.loads(cluster.run_alone("scan", log, "-o", "json").stdout)["oom_kills"]
    assert kill["process"] == "tail"
    why = json.loads(cluster.nodeward("why", "Job/default/hog", log, "-o", "json").stdout)
    print(cluster.nodeward("why", "Job/default/hog", log).stdout)
    assert (why["cause"], why["certainty"], why["node"]) == ("memory_limit", "certain", "gpu")


def test_a_gpu_off_the_bus_gets_its_node_drained_rebooted_tested_and_returned(cluster):
    uids, boot = run_on_both_gpus(cluster), cluster.gpu.boot_id
    with cluster.next_repair() as repair:
        cluster.gpu.run("echo 1 >/gpus/1/lost")
        cluster.gpu.kernel_says(xid(79, "GPU has fallen off the bus.", "11"))
    print(cluster.nodeward("repairs", "show", "gpu").stdout)
    assert (repair["outcome"], repair["attempts"]) == ("repaired", {"reboot_node": 1})
    assert repair["tests"] == [{"name": "dcgmi diag -r 3", "result": "passed"}]
    assert (len(repair["evicted"]), cluster.gpu.boot_id not in ("", boot)) == (2, True)
    assert {*uids}.isdisjoint(run_on_both_gpus(cluster))


def test_the_sites_job_runs_on_the_cordoned_node_and_its_status_decides(cluster, tmp_path):
    cluster.tool("kubectl", "delete", "deployments", "--all", "--namespace=default")
    test = {
        "image": BUSYBOX,
        "command": ["sh", "-c", "ls /dev/nvidia0 /dev/nvidia1 && ! test -e /gpus/weak"],
        "resources": {"limits": {GPU: "all"}},
        "volumeMounts": [{"name": "gpus", "mountPath": "/gpus"}],
    }
    volumes = [{"name": "gpus", "hostPath": {"path": "/run/nvidia/driver/gpus"}}]
    (file := tmp_path / "job.json").write_text(
        json.dumps(workload("Job", "test", test, volumes=volumes))
    )
    cluster.install(f"--set-file=controller.testJob={file}")
    fleet = "/apis/nodeward.io/v1/repairfleets/fleet"
    wait(
        lambda: cluster.api.call("GET", fleet)["status"].get("hasTestJob"), "a new controller leads"
    )
    with cluster.next_repair() as repair:
        cluster.nodeward("repairs", "start", "gpu", "--test", "--name=new")
    assert [(t["name"][:25], t["result"]) for t in repair["tests"]] == [
        ("Job default/nodeward-test", "passed")
    ]
    with cluster.next_repair("stuck") as repair:
        cluster.gpu.run("touch /gpus/weak")
        cluster.nodeward("repairs", "start", "gpu", "--test", "--name=weak")
    assert (repair["tests"][0]["result"], cluster.node["spec"]["unschedulable"]) == ("failed", True)
