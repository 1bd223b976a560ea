"""Features from the rest of a pod's life: owners, nominations, resizes and admission."""

from tests.e2e.generator.objects import make, spell
from tests.e2e.generator.vocabulary import (
    GPU,
    HASH,
    HOST,
    MEMORIES,
)


class LifecycleFeatures:
    def default_spread(self, hard):
        r, labels = self.r, self.pod["metadata"]["labels"]
        labels[HASH] = "new"
        kind = r.choice(["ReplicaSet", "ReplicaSet", "StatefulSet", "ReplicationController", None])
        if kind is None or self.chance(0.4):
            for number, selector in enumerate(
                self.some([{"app": self.app}, {HASH: "new"}, {"app": "other"}])
            ):
                spec = {"selector": selector, "clusterIP": "None"}
                self.others.append(make("Service", f"service-{number}", self.namespace, spec=spec))
        if kind:
            chosen = r.choice([{"app": self.app}, dict(labels)])
            template = {
                "metadata": {"labels": chosen},
                "spec": {"containers": [{"name": "app", "image": "app"}]},
            }
            selector = chosen if kind == "ReplicationController" else {"matchLabels": chosen}
            owner = make(
                kind, self.app, self.namespace, spec={"selector": selector, "template": template}
            )
            self.others.append(owner)
            reference = {"apiVersion": owner["apiVersion"], "kind": kind, "name": self.app}
            self.pod["metadata"]["ownerReferences"] = [
                reference | {"uid": "1", "controller": self.chance(0.9)}
            ]
        for _ in range(r.randint(1, 9)):
            namespace = self.namespace if self.chance(0.85) else "monitoring"
            self.add(
                r.choice(self.nodes), self.app, namespace, {HASH: r.choice(["old", "new", "new"])}
            )

    def nominated(self, hard):
        """A gate keeps each one waiting, so that its nomination stays as it is."""
        r = self.r
        for node in self.nodes if hard else self.some(self.nodes, 0.6):
            spare = self.free(node, "cpu") - self.demand(self.pod)["cpu"]
            cpu = max(1, spare + r.choice([0, 1, 1, 500]))
            spec = self.add(
                node,
                r.choice([self.app, self.apps[0]]),
                labels={HASH: "new"},
                requests={"cpu": f"{cpu}m"},
            )
            spec |= {"schedulingGates": [{"name": "example.com/wait"}]}
            if name := r.choice([None, "scavenger", "standard", "critical"]):
                spec["priorityClassName"] = name
            if self.chance(0.3):
                term = {"labelSelector": self.selector(self.app), "topologyKey": HOST}
                self.affinity(spec, "podAntiAffinity", True).append(term)
            status = {"nominatedNodeName": spec.pop("nodeName")}
            self.others.append(self.pods.pop() | {"status": status})

    def resize(self, hard):
        r = self.r
        for node in self.nodes if hard else self.some(self.nodes, 0.7):
            edge = max(2, self.free(node, "cpu") - self.demand(self.pod)["cpu"])
            sizes = [
                {"cpu": f"{r.choice([edge // 2, edge, edge + 1])}m", "memory": r.choice(MEMORIES)}
                for _ in range(3)
            ]
            container = self.add(node, r.choice(self.apps), "research", requests=sizes[0])[
                "containers"
            ][0]
            status = {
                "name": container["name"],
                "image": container["image"],
                "imageID": "",
                "ready": True,
            }
            status |= {"restartCount": 0, "allocatedResources": sizes[1]}
            status |= {"resources": {"requests": sizes[2]}} if self.chance(0.85) else {}
            reason = r.choice([None, "Deferred", "Infeasible"])
            conditions = [{"type": "PodResizePending", "status": "True", "reason": reason}] * bool(
                reason
            )
            self.pods[-1]["status"] = {
                "phase": "Running",
                "containerStatuses": [status],
                "conditions": conditions,
            }

    def profile(self, hard):
        self.spec["schedulerName"] = self.r.choice(["packing", "curve"])

    def quota(self, hard):
        """The status is made up too, since no quota controller runs."""
        r, need = self.r, self.demand(self.pod)
        names = [
            "cpu",
            "requests.cpu",
            "requests.memory",
            "limits.memory",
            "limits.cpu",
            "pods",
            f"requests.{GPU}",
        ]
        hard_limits, used = {}, {}
        for name in r.sample(names, r.randint(1, 2)):
            resource = name.removeprefix("requests.").removeprefix("limits.")
            wanted = (
                1
                if name == "pods"
                else need[resource] * r.choice([1, 2] if "limits" in name else [1])
            )
            used[name] = spell(resource, 3)
            hard_limits[name] = spell(resource, 3 + wanted - r.choice([0, 0, 1]))
        spec = {"hard": hard_limits} | r.choice(
            [{}, {}, {"scopes": ["NotTerminating"]}, {"scopes": ["Terminating"]}]
        )
        status = {"hard": hard_limits, "used": used}
        self.others.append(
            make("ResourceQuota", "compute", self.namespace, spec=spec, status=status)
        )

    def invalid(self, hard):
        r = self.r
        if self.chance(0.2):
            self.spec[r.choice(["priorityClassName", "runtimeClassName"])] = "retired"
            return
        self.spec["containers"][0]["resources"] = r.choice(
            [
                {"requests": {"cpu": "2"}, "limits": {"cpu": "1"}},
                {"requests": {GPU: 1}},
                {"requests": {GPU: 1}, "limits": {GPU: 2}},
                {"limits": {GPU: "500m"}},
                {"limits": {"hugepages-2Mi": "2Mi"}},
                {"requests": {"cpu": r.choice(["10m", "50m", "3", "4", "4001m"])}},
                {"limits": {"memory": r.choice(["31Mi", "32Mi", "12Gi", "13Gi"])}},
            ]
        )
