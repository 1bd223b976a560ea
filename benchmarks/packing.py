"""Packs Alibaba's real GPU cluster as one batch: python -m benchmarks.packing ../shared/datasets/openb

The data is from Weng et al., "Beware of Fragmentation", USENIX ATC 2023 (Apache-2.0). Pods are
placed in the order of the list, and one that wants part of a GPU gets a whole one.
"""

import csv
import json
import sys
import time
from pathlib import Path

from benchmarks.clusters import GPU
from nodeward.kube.cluster import Cluster
from nodeward.kube.decoding import decode_file
from nodeward.scheduler import cycle
from nodeward.scheduler.allocation import allocation
from nodeward.scheduler.profile import DEFAULT_SCHEDULER, Profile, Strategy, Weighted
from nodeward.scheduler.state import State

WITH_GPUS = (Weighted("cpu", 1), Weighted("memory", 1), Weighted(GPU, 5))
STRATEGIES = {
    "LeastAllocated (the default)": Strategy(),
    "MostAllocated": Strategy("MostAllocated"),
    "MostAllocated, GPUs weighted 5": Strategy("MostAllocated", WITH_GPUS),
}


def _objects(folder):
    def size(row, gpus):
        return {"cpu": f"{row['cpu_milli']}m", "memory": f"{row['memory_mib']}Mi", GPU: row[gpus]}

    for row in csv.DictReader((folder / "openb_node_list_all_node.csv").read_text().splitlines()):
        yield {
            "kind": "Node",
            "metadata": {"name": row["sn"]},
            "status": {"allocatable": size(row, "gpu") | {"pods": 110}},
        }
    for row in csv.DictReader((folder / "openb_pod_list_default.csv").read_text().splitlines()):
        containers = [{"name": "main", "resources": {"limits": size(row, "num_gpu")}}]
        yield {"kind": "Pod", "metadata": {"name": row["name"]}, "spec": {"containers": containers}}


def main(folder):
    cluster = Cluster(
        found.item for found in decode_file("openb", json.dumps(list(_objects(folder))).encode())
    )
    for name, strategy in STRATEGIES.items():
        began, state = (
            time.process_time(),
            State(cluster, {DEFAULT_SCHEDULER: Profile(strategy=strategy)}),
        )
        placed = sum(bool(cycle.assume(cycle.decide(pod, state))) for pod in state.waiting)
        seconds, stranded = (
            time.process_time() - began,
            sum(n.stranded.get(GPU, 0) for n in allocation(state).nodes),
        )
        print(
            f"{name}: {placed:,} of {len(state.waiting):,} pods; of {state.allocatable[GPU].sum():,.0f} GPUs, "
            f"{state.requested[GPU].sum():,.0f} placed, {state.free(GPU).sum():,.0f} left free, "
            f"{stranded} of them stranded; {seconds:.1f} s"
        )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
