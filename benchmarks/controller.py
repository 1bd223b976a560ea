"""One controller pass at Kubernetes' limit, beside `json.load`: python -m benchmarks.controller FOLDER

The watches are filled from a synthetic dump, and writes are answered in memory.
"""

import gc
import multiprocessing
import sys
import time
from datetime import UTC, datetime
from pathlib import Path

import msgspec
import psutil

from benchmarks.clusters import write_cluster
from benchmarks.harness import made, prepare, race, report
from nodeward.health import Action, Urgency
from nodeward.live.controller.loop import Controller
from nodeward.live.kubernetes.cluster_backend import KubernetesBackend
from nodeward.protocol.health import ComponentHealth, health_of
from nodeward.repair.flow import Settings, Switch
from nodeward.scheduler.profile import DEFAULT_PROFILES

FAULTY = 20


class Dump(msgspec.Struct):
    items: list[msgspec.Raw]


class Server:
    """Just enough of one."""

    server = "memory"

    def __init__(self, dump):
        self.lists, self.objects, self.version = {}, {}, 10**12
        for raw in msgspec.json.decode(dump.read_bytes(), type=Dump).items:
            item = msgspec.json.decode(raw)
            self.lists.setdefault(f"{item['kind'].lower()}s", []).append(raw)
            if item["kind"] == "Node":
                self.objects["nodes", item["metadata"]["name"]] = item

    def get(self, path, query):
        items = [] if "fieldSelector" in query else self.lists.get(path.rpartition("/")[2], [])
        return msgspec.json.encode({"items": items, "metadata": {"resourceVersion": "1"}})

    def send(self, method, path, body=None, media=None):
        *_, plural, name = path.partition("?")[0].removesuffix("/status").split("/")
        key = (name, body["metadata"].get("name")) if method == "POST" else (plural, name)
        item = self.objects.setdefault(key, {"metadata": {"name": key[1]}, "spec": {}})
        if isinstance(body, list):
            item[body[0]["path"][1:]] = body[0]["value"]
        elif body and "spec" in body:
            item["spec"] = item.get("spec", {}) | body["spec"]
            item["metadata"] |= body["metadata"]
        self.version += 1
        item["metadata"]["resourceVersion"] = str(self.version)
        return msgspec.json.encode(item)

    def report(self, node, faulty):
        gpus = [ComponentHealth(f"0000:{bus:02x}:00", f"GPU-{node}-{bus}") for bus in range(8)]
        if faulty:
            gpus[0] = ComponentHealth(
                "0000:00:00", action=Action.REBOOT_NODE, urgency=Urgency.NOW, reason="Gone"
            )
        health = msgspec.structs.replace(health_of("boot", tuple(gpus)), heard_at=datetime.now(UTC))
        return self.send("PATCH", f"/nodehealths/{node}", [{"path": "/status", "value": health}])


def timed(controller):
    began = time.process_time()
    controller.run_pass()
    return time.process_time() - began


def one_turn(dump):
    """A new controller's CPU seconds for a quiet pass and a busy one, and its megabytes."""
    gc.set_threshold(200_000, 50, 100)  # as the command line does
    server = Server(dump)
    manager = KubernetesBackend(server, DEFAULT_PROFILES, "nodeward", 3600, 3600)
    before, cache = psutil.Process().memory_info().rss, manager.cache
    for watch in cache.watches:
        watch.relist()
        watch.health_error = lambda: None
    names = [name for name, known in cache.nodes.items.items() if known.node.gpus]
    for name in cache.nodes.items:
        cache.healths.accept(server.report(name, faulty=False))
    manager._lease._contend()
    controller = Controller(manager, Settings(frozenset(Switch)))
    controller.run_pass()
    gc.collect()
    quiet = timed(controller)
    for name in names[:: len(names) // FAULTY][:FAULTY]:
        cache.healths.accept(server.report(name, faulty=True))
    busy = timed(controller)
    phases = [record.repair for record in controller.overview.records.values()]
    assert len(phases) == FAULTY
    assert all(state.held or state.started_at for state in phases), "each was put to the scheduler"
    return quiet, busy, (psutil.Process().memory_info().rss - before) / 1e6


def main(folder):
    dump = made(folder / "cluster.json", write_cluster, 5000)
    (peer,) = race(
        [sys.executable, "-c", "import json, sys; json.load(open(sys.argv[1]))", dump], rounds=2
    )
    with multiprocessing.Pool(1, maxtasksperchild=1) as pool:
        turns = pool.map(one_turn, [dump] * 3, chunksize=1)
    quiet, busy, megabytes = map(min, zip(*turns, strict=True))
    print(
        f"5,000 nodes and 150,000 pods, kept in {megabytes:.0f} MB; json.load takes {peer.cpu:.1f} CPU s"
    )
    report(
        "a pass with no fault, time / json.load's",
        quiet / peer.cpu,
        at_most=0.2,
        detail=f"{quiet:.3f} s",
    )
    what = f"a pass that cordons and plans {FAULTY} nodes, likewise"
    report(what, busy / peer.cpu, at_most=0.2, detail=f"{busy:.2f} s")


if __name__ == "__main__":
    main(prepare(Path(sys.argv[1])))
