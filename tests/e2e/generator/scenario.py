"""Picks features, and builds a scenario from them."""

import collections
import random

from tests.e2e.generator.lifecycle_features import LifecycleFeatures
from tests.e2e.generator.node_features import NodeFeatures
from tests.e2e.generator.objects import make
from tests.e2e.generator.pod_features import PodFeatures
from tests.e2e.generator.sizes import Sizes
from tests.e2e.generator.vocabulary import (
    APPS,
    BLOCKING,
    EVICTABLE,
    EXTRA,
    FILTERING,
    HOST,
    LEADS,
    LIMITED,
    POOL,
    POOLS,
    PREEMPTING,
    RACK,
    SCORING,
    SIZING,
    TEAMS,
    ZONE,
)
from tests.e2e.generator.volume_features import VolumeFeatures


class Scenario(Sizes, NodeFeatures, PodFeatures, VolumeFeatures, LifecycleFeatures):
    """A random cluster and incoming pod. A feature asked to be `hard` tries to block every node."""

    def __init__(self, seed, index, fixed):
        self.r = r = random.Random(f"{seed}/{index}")
        self.fixed = {
            (o["kind"], o["metadata"].get("namespace") or o["metadata"]["name"]): o for o in fixed
        }
        self.lead = lead = LEADS[index % len(LEADS)]
        counts = [0, 0, 0, 1, 1, 2] if lead in PREEMPTING else [0, 0, 1, 1, 2, 2, 3, 4, 6]
        extras = r.sample(SIZING + FILTERING + SCORING * 2 + EXTRA[:5], r.choice(counts))
        self.wanted = wanted = list(dict.fromkeys([lead, *extras]))
        if lead in PREEMPTING and r.random() < 0.45:
            wanted.append(r.choice(["gpu", "gpu", *EVICTABLE[:4]]))
        if lead in PREEMPTING and r.random() < 0.3:
            wanted.append(r.choice(["nominated", "csi-limit", "resize"]))
        if (
            lead in PREEMPTING or r.random() < (0.4 if lead in EXTRA[1:4] else 0.08)
        ) and "priority" not in wanted:
            wanted.append("priority")
        if (
            "priority" in wanted and "terminating-pods" in wanted
        ):  # a victim must be seen to be deleted
            wanted.remove("priority" if lead == "terminating-pods" else "terminating-pods")
        if "best-effort" in wanted[1:] and (lead in SIZING + PREEMPTING or r.random() < 0.5):
            wanted.remove("best-effort")
        if "best-effort" in wanted:
            wanted[:] = [
                f for f in wanted if f not in SIZING or f in ("pod-count", "finished-pods")
            ]
        volumes = [f for f in wanted if f.startswith("pv")]
        wanted[:] = [f for f in dict.fromkeys(wanted) if f not in volumes[1:]]
        blocker = None
        if r.random() < (
            0.9 if lead in PREEMPTING else 0.36 if lead in FILTERING else 0.2 * (lead in SIZING)
        ):
            able = [
                f for f in wanted if f in SIZING + (EVICTABLE if lead in PREEMPTING else FILTERING)
            ]
            blocker = r.choice(
                able * 2 + (["cpu-memory"] if lead in PREEMPTING else [lead] * 5 * len(able))
            )
        self.packed = (
            lead in PREEMPTING and r.random() < 0.45
        )  # equal nodes full of small pods: many victims
        if self.packed:
            blocker = "gpu" if "gpu" in wanted else "cpu-memory"
        self.tags, self.pods, self.others = {*wanted, blocker} - {None}, [], []

        self.nodes = self.make_nodes()
        self.app, *self.apps = r.sample(APPS, 7)
        limited = "limit-range" in wanted or (lead == "invalid" and self.chance(0.6))
        self.namespace = (
            "metered" if lead == "quota" else r.choice(LIMITED if limited else list(TEAMS))
        )
        self.pod = self.make_pod(self.app, self.namespace, incoming=True)
        self.spec = self.pod["spec"]
        if (
            lead in PREEMPTING
            and not {"limit-range", "pod-level-resources"} & self.tags
            and (self.packed or self.chance(0.5))
        ):
            cores = min(POOLS[node["metadata"]["labels"][POOL]][0] for node in self.nodes)
            large = {
                "cpu": f"{cores * r.randint(4, 8) * 100}m",
                "memory": f"{cores * r.choice([1, 1.5])}Gi",
            }
            self.spec["containers"].append(
                {
                    "name": "worker",
                    "image": "registry.example.com/worker:2.0",
                    "resources": {"requests": large},
                }
            )
        for _ in range(2 if self.packed else r.choice([0, 3, 6, 9, 12, 16, 20])):
            self.place(
                self.make_pod(r.choice(self.apps), r.choice(list(TEAMS))), r.choice(self.nodes)
            )
        for feature in wanted:
            if feature in FILTERING + SCORING + BLOCKING:
                getattr(self, feature.replace("-", "_"))(feature == blocker)
        if blocker in SIZING or any(f in SIZING for f in wanted):
            self.squeeze(blocker in SIZING)
        if "priority" in wanted:
            self.prioritise()
        for feature in EXTRA:  # in this order: an invalid pod has no demand to aim at
            if feature in wanted:
                getattr(self, feature.replace("-", "_"))(self.chance(0.3))
        self.finish()

    def objects(self):
        return self.nodes + self.others + self.pods

    def chance(self, p, tag=None):
        hit = self.r.random() < p
        if hit and tag:
            self.tags.add(tag)
        return hit

    def token(self, n):
        return "".join(self.r.choices("bcdfghjklmnpqrstvwxz2456789", k=n))

    def some(self, items, p=0.4):
        return [item for item in items if self.chance(p)] or [self.r.choice(items)]

    def domains(self, key):
        found = collections.defaultdict(list)
        for node in self.nodes:
            if key in node["metadata"]["labels"]:
                found[node["metadata"]["labels"][key]].append(node)
        return found

    def topology(self):
        return self.r.choice(
            [key for key in (HOST, HOST, ZONE, ZONE, ZONE, RACK) if self.domains(key)]
        )

    def prioritise(self):
        r = self.r
        if self.chance(0.15, "priority-global-default"):
            self.others.append(
                make("PriorityClass", "cluster-default", value=500, globalDefault=True)
            )
        names = r.choice(
            [
                [None, "scavenger", "batch", "batch", "standard", "critical"],
                [None, "batch", "batch"],
                ["batch"],
                ["batch", "standard", "high", "critical"],
            ]
        )
        for pod in self.pods:
            if name := r.choice(names):
                pod["spec"]["priorityClassName"] = name
        name = r.choice(
            [None, "standard", "standard", *["high"] * 5, "critical", "system-cluster-critical"]
        )
        if name := "high-polite" if "preemption-never" in self.wanted else name:
            self.spec["priorityClassName"] = name
        if "pdb" in self.wanted:
            groups = collections.Counter(
                (p["metadata"]["namespace"], p["metadata"]["labels"]["app"])
                for p in self.pods
                if "status" not in p
            )
            for (namespace, app), count in groups.most_common(r.randint(1, 4)):
                spec = {
                    "minAvailable": max(0, count - r.choice([0, 0, 0, 1, 1, 2])),
                    "selector": {"matchLabels": {"app": app}},
                }
                self.others.append(make("PodDisruptionBudget", app, namespace, spec=spec))

    def finish(self):
        # Distinct start times settle the last tie-break of preemption.
        for pod, minute in zip(self.pods, self.r.sample(range(24 * 60), len(self.pods))):
            if "finished-pods" in self.wanted and "pdb" not in self.wanted and self.chance(0.2):
                pod["status"] = {"phase": self.r.choice(["Succeeded", "Failed"])}
            status = pod.setdefault("status", {"phase": "Running"})
            running = status["phase"] == "Running"
            status["startTime"] = f"2025-11-03T{minute // 60:02}:{minute % 60:02}:00Z"
            status.setdefault("conditions", []).append({"type": "Ready", "status": str(running)})
            if not running:
                pod["spec"]["restartPolicy"] = "Never"
            elif "terminating-pods" in self.wanted and self.chance(0.4):
                pod["metadata"]["deletionTimestamp"] = status["startTime"]
            for taint in self.domains(HOST)[pod["spec"]["nodeName"]][0]["spec"].get("taints", []):
                if taint["effect"] == "NoExecute":
                    pod["spec"].setdefault("tolerations", []).append(
                        {"key": taint["key"], "operator": "Exists"}
                    )
        if self.namespace == "default" and self.chance(0.5):
            del self.pod["metadata"]["namespace"]
