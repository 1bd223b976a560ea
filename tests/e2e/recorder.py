"""Puts one pod to the real scheduler, and reads what it decided from the API server and its log."""

import collections
import copy
import json
import re
import time

from tests.e2e.api import KINDS, PER_CASE, Api, RefusedError, until, url, url_of
from tests.e2e.generator.objects import make


class Recorder:
    SETTINGS = {
        "K8S_SCHEDULER_ARGS": "-v=10",
        "K8S_APISERVER_ARGS": "--disable-admission-plugins StorageObjectInUseProtection",
        "K8S_CONTROLLERS": "serviceaccount-controller,disruption-controller,persistentvolume-binder-controller",
    }

    def __init__(self, directory, fixed):
        self.api, self.log, self.text = (
            Api(directory),
            (directory / "kube-scheduler.log").open(errors="replace"),
            "",
        )
        for item in sorted(map(manifest, fixed), key=lambda o: list(KINDS).index(o["kind"])):
            self.api.create(item, allow=[409])
        time.sleep(2)  # for service accounts and the admission plugins' caches
        self.fixed = [
            item for kind in KINDS if kind not in PER_CASE for item in self.api.list(kind)
        ]
        # Bound to a node that never exists, so that it takes no part in scheduling.
        spec = {"nodeName": "nowhere", "containers": [{"name": "marker", "image": "marker"}]}
        self.marker = make("Pod", "marker", "kube-system", spec=spec)
        self.api.create(self.marker)

    def logged(self, *needles):
        self.text += self.log.read()
        return any(needle in self.text for needle in needles)

    def forget_log(self):
        self.log.read()
        self.text = ""

    def await_default_priority(self, value):
        probe = make(
            "Pod", "probe", "default", spec={"containers": self.marker["spec"]["containers"]}
        )
        until(
            lambda: self.api.create(probe, "&dryRun=All")["spec"]["priority"] == value,
            "default priority",
        )

    def build(self, objects):
        api = self.api
        for item in sorted(objects, key=lambda o: list(KINDS).index(o["kind"])):
            api.create(manifest(item))
            if item.get("globalDefault"):
                self.await_default_priority(item["value"])
            if item["kind"] in ("Pod", "ResourceQuota"):
                api.call("PATCH", url_of(item) + "/status", {"status": item["status"]})
                if "deletionTimestamp" in item["metadata"]:
                    api.call("DELETE", url_of(item))

        def settled(item):
            now = api.call("GET", url_of(item))
            if item["kind"] == "PodDisruptionBudget":
                healthy = [
                    p
                    for p in objects
                    if p["kind"] == "Pod"
                    and p["status"].get("phase") == "Running"
                    and p["metadata"]["namespace"] == item["metadata"]["namespace"]
                    and p["metadata"]["labels"]["app"] == item["metadata"]["name"]
                ]
                return now["status"].get("observedGeneration") and now["status"][
                    "currentHealthy"
                ] == len(healthy)
            if not item["kind"].startswith("Persistent"):
                return True
            if "claimRef" in item["spec"] or "volumeName" in item["spec"]:
                return now["status"]["phase"] == "Bound"
            return item["kind"] == "PersistentVolumeClaim" or now["status"]["phase"] == "Available"

        slow = [
            item
            for item in objects
            if item["kind"] in PER_CASE and item["kind"] not in ("Node", "Pod")
        ]
        for item in slow:
            until(lambda item=item: settled(item), url_of(item))
        if slow or any("nominatedNodeName" in item.get("status", {}) for item in objects):
            time.sleep(
                0.15
            )  # these caches give no sign of progress, so a case that differs is run again

        # A handler takes its events in order. Once the scheduler logs one last, harmless update of a
        # node and of a bound pod, everything before it is in the cache.
        node = next(item for item in objects if item["kind"] == "Node")
        self.forget_log()
        api.call(
            "PATCH",
            url_of(node),
            {"metadata": {"annotations": {"node.alpha.kubernetes.io/ttl": "0"}}},
        )
        api.call(
            "PATCH", url_of(self.marker), {"metadata": {"annotations": {"at": str(time.time_ns())}}}
        )
        until(
            lambda: self.logged(f'"Update event for node" node="{node["metadata"]["name"]}"'),
            "node cache",
        )
        until(
            lambda: self.logged('"Update event for scheduled pod" pod="kube-system/marker"'),
            "pod cache",
        )

    def snapshot(self, objects, pod):
        kinds = {item["kind"] for item in objects}
        items = [item for kind in PER_CASE if kind in kinds for item in self.api.list(kind)]
        items = [item for item in items if item["metadata"].get("namespace") != "kube-system"]
        specs = [item["spec"] for item in [*items, pod] if item["kind"] == "Pod"]
        namespaces = {item["metadata"].get("namespace") for item in items} | {
            pod["metadata"].get("namespace", "default")
        }
        for item in self.fixed:
            if {
                "Namespace": item["metadata"]["name"] in namespaces,
                "LimitRange": item["metadata"].get("namespace") in namespaces,
                "RuntimeClass": any("runtimeClassName" in spec for spec in specs),
                "StorageClass": "PersistentVolumeClaim" in kinds,
            }.get(item["kind"]):
                items.append(item)
        if "PriorityClass" in kinds or any("priorityClassName" in spec for spec in specs):
            items += self.api.list("PriorityClass")
        cluster = {
            "apiVersion": "v1",
            "kind": "List",
            "items": items,
            "metadata": {"resourceVersion": ""},
        }
        return json.loads(json.dumps(cluster, sort_keys=True))  # as kubectl prints it

    def provision(self, claims):
        """Stand in for a storage driver, since binding waits for the volume."""
        for claim in claims[:]:
            now = self.api.call("GET", url_of(claim))
            if "volume.kubernetes.io/selected-node" in now["metadata"].get("annotations", {}):
                claims.remove(claim)
                name = f"pvc-{now['metadata']['uid']}"
                self.api.create(
                    make(
                        "PersistentVolume",
                        name,
                        spec={
                            "capacity": now["spec"]["resources"]["requests"],
                            "accessModes": now["spec"]["accessModes"],
                            "storageClassName": "zonal",
                            "csi": {"driver": "disk.example.com", "volumeHandle": name},
                            "claimRef": {
                                key: now["metadata"][key] for key in ("namespace", "name", "uid")
                            },
                        },
                    )
                )

    def observe(self, created, objects):
        who = f"{created['metadata']['namespace']}/{created['metadata']['name']}"
        bound, failed = (
            f'"Successfully bound pod to node" pod="{who}"',
            f'no fit; waiting" pod="{who}"',
        )
        claims = [
            o
            for o in objects
            if o["kind"] == "PersistentVolumeClaim" and o["spec"]["storageClassName"] == "zonal"
        ]
        if "schedulingGates" not in created["spec"]:
            until(
                lambda: self.logged(bound, failed) or self.provision(claims), f"a decision on {who}"
            )
        for pod in self.api.versions(created):
            if condition := next(
                (c for c in pod["status"].get("conditions", []) if c["type"] == "PodScheduled"),
                None,
            ):
                break
        expect = {
            "scheduled": condition["status"] == "True",
            "message": condition.get("message"),
            "feasible": [],
            "scores": None,
            "plugin_scores": None,
            "best": [],
            "qos": created["status"]["qosClass"],
            "nominated": None,
            "victims": [],
        }
        if expect["scheduled"]:
            node, plugins = pod["spec"]["nodeName"], collections.defaultdict(dict)
            for plugin, name, score in re.findall(
                rf'scored node for pod" pod="{who}" plugin="(\w+)" node="(\S+)" score=(\d+)',
                self.text,
            ):
                plugins[name][plugin] = int(score)
            totals = re.findall(
                rf'final score for pod" pod="{who}" node="(\S+)" score=(\d+)', self.text
            )
            scores = {name: int(score) for name, score in sorted(totals)}
            expect |= {
                "feasible": list(scores) or [node],
                "scores": scores or None,
                "plugin_scores": dict(sorted(plugins.items())) or None,
                "best": [name for name in scores if scores[name] == max(scores.values())] or [node],
            }
            until(
                lambda: self.logged(f"feasibleNodes={len(expect['feasible'])}\n"),
                "the count of feasible nodes",
            )
            assert node in expect["best"]
            assert all(sum(plugins[name].values()) == scores[name] for name in scores)
        elif nominated := pod["status"].get("nominatedNodeName"):
            until(lambda: self.logged("Async Preemption finished"), "the end of preemption")
            first = self.text.split("Async Preemption finished")[0]
            victims = sorted(re.findall(r'preempted victim Pod".* victim="(\S+)"', first))
            marked = [
                f"{p['metadata']['namespace']}/{p['metadata']['name']}"
                for p in self.api.list("Pod")
                if any(
                    c.get("reason") == "PreemptionByScheduler"
                    for c in p["status"].get("conditions", [])
                )
            ]
            assert victims
            assert set(victims) <= set(marked), (victims, marked)
            expect |= {"nominated": nominated, "victims": victims}
        return expect

    def clear(self, objects):
        kinds = {(item["kind"], item["metadata"].get("namespace")) for item in objects}
        for kind, namespace in sorted(kinds, key=lambda pair: -list(KINDS).index(pair[0])):
            if kind in PER_CASE:
                self.api.call(
                    "DELETE",
                    url(kind, namespace) + "?gracePeriodSeconds=0&propagationPolicy=Background",
                )
            if kind == "PersistentVolumeClaim":
                self.api.call("DELETE", url("PersistentVolume"))
        for item in objects:
            if item["kind"] == "ResourceQuota":
                time.sleep(0.1)  # until admission has forgotten it
            if item.get("globalDefault"):
                self.api.call("DELETE", url_of(item), allow=[404])
                self.await_default_priority(0)

    def run(self, objects, pod):
        """Returns the cluster as the API server holds it, and what became of the pod."""
        try:
            self.build(objects)
            cluster = self.snapshot(objects, pod)
            self.forget_log()
            try:
                created = self.api.create(pod)
            except RefusedError as error:
                return cluster, {"rejected": str(error)}
            expect = self.observe(created, objects)
            self.api.call("DELETE", url_of(created) + "?gracePeriodSeconds=0")
            handler = "scheduled" if expect["scheduled"] else "unscheduled"
            who = f"{created['metadata']['namespace']}/{created['metadata']['name']}"
            until(
                lambda: self.logged(f'"Delete event for {handler} pod" pod="{who}"'),
                f"the deletion of {who}",
            )
            return cluster, expect
        finally:
            self.clear(objects)


def manifest(item):
    """An object without what the server assigns, fit to be created (again)."""
    item = copy.deepcopy(item)
    item["metadata"] = {
        key: value
        for key, value in item["metadata"].items()
        if key in ("name", "namespace", "labels")
    }
    if item["kind"] != "Node":
        item.pop("status", None)
    if reference := item.get("spec", {}).get("claimRef"):
        item["spec"]["claimRef"] = {"namespace": reference["namespace"], "name": reference["name"]}
    return item
