"""Placement beside the real kube-scheduler: K8S_BIN=... python -m benchmarks.placement

Both place the same 5,000 pods on the same 1,000 empty nodes. The real scheduler also binds each
pod and follows its watches, and by default it scores only a sample of the nodes.
"""

import json
import os
import subprocess
import time
from pathlib import Path

import psutil

from benchmarks.clusters import HOST, ZONE
from benchmarks.harness import report
from nodeward.kubeapi import read_cluster
from nodeward.scheduler import cycle
from nodeward.scheduler.state import State
from tests.e2e.api import Api, control_plane
from tests.e2e.generator.objects import make

NODES, PODS = 1000, 5000


def populate(api, constrained):
    room = {"cpu": "32", "memory": "128Gi", "pods": "110"}
    for number in range(NODES):
        labels = {HOST: f"node-{number}", ZONE: f"zone-{number % 3}"}
        api.create(
            make(
                "Node",
                f"node-{number}",
                labels=labels,
                status={"capacity": room, "allocatable": room},
            )
        )
    for number in range(PODS):
        labels, requests = {"app": f"app-{number // 50}"}, {"cpu": "500m", "memory": "1Gi"}
        spec = {
            "containers": [{"name": "app", "image": "app:1", "resources": {"requests": requests}}]
        }
        if constrained:
            selector = {"labelSelector": {"matchLabels": labels}}
            apart = {
                "requiredDuringSchedulingIgnoredDuringExecution": [selector | {"topologyKey": HOST}]
            }
            spread = selector | {
                "topologyKey": ZONE,
                "maxSkew": 1,
                "whenUnsatisfiable": "DoNotSchedule",
            }
            spec |= {"affinity": {"podAntiAffinity": apart}, "topologySpreadConstraints": [spread]}
        api.create(make("Pod", f"pod-{number}", "default", labels, spec=spec))


def our_seconds(cluster):
    began = time.process_time()
    state = State(cluster)
    placed = sum(bool(cycle.assume(cycle.decide(pod, state))) for pod in state.waiting)
    if placed != PODS:
        raise SystemExit(f"only {placed} pods were placed")
    return (time.process_time() - began) / PODS


def real_seconds(folder):
    """From the first binding to the last."""
    connection = {"kubeconfig": str(folder / "scheduler.kubeconfig"), "qps": 5000, "burst": 5000}
    config = {"apiVersion": "kubescheduler.config.k8s.io/v1", "kind": "KubeSchedulerConfiguration"}
    config |= {"leaderElection": {"leaderElect": False}, "clientConnection": connection}
    (folder / "config.json").write_text(json.dumps(config))
    program = Path(os.environ.get("K8S_BIN", ""), "kube-scheduler")
    command = [program, "--config", folder / "config.json", "--secure-port=0", "-v=2"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as scheduler:
        try:
            process, clock = psutil.Process(scheduler.pid), []
            bindings = (line for line in scheduler.stderr if "Successfully bound pod" in line)
            for count in (1, PODS - 1):
                for _ in range(count):
                    next(bindings)
                clock.append(sum(process.cpu_times()[:2]))
        finally:
            scheduler.kill()
    return (clock[1] - clock[0]) / (PODS - 1)


if __name__ == "__main__":
    for name, constrained in [("plain pods", False), ("anti-affinity and spread", True)]:
        with control_plane(
            K8S_SCHEDULER="off", K8S_CONTROLLERS="serviceaccount-controller"
        ) as folder:
            populate(Api(folder), constrained)
            cluster = read_cluster(str(folder / "kubeconfig"), None)
            ours, real = min(our_seconds(cluster) for _ in range(3)), real_seconds(folder)
        detail = f"{ours * 1000:.3f} ms a pod; kube-scheduler {real * 1000:.2f} ms"
        report(
            f"{name}, pods a CPU second / kube-scheduler's", real / ours, at_least=20, detail=detail
        )
