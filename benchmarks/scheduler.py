"""A cluster at Kubernetes' limit, beside `json.load`: python -m benchmarks.scheduler FOLDER"""

import json
import sys
from pathlib import Path

from benchmarks.clusters import GPU, write_cluster
from benchmarks.harness import NODEWARD, made, peak_megabytes, prepare, race, report


def write_pod(path, gpus):
    containers = [
        {"name": "main", "resources": {"limits": {"cpu": "4", "memory": "16Gi", GPU: gpus}}}
    ]
    path.write_text(
        json.dumps({"kind": "Pod", "metadata": {"name": "new"}, "spec": {"containers": containers}})
    )


def main(folder):
    dump = made(folder / "cluster.json", write_cluster, 5000)
    load = [sys.executable, "-c", "import json, sys; json.load(open(sys.argv[1]))", dump]
    fits, pending = (
        [
            NODEWARD,
            "fit",
            "-f",
            made(folder / f"pod-{gpus}.json", write_pod, gpus),
            "--cluster",
            dump,
            "-o",
            "json",
        ]
        for gpus in (1, 4)
    )
    peer, *ours, audit = race(
        load, fits, pending, [NODEWARD, "audit", "--cluster", dump, "-o", "json"], rounds=2
    )
    print(
        f"5,000 nodes and 150,000 pods in {dump.stat().st_size / 1e6:.0f} MB; json.load takes {peer.wall:.1f} s"
    )
    for what, timing in zip(["a pod that fits", "a Pending pod, with fixes"], ours, strict=True):
        report(
            f"fit of {what}, time / json.load's",
            timing.wall / peer.wall,
            at_most=0.5,
            detail=f"{timing.wall:.1f} s",
        )
    report(
        "audit, time / json.load's",
        audit.wall / peer.wall,
        at_most=1.5,
        detail=f"{audit.wall:.1f} s",
    )
    used, peers = peak_megabytes(pending), peak_megabytes(load)
    report("fit, peak memory / json.load's", used / peers, at_most=1, detail=f"{used:.0f} MB")
    (each,) = race(
        [NODEWARD, "whatif", "--each", "node", "--cluster", dump, "-o", "json"], rounds=1
    )
    report(
        "whatif --each node, time / json.load's",
        each.wall / peer.wall,
        at_most=5,
        detail=f"{each.wall:.1f} s",
    )


if __name__ == "__main__":
    main(prepare(Path(sys.argv[1])))
