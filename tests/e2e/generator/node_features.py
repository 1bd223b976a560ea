"""Features that relate the pod to nodes."""

from tests.e2e.generator.vocabulary import (
    DISK,
    GENERATION,
    HOST,
    POOL,
    RACK,
    TAINTS,
    ZONE,
)


class NodeFeatures:
    def taint(self, node, key, value, effect):
        taints = node["spec"].setdefault("taints", [])
        if all((t["key"], t["effect"]) != (key, effect) for t in taints):
            taints.append({"key": key, "effect": effect} | ({"value": value} if value else {}))

    def tolerate(self, key, value, effect):
        exact = {"key": key, "operator": "Equal", "effect": effect} | (
            {"value": value} if value else {}
        )
        other = "NoExecute" if effect == "NoSchedule" else "NoSchedule"
        choices = [
            exact,
            exact,
            {"key": key, "value": value},
            {"key": key, "operator": "Exists"},
            {"key": key, "operator": "Exists", "effect": effect},
            exact | {"value": "other"},
            exact | {"effect": other},
        ]
        if self.chance(0.2, "toleration-empty-key"):
            choices = [
                {"operator": "Exists"},
                {"operator": "Exists", "effect": effect},
                {"operator": "Exists", "effect": other},
            ]
        self.tags.add("tolerations")
        self.spec.setdefault("tolerations", []).append(self.r.choice(choices))

    def cordon(self, hard):
        for node in self.nodes if hard else self.some(self.nodes):
            node["spec"]["unschedulable"] = True
            if self.chance(0.7):
                self.taint(node, "node.kubernetes.io/unschedulable", "", "NoSchedule")
        if self.chance(0.25):
            self.tolerate("node.kubernetes.io/unschedulable", "", "NoSchedule")

    def taints(self, hard):
        kinds = [
            (*t, self.r.choice(["NoSchedule", "NoSchedule", "NoExecute"]))
            for t in self.r.sample(TAINTS, 3)
        ]
        for node in self.nodes if hard else self.some(self.nodes, 0.6):
            for kind in self.r.sample(kinds, self.r.choice([1, 1, 2])):
                self.taint(node, *kind)
        for kind in kinds:
            if self.chance(0.15 if hard else 0.5):
                self.tolerate(*kind)

    def prefer_no_schedule(self, hard):
        for key, value in self.r.sample(TAINTS[:6], 3):
            for node in self.some(self.nodes):
                self.taint(node, key, value, "PreferNoSchedule")
            if self.chance(0.3):
                self.tolerate(key, value, "PreferNoSchedule")

    def node_selector(self, hard):
        labels = self.r.choice(self.nodes)["metadata"]["labels"]
        self.spec["nodeSelector"] = {
            key: labels[key] for key in self.r.sample(list(labels), self.r.randint(1, 2))
        }
        if hard:
            self.spec["nodeSelector"].update(
                [self.r.choice([(DISK, "nvme"), (DISK, "SSD"), (POOL, "h100"), ("gpu", "")])]
            )

    def expression(self):
        r = self.r
        operator = r.choice(["In", "In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"])
        self.tags.add(f"node-affinity-{operator}")
        if operator in ("Gt", "Lt"):
            return {"key": GENERATION, "operator": operator, "values": [str(r.randint(4, 10))]}
        if "Exist" in operator:
            return {"key": r.choice([DISK, RACK, "nvidia.com/gpu.product"]), "operator": operator}
        key = r.choice([key for key in (ZONE, POOL, DISK, RACK, HOST) if self.domains(key)])
        return {"key": key, "operator": operator, "values": self.some(list(self.domains(key)))}

    def affinity(self, spec, kind, required):
        rules = spec.setdefault("affinity", {}).setdefault(kind, {})
        key = f"{'required' if required else 'preferred'}DuringSchedulingIgnoredDuringExecution"
        if kind == "nodeAffinity" and required:
            return rules.setdefault(key, {"nodeSelectorTerms": []})["nodeSelectorTerms"]
        return rules.setdefault(key, [])

    def node_affinity(self, hard):
        for _ in range(self.r.randint(1, 2)):
            expressions = [
                self.expression()
                for _ in range(self.r.randint(3, 4) if hard else self.r.randint(1, 2))
            ]
            self.affinity(self.spec, "nodeAffinity", True).append({"matchExpressions": expressions})
        if self.chance(0.1, "node-affinity-empty-term"):
            self.affinity(self.spec, "nodeAffinity", True).append({})

    def match_fields(self, hard):
        def field(name, operator="In"):
            return {"key": "metadata.name", "operator": operator, "values": [name]}

        a, b, c = self.r.sample(list(self.domains(HOST)), 3)
        if hard:
            terms = self.r.choice(
                [[[field(a), field(b)]], [[field("retired-07")]], [[field(a)]], [[field(a)]]]
            )
            self.taint(self.domains(HOST)[a][0], "example.com/maintenance", "", "NoSchedule")
        else:
            terms = self.r.choice(
                [
                    [[field(a)]],
                    [[field(a)], [field(b)], [field(c)]],
                    [[field(a, "NotIn")]],
                    [[field(a)], [field("retired-07")]],
                ]
            )
        for fields in terms:
            more = {"matchExpressions": [self.expression()]} if self.chance(0.2) else {}
            self.affinity(self.spec, "nodeAffinity", True).append({"matchFields": fields, **more})

    def node_affinity_preferred(self, hard):
        for _ in range(self.r.randint(1, 3)):
            preference = {
                "matchExpressions": [self.expression() for _ in range(self.r.choice([1, 1, 2]))]
            }
            self.affinity(self.spec, "nodeAffinity", False).append(
                {"weight": self.r.randint(1, 100), "preference": preference}
            )

    def image_locality(self, hard):
        r = self.r
        for container in self.spec["containers"] + self.spec.get("initContainers", []):
            base = container["image"].rsplit(":", 1)[0]
            stored = container["image"]
            if self.chance(0.25):
                container["image"], stored = base, f"{base}:latest"
            elif self.chance(0.15):
                container["image"] = stored.split("/")[1]
            image = {
                "names": [f"{base}@sha256:{r.getrandbits(256):064x}", stored],
                "sizeBytes": r.choice([20, 150, 600, 1500, 6000]) * 10**6 + r.randrange(10**6),
            }
            for node in self.some(self.nodes):
                node["status"].setdefault("images", []).append(image)

    def best_effort(self, hard):
        """Handled in `container`."""

    def scheduling_gates(self, hard):
        self.spec["schedulingGates"] = [
            {"name": name} for name in self.some(["example.com/quota", "example.com/approval"])
        ]
