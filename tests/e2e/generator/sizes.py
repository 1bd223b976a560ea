"""Nodes, pods and their sizes."""

import collections

from tests.e2e.generator.objects import amount, make, spell
from tests.e2e.generator.vocabulary import (
    CPUS,
    DISK,
    GENERATION,
    GPU,
    HOST,
    MEMORIES,
    MIG_LARGE,
    MIG_SMALL,
    ODD_CPUS,
    ODD_MEMORIES,
    POOL,
    POOLS,
    PREEMPTING,
    RACK,
    ZONE,
    ZONES,
)


class Sizes:
    def make_nodes(self):
        r, nodes = self.r, []
        pools = r.sample(list(POOLS)[:5], r.randint(1, 3)) + r.sample(
            list(POOLS)[5:], self.chance(0.25)
        )
        needed = [r.choice(["a100", "l4"])] * 2 * ("gpu" in self.wanted) + ["mig"] * 2 * (
            "mig" in self.wanted
        )
        zones, style = ZONES[: r.randint(2, 4)], r.randrange(3)
        if self.packed:
            pools = needed[:1] or pools[:1]
        for i in range(
            max(
                len(needed),
                r.randint(3, 5 if self.packed else 7 if self.lead in PREEMPTING else 12),
            )
        ):
            pool = needed[i] if i < len(needed) else r.choice(pools + needed)
            cores, gib, extended = POOLS[pool]
            name = [
                f"{pool}-{i + 1:02}",
                f"prod-{pool}-{self.token(8)}-{self.token(4)}",
                f"ip-10-0-{r.randrange(128)}-{10 + i}.internal",
            ][style]
            labels = {
                HOST: name,
                POOL: pool,
                "kubernetes.io/os": "linux",
                "kubernetes.io/arch": "arm64" if pool == "arm" else "amd64",
            }
            for key, p, value in [
                (ZONE, 0.95 if i else 1, r.choice(zones)),
                (RACK, 0.8, f"r{r.randint(1, 4)}"),
                (DISK, 0.85, r.choice(["ssd", "ssd", "hdd"])),
                (GENERATION, 0.85, r.choice(["3", "4", "5", "6", "7", "10", "12", "next"])),
            ]:
                if self.chance(p):
                    labels[key] = value
            if extended:
                labels["nvidia.com/gpu.product"] = (
                    "NVIDIA-L4" if pool == "l4" else "NVIDIA-A100-SXM4-80GB"
                )
            capacity = {
                "cpu": str(cores),
                "memory": f"{gib * 1030000}Ki",
                "pods": "110",
                "ephemeral-storage": f"{r.choice([50, 100, 200]) * 1020000}Ki",
                "hugepages-1Gi": "0",
                "hugepages-2Mi": "0",
            }
            capacity |= {key: str(count) for key, count in extended.items()}
            if "hugepages" in self.wanted and self.chance(0.75):
                capacity |= {
                    "hugepages-2Mi": r.choice(["1Gi", "2Gi"]),
                    "hugepages-1Gi": r.choice(["0", "2Gi", "4Gi"]),
                }
            allocatable = capacity | {
                "cpu": f"{cores * 1000 - r.choice([0, 80, 90, 110])}m",
                "memory": f"{gib * 960000}Ki",
                "ephemeral-storage": str(amount("", capacity["ephemeral-storage"]) * 9 // 10),
            }
            ready = {"type": "Ready", "status": "True", "reason": "KubeletReady"}
            status = {"capacity": capacity, "allocatable": allocatable, "conditions": [ready]}
            nodes.append(make("Node", name, labels=labels, spec={}, status=status))
        return nodes

    def container(self, name, has, incoming):
        r = self.r
        odd = has("quantity-spellings")
        requests = {
            "cpu": r.choice(ODD_CPUS if odd else CPUS),
            "memory": r.choice(ODD_MEMORIES if odd else MEMORIES),
        }
        if has("ephemeral-storage"):
            requests["ephemeral-storage"] = r.choice(["500Mi", "2Gi", "10G", "20Gi"])
        if self.chance(0.12):
            del requests[r.choice(["cpu", "memory"])]
        roomy = {key: spell(key, amount(key, value) * 2) for key, value in requests.items()}
        resources = r.choice(
            [
                {"requests": requests},
                {"requests": requests},
                {"requests": requests, "limits": roomy},
                {"requests": requests, "limits": dict(requests)},
            ]
        )
        if has("limits-only") and self.chance(0.85):
            resources = {"limits": requests}
            if "cpu" in requests and self.chance(0.3):
                resources["requests"] = {"cpu": spell("cpu", amount("cpu", requests["cpu"]) // 2)}
        container = {"name": name, "image": f"registry.example.com/{name}:1.{r.randrange(4)}"}
        bare = (
            0.08
            if not incoming
            else 1
            if has("best-effort")
            else 0.55
            if has("limit-range")
            else 0.03
        )
        return container if self.chance(bare) else container | {"resources": resources}

    def make_pod(self, app, namespace, incoming=False):
        r = self.r

        def has(feature):
            return feature in self.wanted and (incoming or self.chance(0.3))

        names = [
            app,
            *r.sample(
                ["proxy", "exporter"], r.choice([0, 0, 0, 1, 2] if incoming else [0] * 5 + [1])
            ),
        ]
        spec = {"containers": [self.container(name, has, incoming) for name in names]}
        inits = []
        if has("init-containers") or (has("sidecars") and self.chance(0.6, "init-containers")):
            inits += [
                self.container(name, has, incoming)
                for name in ["migrate", "fetch"][: r.randint(1, 2)]
            ]
        if has("sidecars"):
            inits += [
                self.container(name, has, incoming) | {"restartPolicy": "Always"}
                for name in ["mesh", "log-shipper"][: r.randint(1, 2)]
            ]
        if inits:
            spec["initContainers"] = r.sample(inits, len(inits))
        for feature, choices in [
            ("gpu", [(GPU, 1), (GPU, "1"), (GPU, 2), (GPU, "4")]),
            ("mig", [(MIG_SMALL, 1), (MIG_SMALL, "3"), (MIG_LARGE, 1)]),
            (
                "hugepages",
                [("hugepages-2Mi", "256Mi"), ("hugepages-2Mi", "1Gi"), ("hugepages-1Gi", "2Gi")],
            ),
        ]:
            for container in [
                spec["containers"][0],
                *r.sample(inits, bool(inits) and self.chance(0.3)),
            ]:
                if has(feature):
                    key, count = r.choice(choices)
                    resources = container.setdefault("resources", {"requests": {"memory": "1Gi"}})
                    for side in r.choice([["limits"], ["limits", "requests"]]):
                        resources.setdefault(side, {})[key] = count
        if has("overhead"):
            spec["runtimeClassName"] = (
                "gvisor" if incoming and self.chance(0.3, "runtime-class-scheduling") else "kata"
            )
        pod = make(
            "Pod", f"{app}-{self.token(9)}-{self.token(5)}", namespace, {"app": app}, spec=spec
        )
        if has("pod-level-resources"):
            for container in spec["containers"] + inits:
                resources = container.get("resources", {})
                if self.chance(0.4) and set(resources.get("limits", {})) <= {"cpu", "memory"}:
                    container.pop("resources", None)
                elif resources.get("requests", {}).keys() >= {"cpu", "memory"}:
                    resources["limits"] = {
                        k: v
                        for k, v in resources.get("limits", {}).items()
                        if k not in ("cpu", "memory")
                    }
                    if not resources["limits"]:
                        del resources["limits"]
            inner = self.demand(pod, overhead=False)
            size = {
                "cpu": f"{inner['cpu'] // 500 * 500 + r.choice([500, 1000])}m",
                "memory": f"{(inner['memory'] >> 30) + r.randint(1, 3)}Gi",
            }
            size = {
                key: size[key] for key in r.choice([["cpu", "memory"]] * 3 + [["cpu"], ["memory"]])
            }
            spec["resources"] = {
                side: dict(size)
                for side in r.choice([["requests"], ["limits"], ["requests", "limits"]])
            }
        return pod

    def demand(self, pod, overhead=True):
        def amounts(quantities):
            return collections.Counter(
                {key: amount(key, value) for key, value in quantities.items()}
            )

        def of(container):
            resources = container.get("resources", {})
            return amounts(defaults | resources.get("limits", {}) | resources.get("requests", {}))

        spec, defaults = pod["spec"], {}
        if limit_range := self.fixed.get(("LimitRange", pod["metadata"]["namespace"])):
            limits = limit_range["spec"]["limits"][0]
            defaults = limits.get("defaultRequest") or limits.get("default") or limits["max"]
        running, peak = collections.Counter(), collections.Counter()
        for container in spec.get("initContainers", []):
            peak |= running + of(container)
            if "restartPolicy" in container:
                running += of(container)
        total = sum(map(of, spec["containers"]), running) | peak
        whole = spec.get("resources", {})
        for key, value in amounts(whole.get("requests") or whole.get("limits", {})).items():
            if "requests" in whole or not total[key]:
                total[key] = value
        if overhead and "runtimeClassName" in spec:
            total += amounts(
                self.fixed["RuntimeClass", spec["runtimeClassName"]]["overhead"]["podFixed"]
            )
        return total

    def residents(self, node):
        return [
            p
            for p in self.pods
            if p["spec"]["nodeName"] == node["metadata"]["name"] and "status" not in p
        ]

    def free(self, node, key):
        used = sum(self.demand(pod)[key] for pod in self.residents(node))
        return amount(key, node["status"]["allocatable"].get(key, 0)) - used

    def place(self, pod, node):
        if all(value <= self.free(node, key) for key, value in self.demand(pod).items()):
            pod["spec"]["nodeName"] = node["metadata"]["name"]
            self.pods.append(pod)

    def add(self, node, app, namespace=None, labels=None, requests=None):
        """A simple pod on the given node. Returns its spec."""
        resources = {"requests": requests or {"cpu": "100m", "memory": "128Mi"}}
        if limits := {
            k: v for k, v in resources["requests"].items() if "/" in k or "hugepages" in k
        }:
            resources["limits"] = limits
        container = {
            "name": app,
            "image": f"registry.example.com/{app}:1.0",
            "resources": resources,
        }
        spec = {"nodeName": node["metadata"]["name"], "containers": [container]}
        name = f"{app}-{self.token(9)}-{self.token(5)}"
        self.pods.append(
            make(
                "Pod", name, namespace or self.namespace, {"app": app, **(labels or {})}, spec=spec
            )
        )
        return spec

    def squeeze(self, hard):
        """Fill nodes until the incoming pod fits exactly, misses by one unit, or misses widely."""
        r, need = self.r, self.demand(self.pod)
        special = [key for key in need if key not in ("cpu", "memory")]
        if (
            hard
            and "priority" not in self.wanted
            and "pod-count" not in self.wanted
            and self.chance(0.2)
        ):
            key, value = r.choice(
                [
                    ("cpu", "1e3"),
                    ("cpu", 64),
                    ("memory", "2Ti"),
                    ("memory", "100Gi"),
                    ("example.com/fpga", 1),
                ]
            )
            self.spec["containers"][0].setdefault("resources", {}).setdefault("limits", {})[key] = (
                value
            )
            self.spec["containers"][0]["resources"].get("requests", {}).pop(key, None)
            need = self.demand(self.pod)
        for node in self.nodes:
            if not hard and self.chance(0.3):
                continue
            short = hard or self.chance(0.45)
            if not need or ("pod-count" in self.wanted and self.chance(0.8)):
                if not self.residents(node):
                    self.add(node, r.choice(self.apps), "default")
                self.tags.add("pod-count")
                for side in ("capacity", "allocatable"):
                    node["status"][side]["pods"] = str(len(self.residents(node)) + (not short))
                continue
            keys = list(dict.fromkeys(r.choices(list(need) + special * 4, k=r.choice([1, 1, 2]))))
            parts = r.choice([1, 2, 2, 3, 4] if self.lead in PREEMPTING else [1])
            if self.packed:
                keys, parts = list(dict.fromkeys(["cpu", *keys])), r.randint(4, 7)
            fillers = [{"memory": "0"} if special else {} for _ in range(parts)]
            for key in keys:
                unit = amount("", key.split("-")[1]) if key.startswith("hugepages") else 1
                leave = need[key] - short * r.choice(
                    [unit, unit, max(unit, need[key] // unit // 2 * unit), need[key]]
                )
                units = (self.free(node, key) - (0 if self.packed else leave)) // unit
                if units > 0:
                    cuts = [0, *sorted(r.randint(0, units) for _ in range(parts - 1)), units]
                    for filler, low, high in zip(fillers, cuts, cuts[1:]):
                        if high > low:
                            filler[key] = spell(key, (high - low) * unit)
            for requests in fillers:
                if set(requests.values()) - {"0"}:
                    self.add(node, r.choice(self.apps[:3]), "research", requests=requests)
                    if "finished-pods" in self.wanted and self.chance(0.15 if hard else 0.6):
                        self.pods[-1]["status"] = {"phase": r.choice(["Succeeded", "Failed"])}
